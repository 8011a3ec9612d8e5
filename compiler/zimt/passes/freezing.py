"""Turns a graph's last inputs into constants, so that it needs nothing of the process that traced it."""

from collections.abc import Sequence

from zimt.errors import UnsupportedError
from zimt.graph import Builder, Graph, Kind
from zimt.ops.folding import fold
from zimt.ops.sources import constant
from zimt.shapes.dtypes import Array


def freeze_inputs(graph: Graph, arrays: Sequence[Array]) -> Graph:
    """Its outputs are row-major too, whatever the order of the arrays."""
    kept = len(graph.inputs) - len(arrays)
    for node in graph.nodes:
        if node.op.kind is Kind.WRITE and node.inputs[0] in graph.inputs[kept:]:
            raise UnsupportedError(f"{node.inputs[0].name} is captured and written to; make it an input")
    with Builder(graph.constraints, fold) as builder:
        new = {old: builder.input(old.type, old.name) for old in graph.inputs[:kept]}
        for old, array in zip(graph.inputs[kept:], arrays, strict=True):
            new[old] = constant(array.copy())
            new[old].name = old.name
        for node in graph.nodes:
            builder.origin = node.origin
            new.update(zip(node.outputs, builder.add(node.op, [new[old] for old in node.inputs]), strict=True))
        return builder.finish([new[old] for old in graph.outputs], graph.output_names)
