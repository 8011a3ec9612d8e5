"""Ops that take each element from one of their operands."""

from collections.abc import Iterable, Sequence

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, current, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops.elementwise import Argument, as_values, require_same_dtype, require_same_shape
from zimt.ops.views import broadcast_to, expand_dims, normalize_axis, region, replaced
from zimt.shapes import Dim, Shape, TensorType
from zimt.shapes.dtypes import Array


@primitive(Kind.SPLICE)
class Concat(Primitive):
    axis: int
    samples = (Sample("f32[n, 2]", "f32[n, m]", "f32[n, 17]", axis=1), Sample("i64[n, 5]", "i64[m, 5]", axis=0))

    def infer(self, *parts: TensorType) -> TensorType:
        require_same_dtype(*parts)
        if len({part.rank for part in parts}) > 1:
            raise ShapeError(f"the ranks differ: {', '.join(str(part.rank) for part in parts)}")
        require_same_shape(*(part.with_shape(replaced(part.shape, self.axis, 1)) for part in parts))
        return parts[0].with_shape(replaced(parts[0].shape, self.axis, sum(part.shape[self.axis] for part in parts)))

    def reference(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def element(self, index: Shape, *parts: Operand) -> Expr:
        if len(parts) == 1:
            return parts[0][index]
        front, back = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        past_front = index[self.axis] - sum(part.shape[self.axis] for part in front)
        return expr.guard(
            [-1 - past_front],
            lambda: self.element(index, *front),
            lambda: self.element(replaced(index, self.axis, past_front), *back),
        )


@primitive(Kind.SPLICE)
class UpdateSlice(Primitive):
    """The base, with the update in the place of a strided region that lies inside it."""

    starts: Shape
    steps: tuple[int, ...]
    samples = (
        Sample("f32[n + 2, 40]", "f32[n, 11]", starts=(1, 3), steps=(1, 1)),
        Sample("i32[n, 40]", "i32[n, 11]", starts=(0, 37), steps=(1, -3)),
    )

    def infer(self, base: TensorType, update: TensorType) -> TensorType:
        require_same_dtype(base, update)
        return base

    def reference(self, base: Array, update: Array) -> Array:
        result = base.copy()
        result[region(self.starts, self.steps, update.shape)] = update
        return result

    def element(self, index: Shape, base: Operand, update: Operand) -> Expr:
        conditions: list[Dim] = []
        inner: list[Dim] = []
        for position, start, step, size in zip(index, self.starts, self.steps, update.shape, strict=True):
            distance = position - start if step > 0 else start - position
            inner.append(distance // abs(step))
            conditions += [distance, (size - 1) * abs(step) - distance, -(distance % abs(step))]
        return expr.guard(conditions, lambda: update[inner], lambda: base[index])


@primitive(Kind.WRITE)
class Write(Primitive):
    """Stores the update in a strided region of an input. Every read of that input sees it as it was."""

    starts: Shape
    steps: tuple[int, ...]
    has_effect = True
    samples = (Sample("f32[n, 40]", "f32[n, 11]", starts=(0, 37), steps=(1, -3)),)

    def infer(self, target: TensorType, update: TensorType) -> tuple[()]:
        require_same_dtype(target, update)
        return ()

    def reference(self, target: Array, update: Array) -> tuple[()]:
        target[region(self.starts, self.steps, update.shape)] = update
        return ()


def concat(parts: Sequence[Value], axis: int) -> Value:
    if not parts:
        raise ShapeError("there is nothing to concatenate")
    op = Concat(normalize_axis(axis, parts[0].rank))
    return parts[0] if len(parts) == 1 else emit(op, *parts)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([expand_dims(part, [axis]) for part in parts], axis)


def update_slice(base: Value, update: Value, starts: Iterable[Dim], steps: Iterable[int]) -> Value:
    return emit(UpdateSlice(tuple(starts), tuple(steps)), base, update)


def write(target: Value, update: Value, starts: Iterable[Dim], steps: Iterable[int]) -> None:
    """Writes come last in a graph, in the order that they take effect."""
    current().add(Write(tuple(starts), tuple(steps)), (target, update))


def pad(x: Value, widths: Sequence[tuple[Dim, Dim]], fill: Argument = 0) -> Value:
    """Widths are (before, after) for each axis, and are not negative."""
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)]
    return update_slice(broadcast_to(as_values(x, fill)[1], shape), x, [before for before, _ in widths], [1] * x.rank)
