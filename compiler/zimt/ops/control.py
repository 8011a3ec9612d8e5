"""Ops that the entry function carries out itself: branches, loops, and sizes that come from data."""

from collections.abc import Callable, Sequence

import numpy as np

from zimt.errors import InputError, ShapeError
from zimt.graph import Builder, Graph, Kind, Primitive, Value, constraints, current, interpret, primitive
from zimt.graph.interpreter import bind, size_now
from zimt.ops.elementwise import cast, require_same_dtype, require_same_shape
from zimt.ops.sources import constant_array, contents
from zimt.ops.views import reshape
from zimt.shapes import Dim, Shape, TensorType, dtypes, symbols_of
from zimt.shapes.dtypes import Array


def _require_same_types(a: Sequence[Value], b: Sequence[Value]) -> None:
    if len(a) != len(b):
        raise ShapeError(f"the numbers of values differ: {len(a)} and {len(b)}")
    for first, second in zip(a, b, strict=True):
        require_same_dtype(first.type, second.type)
        require_same_shape(first.type, second.type)


def _require_outer_sizes(body: Graph) -> None:
    """A size that a body computes from data must not show in its results."""
    bound = symbols_of(*(body.constraints.resolve(n.op.dim) for n in body.nodes if isinstance(n.op, BindDim)))
    bound -= symbols_of(*(size for value in body.inputs for size in value.shape))
    for value in body.outputs:
        if any(body.constraints.depends_on_data(leaf.dim) for leaf in bound & symbols_of(*value.shape)):
            raise ShapeError(f"the size of a branch's or loop's result, {value.type}, depends on data inside it")


