"""What a program's shapes say, without running it.

subject     a source's graph, with a name for each value     facts       its constraints, as people write them
indices     what its indexing needs of sizes and inputs      sizes       concrete sizes that satisfy the facts
declared    an ONNX file's own shapes, against the inferred  annotating  that file with the inferred ones
"""
