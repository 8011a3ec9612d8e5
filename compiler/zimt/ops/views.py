"""Ops that only rearrange elements. In a kernel they become index arithmetic."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel.expr import Expr
from zimt.shapes import Dim, Shape, TensorType, ceil_div, dim_max, dim_min, exact_quotient, product, symbol
from zimt.shapes.dtypes import Array
from zimt.shapes.types import dot, row_major_strides, unflatten

_n = symbol("n")


@primitive(Kind.VIEW)
class Reshape(Primitive):
    shape: Shape
    samples = (Sample("f32[n, 6]", shape=(2 * _n, 3)), Sample("i8[3, n, 2]", shape=(_n, 6)))

    def infer(self, x: TensorType) -> TensorType:
        before, after = x.size, product(self.shape)
        if before != after and not constraints().prove(before, "==", after):
            shared = product(_common_sizes(x.shape, self.shape))
            reason = "a reshape cannot change the number of elements"
            remaining = [exact_quotient(size, shared) for size in (before, after)]
            known = constraints()
            # Without the shared factors the fact is simpler, but too strong for an empty tensor.
            if (
                remaining[0] is not None
                and remaining[1] is not None
                and known.may_hold(remaining[0], "==", remaining[1])
            ):
                before, after = remaining[0], remaining[1]
            known.require(before, "==", after, reason)
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return x.reshape(concrete(self.shape))

    def element(self, index: Shape, x: Operand) -> Expr:
        # Runs of axes with equal products are regrouped apart, which keeps the quotients small.
        source: list[Dim] = []
        old_start = new_start = 0
        for new_end in range(1, len(self.shape) + 1):
            run = self.shape[new_start:new_end]
            ends = range(old_start + 1, x.type.rank + 1)
            old_end = next((end for end in ends if product(x.shape[old_start:end]) == product(run)), None)
            if old_end is not None and new_end < len(self.shape):
                source += unflatten(dot(index[new_start:new_end], row_major_strides(run)), x.shape[old_start:old_end])
                old_start, new_start = old_end, new_end
        rest = dot(index[new_start:], row_major_strides(self.shape[new_start:]))
        return x[(*source, *unflatten(rest, x.shape[old_start:]))]


@primitive(Kind.VIEW)
class Transpose(Primitive):
    perm: tuple[int, ...]
    samples = (Sample("f32[2, n, 3]", perm=(2, 0, 1)), Sample("f64[n, m]", perm=(1, 0)))

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.perm) != list(range(x.rank)):
            raise ShapeError(f"{self.perm} must list each of the {x.rank} axes once")
        return x.with_shape(x.shape[axis] for axis in self.perm)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def element(self, index: Shape, x: Operand) -> Expr:
        return x[[index[axis] for axis in invert(self.perm)]]


@primitive(Kind.VIEW)
class Broadcast(Primitive):
    """Stretches the axes whose size is a literal 1."""

    shape: Shape
    samples = (Sample("f32[1, n, 1]", shape=(3, _n, _n)),)

    def infer(self, x: TensorType) -> TensorType:
        for size, target in zip(x.shape, self.shape, strict=True):
            if size != 1:
                constraints().require(size, "==", target, "the sizes do not broadcast")
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, concrete(self.shape))

    def element(self, index: Shape, x: Operand) -> Expr:
        return x[[0 if size == 1 else position for position, size in zip(index, x.shape, strict=True)]]


@primitive(Kind.VIEW)
class Slice(Primitive):
    """Along each axis, `shape` elements from `starts` on. They must all exist: `slice_axis` clamps."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape
    samples = (Sample("f32[n, 9]", starts=(_n - 1, 1), steps=(-1, 3), shape=(_n, 3)),)

    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return np.asarray(x[region(self.starts, self.steps, self.shape)], x.dtype)

    def element(self, index: Shape, x: Operand) -> Expr:
        return x[strided(self.starts, self.steps, index)]


def strided(starts: Shape, steps: Sequence[int], index: Shape) -> Shape:
    return tuple(start + step * position for start, step, position in zip(starts, steps, index, strict=True))


def concrete(dims: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(map(int, dims))  # type: ignore[arg-type]


def region(starts: Shape, steps: Sequence[int], shape: Shape) -> tuple[Any, ...]:
    """The NumPy index for a strided region."""
    stops = concrete(strided(starts, steps, shape))
    axes = zip(concrete(starts), stops, steps, shape, strict=True)
    return (
        *(slice(start, stop if stop >= 0 else None, step) if size else slice(0) for start, stop, step, size in axes),
        ...,
    )


def invert(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def _common_sizes(a: Shape, b: Shape) -> list[Dim]:
    left = list(a)
    shared: list[Dim] = []
    for size in b:
        if size in left and not isinstance(size, int):
            left.remove(size)
            shared.append(size)
    return shared


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normal = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normal)) < len(normal):
        raise ShapeError(f"an axis is repeated in {normal}")
    return normal


