"""Builds a graph. Ops go to the innermost open builder, which infers types and shares equal nodes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from zimt.errors import ProgramError, UnsupportedError
from zimt.graph.core import Graph, Layout, Node, Origin, Value
from zimt.graph.primitive import Kind, Primitive
from zimt.shapes import Constraints, TensorType

MAX_RANK = 32

# Gives a simpler value for a node that is about to be added, or None.
Rewriter = Callable[[Node], Value | None]

_open: ContextVar[Builder] = ContextVar("builder")


class Builder:
    """With a parent, this builds the body of a control-flow op, and outer values become extra inputs."""

    def __init__(
        self, constraints: Constraints | None = None, rewriter: Rewriter | None = None, parent: Builder | None = None
    ) -> None:
        self.graph = Graph(constraints or Constraints(), requirements=[] if parent else None)
        self.rewriter = rewriter
        self.parent = parent
        self.origin: Origin = parent.origin if parent else Origin()
        self.captured: dict[Value, Value] = {}  # outer value: the input that stands for it
        self._known: dict[Hashable, tuple[Value, ...]] = {}

    @classmethod
    def like(cls, graph: Graph, rewriter: Rewriter | None = None, known: Constraints | None = None) -> Self:
        """A builder for the next version of a graph."""
        builder = cls(known or graph.constraints, rewriter)
        builder.graph.requirements, builder.graph.any_order = copy.copy(graph.requirements), graph.any_order
        return builder

    def __enter__(self) -> Self:
        known = self.graph.constraints
        self._token, self._outer_requirements = _open.set(self), known.conditional
        known.conditional = self.graph.requirements
        return self

    def __exit__(self, *exception: object) -> None:
        _open.reset(self._token)
        self.graph.constraints.conditional = self._outer_requirements

    def nested(self) -> Builder:
        return Builder(self.graph.constraints, self.rewriter, self)

    def input(self, type: TensorType, name: str | None = None, layout: Layout | None = None) -> Value:
        if layout:
            self.graph.layouts[len(self.graph.inputs)] = layout
        self.graph.inputs.append(Value(self.graph, _within_limits(type), name=name))
        return self.graph.inputs[-1]

    def add(self, op: Primitive, inputs: Sequence[Value]) -> tuple[Value, ...]:
        inputs = tuple(map(self.local, inputs))
        op = op.with_dims(self.graph.constraints.resolve)
        key = (op, inputs)
        if key not in self._known:
            inferred = op.infer(*(value.type for value in inputs))
            node = Node(op, inputs, self.origin)
            types = inferred if isinstance(inferred, tuple) else (inferred,)
            node.outputs = tuple(Value(self.graph, _within_limits(type), node) for type in types)
            simpler = self.rewriter(node) if self.rewriter and len(types) == 1 else None
            if simpler is None:
                self.graph.nodes.append(node)
            self._known[key] = node.outputs if simpler is None else (simpler,)
        return self._known[key]

    def local(self, value: Value) -> Value:
        """The value as this graph sees it."""
        if value.graph is self.graph:
            return value
        if self.parent is None:
            raise UnsupportedError("a traced value is used outside the function or branch that made it")
        if value.op and value.op.kind is Kind.SOURCE:
            return self.add(value.op, ())[0]
        return self.capture(self.parent.local(value))

    def capture(self, outer: Value) -> Value:
        if outer not in self.captured:
            self.captured[outer] = self.input(outer.type, outer.name)
        return self.captured[outer]

    def finish(self, outputs: Sequence[Value], names: Sequence[str] = ()) -> Graph:
        """The graph, without the nodes that nothing needs."""
        graph = self.graph
        graph.outputs = [self.local(value) for value in outputs]
        graph.output_names = list(names) or [f"output{position}" for position in range(len(outputs))]
        live = set(graph.outputs)
        kept = []
        for node in reversed(graph.nodes):
            if node.op.has_effect or not live.isdisjoint(node.outputs):
                live.update(node.inputs)
                kept.append(node)
        graph.nodes = kept[::-1]
        self._known.clear()
        return graph


def _within_limits(type: TensorType) -> TensorType:
    if type.rank > MAX_RANK:
        raise UnsupportedError(f"a tensor has rank {type.rank}, but the limit is {MAX_RANK}")
    return type


def current() -> Builder:
    return _open.get()


def is_building() -> bool:
    return _open.get(None) is not None


def constraints() -> Constraints:
    return current().graph.constraints


def emit(op: Primitive, *inputs: Value) -> Value:
    (result,) = current().add(op, inputs)
    return result


@contextmanager
def user_op(origin: Origin, describe_operands: Callable[[], str] = str) -> Iterator[None]:
    """Attribute the nodes, constraints and errors that arise inside to one of the user's ops."""
    builder = current()
    known = builder.graph.constraints
    outer = builder.origin, known.origin
    builder.origin, known.origin = origin, str(origin)
    try:
        yield
    except ProgramError as error:
        error.call = str(origin._replace(op=f"{origin.op}({describe_operands()})"))  # the outermost op writes last
        raise
    finally:
        builder.origin, known.origin = outer
