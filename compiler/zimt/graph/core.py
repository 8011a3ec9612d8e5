"""Values, nodes and graphs. A pass never edits a graph; it builds the next one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from zimt.graph.primitive import Primitive
from zimt.shapes import Constraint, Constraints, Shape, TensorType
from zimt.shapes.dtypes import DType


class Origin(NamedTuple):
    """The user's op that a node came from."""

    op: str = ""
    place: str = ""  # "model.py:41", or "node 'encoder/Add_3'"

    def __str__(self) -> str:
        return f"{self.op} at {self.place}" if self.place else self.op


class Layout(NamedTuple):
    """How an input lies in memory. Without one, it is dense and row-major."""

    order: tuple[int, ...]  # the axes, slowest first
    dense: int  # so many of the fastest axes are packed; the strides of the others are read at each call


@dataclass(eq=False)
class Value:
    graph: Graph = field(repr=False)
    _type: TensorType
    producer: Node | None = field(default=None, repr=False)
    name: str | None = None  # of an input or a weight, in the source

    @property
    def type(self) -> TensorType:
        """The type, in the light of all that has been learnt about its symbols."""
        resolve = self.graph.constraints.resolve
        if self.__dict__.get("_resolved_by") is not resolve:
            self._type, self._resolved_by = self._type.with_shape(map(resolve, self._type.shape)), resolve
        return self._type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def rank(self) -> int:
        return self._type.rank

    @property
    def op(self) -> Primitive | None:
        return self.producer.op if self.producer else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.producer.inputs if self.producer else ()


@dataclass(eq=False)
class Node:
    op: Primitive
    inputs: tuple[Value, ...]
    origin: Origin
    outputs: tuple[Value, ...] = ()

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only


@dataclass(eq=False, repr=False)
class Graph:
    constraints: Constraints
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # operands come before their users
    outputs: list[Value] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)
    layouts: dict[int, Layout] = field(default_factory=dict)  # by input position
    any_order: frozenset[int] = frozenset()  # the outputs that need not be row-major
    requirements: list[Constraint] | None = None  # of a body: what must hold if it runs

    def __str__(self) -> str:
        from zimt.graph.printer import format_graph

        return format_graph(self)