def replaced(shape: Sequence[Dim], axis: int, *sizes: Dim) -> Shape:
    """The shape with `sizes` in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def reshape(x: Value, shape: Iterable[Dim]) -> Value:
    """One size may be -1."""
    known = constraints()
    sizes = tuple(map(known.resolve, shape))
    if sizes.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in sizes):
        raise ShapeError(f"{list(sizes)} is not a shape: one size may be -1, and no other is negative")
    if -1 in sizes:
        others = product(size for size in sizes if size != -1)
        if others == 0:
            raise ShapeError(f"the -1 in {list(sizes)} could be any size")
        sizes = replaced(sizes, sizes.index(-1), x.type.size // others)
    for size in sizes:
        known.require(size, ">=", 0, "a size is negative")
    return x if sizes == x.shape else emit(Reshape(sizes), x)


def transpose(x: Value, perm: Iterable[int]) -> Value:
    axes = normalize_axes(perm, x.rank)
    return x if axes == tuple(range(x.rank)) else emit(Transpose(axes), x)


def move_axes(x: Value, source: Sequence[int], destination: Sequence[int]) -> Value:
    source, destination = normalize_axes(source, x.rank), normalize_axes(destination, x.rank)
    perm = [axis for axis in range(x.rank) if axis not in source]
    for position, axis in sorted(zip(destination, source, strict=True)):
        perm.insert(position, axis)
    return transpose(x, perm)


def expand_dims(x: Value, axes: Sequence[int]) -> Value:
    rank = x.rank + len(axes)
    new, sizes = normalize_axes(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    dropped = normalize_axes(axes, x.rank)
    for axis in dropped:
        constraints().require(x.shape[axis], "==", 1, f"axis {axis} is squeezed, so its size must be 1")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    known = constraints()
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            result[axis] = known.broadcast(result[axis], size)
    return tuple(map(known.resolve, result))


def broadcast_to(x: Value, shape: Iterable[Dim]) -> Value:
    target = tuple(shape)
    if x.shape == target:
        return x
    if x.rank > len(target):
        raise ShapeError(f"rank {x.rank} does not broadcast to rank {len(target)}")
    known = constraints()
    for size, wanted in zip(reversed(x.shape), reversed(target), strict=False):
        known.require(known.broadcast(size, wanted), "==", wanted, "the sizes do not broadcast")
    for size in target:
        known.require(size, ">=", 0, "a size is negative")
    x = reshape(x, (1,) * (len(target) - x.rank) + x.shape)
    # A size such as n // 2 can be known to equal 1 without becoming a literal.
    literal = tuple(1 if known.prove(size, "==", 1) else size for size in x.shape)
    if literal != x.shape:
        x = strided_slice(x, (0,) * x.rank, (1,) * x.rank, literal)
    return x if x.shape == tuple(map(known.resolve, target)) else emit(Broadcast(target), x)


def broadcast_together(*values: Value) -> list[Value]:
    shape = broadcast_shapes(*(value.shape for value in values))
    return [broadcast_to(value, shape) for value in values]


def from_start(position: Dim, size: Dim) -> Dim:
    """A position that counts from the end where it is negative."""
    known = constraints()
    if known.example(position) is not None:
        return known.resolve(position + size * known.decide(position, "<", 0))
    return known.resolve(position + size * dim_min(dim_max(-position, 0), 1))


def slice_bounds(size: Dim, start: Dim | None, stop: Dim | None, step: int) -> tuple[Dim, Dim]:
    """(first index, count) of a Python slice. The first index means nothing when the count is 0."""
    if step == 0:
        raise ShapeError("a slice step cannot be zero")

    if step > 0:
        first = 0 if start is None else dim_max(from_start(start, size), 0)
        span = (size if stop is None else dim_min(from_start(stop, size), size)) - first
    else:
        first = size - 1 if start is None else dim_min(from_start(start, size), size - 1)
        span = first - (-1 if stop is None else dim_max(from_start(stop, size), -1))
    return first, ceil_div(dim_max(span, 0), abs(step))


def strided_slice(x: Value, starts: Iterable[Dim], steps: Iterable[int], shape: Iterable[Dim]) -> Value:
    op = Slice(tuple(starts), tuple(steps), tuple(shape)).with_dims(constraints().resolve)
    return x if op == Slice((0,) * x.rank, (1,) * x.rank, x.shape) else emit(op, x)


def narrow(x: Value, axis: int, start: Dim, count: Dim, step: int = 1) -> Value:
    """`count` elements along one axis, all of which exist."""
    axis = normalize_axis(axis, x.rank)
    steps = [step if other == axis else 1 for other in range(x.rank)]
    return strided_slice(x, replaced([0] * x.rank, axis, start), steps, replaced(x.shape, axis, count))


def slice_axis(x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> Value:
    """`x[start:stop:step]` along one axis, by Python's rules."""
    return narrow(x, axis, *slice_bounds(x.shape[normalize_axis(axis, x.rank)], start, stop, step), step)


def flip(x: Value, axes: Iterable[int]) -> Value:
    for axis in normalize_axes(axes, x.rank):
        x = slice_axis(x, axis, None, None, -1)
    return x


def tile(x: Value, repeats: Sequence[Dim]) -> Value:
    """One count for each axis."""
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = expand_dims(x, range(0, 2 * x.rank, 2))
    stretched = broadcast_to(spaced, [size for pair in pairs for size in pair])
    return reshape(stretched, map(product, pairs))
