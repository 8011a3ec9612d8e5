"""The SSA graph: its nodes, how it is built, printed, verified and interpreted."""

from zimt.graph.builder import Builder, constraints, current, emit, user_op
from zimt.graph.core import Graph, Layout, Node, Origin, Value
from zimt.graph.interpreter import interpret
from zimt.graph.primitive import Kind, Operand, Primitive, Sample, primitive
from zimt.graph.verifier import verify

__all__ = [
    "Builder",
    "Graph",
    "Kind",
    "Layout",
    "Node",
    "Operand",
    "Origin",
    "Primitive",
    "Sample",
    "Value",
    "constraints",
    "current",
    "emit",
    "interpret",
    "primitive",
    "user_op",
    "verify",
]
