"""Checks what every pass must keep true of a graph."""

from zimt.errors import ShapeError
from zimt.graph.builder import Builder
from zimt.graph.core import Graph, Value
from zimt.shapes import Constraints, TensorType


class InvalidGraphError(Exception):
    """A fault in zimt, not in the user's program."""


def verify(graph: Graph) -> None:
    """Values are defined once, before their uses, and have the types that their ops infer."""
    defined: set[Value] = set(graph.inputs)
    for position, node in enumerate(graph.nodes):
        where = f"node {position} ({node.op.name})"
        if not defined.issuperset(node.inputs):
            raise InvalidGraphError(f"{where} reads a value before it is defined")
        if not defined.isdisjoint(node.outputs) or any(value.producer is not node for value in node.outputs):
            raise InvalidGraphError(f"{where} does not own its results")
        try:
            with Builder.like(graph):
                inferred = node.op.with_dims(graph.constraints.resolve).infer(*(value.type for value in node.inputs))
        except ShapeError as error:
            raise InvalidGraphError(f"{where}: {error}") from error
        for value, expected in zip(node.outputs, inferred if isinstance(inferred, tuple) else [inferred], strict=True):
            if not same_type(value.type, expected, graph.constraints):
                raise InvalidGraphError(f"{where} has type {value.type}, but infers {expected}")
        for attribute in node.op.attributes().values():
            if isinstance(attribute, Graph):
                verify(attribute)
        defined.update(node.outputs)
    if not defined.issuperset(graph.outputs):
        raise InvalidGraphError("an output is not defined")


def same_type(a: TensorType, b: TensorType, known: Constraints) -> bool:
    sizes = zip(a.shape, b.shape, strict=False)
    return (a.dtype, a.rank) == (b.dtype, b.rank) and all(x == y or known.prove(x, "==", y) for x, y in sizes)