@primitive(Kind.HOST)
class If(Primitive):
    """Operands: a scalar bool, then the inputs that both bodies take."""

    then: Graph
    otherwise: Graph
    samples = ()

    def infer(self, condition: TensorType, *operands: TensorType) -> tuple[TensorType, ...]:
        _require_same_types(self.then.outputs, self.otherwise.outputs)
        _require_outer_sizes(self.then)
        return tuple(value.type for value in self.then.outputs)

    def reference(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return tuple(interpret(self.then if condition else self.otherwise, operands))


@primitive(Kind.HOST)
class While(Primitive):
    """Runs the body while the first of its carried values, a scalar bool, is true.

    The operands are the body's inputs: the carried values, which are also its outputs, and then the rest.
    """

    body: Graph
    samples = ()

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        carried = len(self.body.outputs)
        _require_outer_sizes(self.body)
        _require_same_types(self.body.inputs[:carried], self.body.outputs)
        return operands[:carried]

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        carried, rest = list(operands[: len(self.body.outputs)]), operands[len(self.body.outputs) :]
        while carried[0]:
            carried = interpret(self.body, [*carried, *rest])
        return tuple(carried)


class Resizing:
    """A branch or loop whose bodies give results of their own sizes, and may take the carried values under new symbols.

    `shapes` are those of the op's results. Their sizes and those of a body's inputs are bound as by BindDim.
    """

    shapes: tuple[Shape, ...]

    def _result_types(self, *alternatives: Sequence[TensorType]) -> tuple[TensorType, ...]:
        if {len(types) for types in alternatives} != {len(self.shapes)}:
            raise ShapeError(f"the numbers of values differ from that of the shapes, {len(self.shapes)}")
        for shape, *types in zip(self.shapes, *alternatives, strict=True):
            require_same_dtype(*types)
            if ranks := {type.rank for type in types} - {len(shape)}:
                raise ShapeError(f"the ranks differ: {len(shape)} and {min(ranks)}")
        return tuple(type.with_shape(shape) for type, shape in zip(alternatives[0], self.shapes, strict=True))

    def _bound(self, results: tuple[Array, ...]) -> tuple[Array, ...]:
        for shape, result in zip(self.shapes, results, strict=True):
            for size, actual in zip(shape, result.shape, strict=True):
                BindDim(size).reference(np.array(actual))
        return results


@primitive(Kind.HOST)
class ResizingIf(If, Resizing):
    shapes: tuple[Shape, ...]
    has_effect = True  # it binds symbols

    def infer(self, condition: TensorType, *operands: TensorType) -> tuple[TensorType, ...]:
        return self._result_types(*([value.type for value in body.outputs] for body in (self.then, self.otherwise)))

    def reference(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return self._bound(super().reference(condition, *operands))


@primitive(Kind.HOST)
class ResizingWhile(While, Resizing):
    shapes: tuple[Shape, ...]
    has_effect = True

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        carried = len(self.body.outputs)
        inside = ([value.type for value in values[:carried]] for values in (self.body.inputs, self.body.outputs))
        return self._result_types(operands[:carried], *inside)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return self._bound(super().reference(*operands))


@primitive(Kind.HOST)
class BindDim(Primitive):
    """From here on the dim equals an int64 scalar. That gives a new symbol its value, or else is checked."""

    dim: Dim
    complaint: str = ""  # for when the check fails
    has_effect = True
    samples = ()

    def infer(self, size: TensorType) -> tuple[()]:
        return ()

    def reference(self, size: Array) -> tuple[()]:
        bind(self.dim, int(size))
        if size_now(self.dim) != int(size):
            raise InputError(self.complaint or f"a size is {size}, but must be {size_now(self.dim)}")
        return ()


def bind_dim(size: Value, dim: Dim) -> None:
    current().add(BindDim(dim), [cast(reshape(size, ()), dtypes.i64)])


def require_false(fault: Value, complaint: str) -> None:
    """Fails the call if a scalar bool is true."""
    known = constant_array(fault)
    if known is None:
        current().add(BindDim(0, complaint), [cast(fault, dtypes.i64)])
    elif known:
        raise ShapeError(complaint)


def as_dim(size: Value, stem: str = "n", low: float = 0) -> Dim:
    """The dim that equals an integer tensor of one element: its contents if known, or else a new symbol."""
    known = contents(size)
    if known is not None:
        return known.item()  # type: ignore[no-any-return]
    dim = constraints().fresh(stem, low)
    bind_dim(size, dim)
    return dim


def _truth(condition: Value) -> Value:
    return cast(reshape(condition, ()), dtypes.boolean)


def cond(
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
    resizing: bool = False,
) -> list[Value]:
    """The results of one of two functions, which may use any value of the enclosing graph.

    Their sizes are taken to be equal. With `resizing`, those that differ become new symbols.
    """
    condition = _truth(condition)
    known = constant_array(condition)
    if known is not None:
        return list(then() if np.all(known) else otherwise())
    bodies: list[tuple[Builder, list[Value]]] = []
    for function in then, otherwise:
        with current().nested() as builder:
            bodies.append((builder, [builder.local(value) for value in function()]))
    shared = list(dict.fromkeys(outer for builder, _ in bodies for outer in builder.captured))
    for builder, _ in bodies:
        builder.graph.inputs = [builder.capture(outer) for outer in shared]
    first, second = (builder.finish(results) for builder, results in bodies)
    shapes = _common_shapes(first.outputs, second.outputs) if resizing else None
    op = If(first, second) if shapes is None else ResizingIf(first, second, shapes)
    return list(current().add(op, [condition, *shared]))


def _common_shapes(*alternatives: Sequence[Value]) -> tuple[Shape, ...] | None:
    """With a new symbol wherever the alternatives differ, or None if they never do."""
    fresh: dict[tuple[Dim, ...], Dim] = {}

    def common(*sizes: Dim) -> Dim:
        if len(set(sizes)) > 1 and sizes not in fresh:
            fresh[sizes] = constraints().fresh("n")
        return fresh.get(sizes, sizes[0])

    shapes = tuple(tuple(map(common, *(x.shape for x in values))) for values in zip(*alternatives, strict=False))
    return shapes if fresh else None


def repeat(
    body: Callable[[list[Value]], Sequence[Value]], initial: Sequence[Value], types: Sequence[TensorType]
) -> list[Value]:
    """`while values[0]: values = body(values)`. The body sees the values as `types`, whose new symbols may vary."""
    with current().nested() as builder:
        before = [builder.input(type) for type in types]
        graph = builder.finish(body(list(before)))
    shapes = _common_shapes(initial, before, graph.outputs)
    op = While(graph) if shapes is None else ResizingWhile(graph, shapes)
    return list(current().add(op, [*initial, *builder.captured]))


def while_loop(
    condition: Callable[[list[Value]], Value], body: Callable[[list[Value]], Sequence[Value]], initial: Sequence[Value]
) -> list[Value]:
    """`while condition(values): values = body(values)`. The values keep their types."""
    carried = [_truth(condition(list(initial))), *initial]
    with current().nested() as builder:
        _, *before = (builder.input(value.type) for value in carried)
        after = [builder.local(value) for value in body(before)]
        _require_same_types(before, after)
        graph = builder.finish([_truth(condition(after)), *after])
    return list(current().add(While(graph), [*carried, *builder.captured]))[1:]
