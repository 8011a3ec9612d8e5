"""Graph text: `.zir` files, with their weights beside them. `zimt.graph.printer` makes the text.

scanner, syntax      from text to a tree that keeps each part's place
sizes, attributes    from expressions to dims, constraints and attributes
building             from the tree to a graph, which `validation` and `scoping` make safe to compile
weights, files       the two files
"""

from zimt.frontends.text.files import TextReading, parse_graph, read_graph, write_graph

__all__ = ["TextReading", "parse_graph", "read_graph", "write_graph"]
