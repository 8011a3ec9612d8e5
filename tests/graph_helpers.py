"""Builds small graphs from the text of their input types."""

from zimt.graph import Builder, Value
from zimt.shapes.parsing import parse_type


def build(function, *types, rewriter=None):
    with Builder(rewriter=rewriter) as builder:
        results = function(*(builder.input(parse_type(text, builder.graph.constraints.declare)) for text in types))
        return builder.finish([results] if isinstance(results, Value) else results)


def op_names(graph):
    return [node.op.name for node in graph.nodes]
