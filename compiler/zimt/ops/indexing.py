"""Reading and writing at positions that come from data. Negative indices count from the end."""

from collections.abc import Sequence

import numpy as np

from zimt.errors import InputError, ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops.elementwise import FUNCTIONS, require_same_dtype, require_same_shape
from zimt.ops.sources import contents, iota
from zimt.ops.views import (
    broadcast_to,
    broadcast_together,
    from_start,
    move_axes,
    narrow,
    normalize_axis,
    reshape,
    squeeze,
)
from zimt.shapes import Dim, Shape, TensorType, dim_min, dtypes
from zimt.shapes.dtypes import Array


def _selected(data: TensorType, indices: Sequence[TensorType]) -> TensorType:
    if len(indices) > data.rank:
        raise ShapeError(f"{len(indices)} axes are indexed, but there are only {data.rank}")
    require_same_shape(*indices)
    for size, index in zip(data.shape, indices, strict=False):
        if index.dtype not in dtypes.INTEGERS:
            raise ShapeError(f"indices must be integers, not {dtypes.NAMES[index.dtype]}")
        if not constraints().prove(size, ">=", 1):
            constraints().require(dim_min(index.size, 1), "<=", size, "an empty axis is indexed")
    return data.with_shape(indices[0].shape + data.shape[len(indices) :])


def _in_range(data: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    for size, index in zip(data.shape, indices, strict=False):
        outside = index[(index < -size) | (index >= size)]
        if outside.size:
            raise InputError(f"index {outside[0]} is out of range for size {size}")
    return tuple(index.astype(np.int64) for index in indices)


def checked_positions(index: Shape, data: Operand, indices: Sequence[Operand]) -> Shape:
    """The element of `data` that stands at `index` of the selection."""
    rank = indices[0].type.rank
    pairs = zip(indices, data.shape, strict=False)
    return (*(expr.checked_index(x[index[:rank]], size, x.describe()) for x, size in pairs), *index[rank:])


@primitive(Kind.SPLICE)
class Gather(Primitive):
    """`data[indices]` in NumPy's terms: index tensors of one shape, for the leading axes."""

    samples = (Sample("f32[5, m]", "i64[n]"), Sample("i16[2, 3, 4]", "i32[n, 2]", "i64[n, 2]", "i8[n, 2]"))

    def infer(self, data: TensorType, *indices: TensorType) -> TensorType:
        return _selected(data, indices)

    def reference(self, data: Array, *indices: Array) -> Array:
        return np.asarray(data[_in_range(data, indices)], data.dtype)

    def element(self, index: Shape, data: Operand, *indices: Operand) -> Expr:
        return data[checked_positions(index, data, indices)]


@primitive(Kind.OPAQUE)
class Scatter(Primitive):
    """The data after `data[indices] = updates`, in row-major order, or after combining with add, mul, max or min."""

    combine: str | None
    samples = (
        Sample("f32[5, m]", "f32[n, m]", "i64[n]", combine="add"),
        Sample("i8[3]", "i8[n]", "i32[n]", combine=None),
    )

    def infer(self, data: TensorType, updates: TensorType, *indices: TensorType) -> TensorType:
        require_same_dtype(data, updates)
        require_same_shape(_selected(data, indices), updates)
        return data

    def reference(self, data: Array, updates: Array, *indices: Array) -> Array:
        result = data.copy()
        if self.combine is None:
            result[_in_range(data, indices)] = updates
        else:
            FUNCTIONS[self.combine].reference.at(result, _in_range(data, indices), updates)  # type: ignore[attr-defined]
        return result


def gather(data: Value, indices: Sequence[Value]) -> Value:
    return emit(Gather(), data, *broadcast_together(*indices))


def scatter(data: Value, indices: Sequence[Value], updates: Value, combine: str | None = None) -> Value:
    indices = broadcast_together(*indices)
    return emit(Scatter(combine), data, broadcast_to(updates, indices[0].shape + data.shape[len(indices) :]), *indices)


def checked_position(position: Dim, size: Dim) -> Dim:
    """An index that is known as a dim, counted from the start, and required to be in range."""
    constraints().require(-position, "<=", size, "a negative index reaches past the start of its axis")
    constraints().require(position, "<", size, "an index must be less than the size of its axis")
    return from_start(position, size)


def take(data: Value, indices: Value, axis: int) -> Value:
    axis = normalize_axis(axis, data.rank)
    known = contents(indices)
    if known is not None and known.ndim == 0 and indices.dtype in dtypes.INTEGERS and isinstance(known[()], int):
        return squeeze(narrow(data, axis, checked_position(known[()], data.shape[axis]), 1), [axis])
    gathered = gather(move_axes(data, [axis], [0]), [indices])
    return move_axes(gathered, range(indices.rank), range(axis, axis + indices.rank))


def unstack(x: Value, axis: int) -> list[Value]:
    """The slices along an axis of a fixed size."""
    return [squeeze(narrow(x, axis, at, 1), [axis]) for at in range(constraints().specialize(x.shape[axis]))]


def axis_iota(shape: Shape, axis: int) -> Value:
    """Counts along one axis, and has size 1 along the others."""
    return reshape(iota(shape[axis]), [size if other == axis else 1 for other, size in enumerate(shape)])


def indices_along_axis(indices: Value, axis: int) -> list[Value]:
    """Index tensors that follow `indices` along one axis and stay in place along the others."""
    axis = normalize_axis(axis, indices.rank)
    return [indices if other == axis else axis_iota(indices.shape, other) for other in range(indices.rank)]


def take_along_axis(data: Value, indices: Value, axis: int) -> Value:
    if data.rank != indices.rank:
        raise ShapeError(f"the indices must have the data's rank, {data.rank}, not {indices.rank}")
    return gather(data, indices_along_axis(indices, axis))
