"""Values that have no operands: constants, counting, and sizes as data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from zimt.graph import Kind, Primitive, Sample, Value, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops.views import Broadcast
from zimt.shapes import Dim, Shape, SymDim, TensorType, dtypes, symbol
from zimt.shapes.dtypes import Array, DType
from zimt.shapes.types import dot, row_major_strides

MAX_CONTENTS = 64  # an integer tensor up to this size carries its elements as dims


class Literal:
    """An array as an attribute. Small ones are equal when their bits are; a weight equals only itself."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self._key = (array.dtype, array.shape, array.tobytes() if array.size <= MAX_CONTENTS else id(array))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __repr__(self) -> str:
        return np.array2string(self.array, separator=", ").replace("\n", "") if self.array.size <= 8 else "..."


@primitive(Kind.SOURCE)
class Constant(Primitive):
    value: Literal
    samples = (Sample(value=Literal(np.arange(6, dtype=np.float32).reshape(2, 3))),)

    def infer(self) -> TensorType:
        return TensorType(self.value.array.dtype, self.value.array.shape)

    def reference(self) -> Array:
        return self.value.array

    def element(self, index: Shape) -> Expr:
        """Only for an element that is known while compiling. Fusion loads the others from the weights."""
        return expr.constant(self.value.array[index], self.value.array.dtype)  # type: ignore[index]


@primitive(Kind.SOURCE)
class Iota(Primitive):
    size: Dim
    samples = (Sample(size=19),)

    def infer(self) -> TensorType:
        return TensorType(dtypes.i64, (self.size,))

    def reference(self) -> Array:
        return np.arange(self.size, dtype=np.int64)  # type: ignore[arg-type]

    def element(self, index: Shape) -> Expr:
        return expr.index(index[0])


@primitive(Kind.SOURCE)
class DimValue(Primitive):
    """A small integer tensor whose elements are dims."""

    dims: tuple[Dim, ...]
    shape: tuple[int, ...]
    dtype: DType
    samples = (Sample(dims=(3, 2 * symbol("n") + 1), shape=(2,), dtype=dtypes.i64),)

    def infer(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    def reference(self) -> Array:
        return np.array(self.dims, np.int64).astype(self.dtype).reshape(self.shape)

    def element(self, index: Shape) -> Expr:
        position = dot(index, row_major_strides(self.shape))

        def chosen(first: int) -> Expr:
            if first == len(self.dims) - 1:
                return expr.index(self.dims[first])
            return expr.guard([first - position], lambda: expr.index(self.dims[first]), lambda: chosen(first + 1))

        return expr.cast(chosen(0), self.dtype)


def constant(value: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Value:
    """The array is kept, not copied."""
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
    return emit(Constant(Literal(array.astype(dtypes.as_dtype(array.dtype), copy=False))))


def iota(size: Dim) -> Value:
    """0, 1, ... size - 1, as int64."""
    return constant(np.arange(size)) if isinstance(size, int) and size <= MAX_CONTENTS else emit(Iota(size))


def dim_value(dims: Dim | Sequence[Dim] | Array, dtype: DType = dtypes.i64) -> Value:
    """A tensor that holds the given dims."""
    array = np.array(dims, dtype=object)
    if any(isinstance(dim, SymDim) for dim in array.flat):
        flat = tuple(dim if isinstance(dim, SymDim) else int(dim) for dim in array.flat)
        return emit(DimValue(flat, array.shape, dtype))
    return constant(array.astype(np.int64).astype(dtype))


def constant_array(value: Value) -> Array | None:
    return value.op.value.array if isinstance(value.op, Constant) else None


def contents(value: Value) -> npt.NDArray[Any] | None:
    """The elements of a small integer tensor, as an object array of dims, if they are known."""
    if isinstance(value.op, DimValue):
        dims = list(map(value.graph.constraints.resolve, value.op.dims))
        return np.array(dims, dtype=object).reshape(value.op.shape)
    array = constant_array(value)
    if array is not None and array.size <= MAX_CONTENTS and array.dtype in dtypes.BITS:
        return array.astype(object)
    return None


def uniform_value(value: Value) -> Any:
    """The one number that all elements are known to be, or None."""
    while value.op and value.op.kind is Kind.VIEW:
        (value,) = value.operands
    array = constant_array(value)
    return array.flat[0] if array is not None and array.size == 1 else None


def repeated_constant(value: Value, rank: int) -> Array | None:
    """The constant that the value's last axes hold, if it is the same along all the others."""
    array = constant_array(value.operands[0] if isinstance(value.op, Broadcast) else value)
    if array is None or array.shape != (1,) * (value.rank - rank) + value.shape[-rank:]:
        return None
    return array.reshape(array.shape[-rank:])


def per_channel(value: Value) -> Array | None:
    """The constant that the value repeats, if it varies at most along the last axis."""
    number = uniform_value(value)
    return repeated_constant(value, rank=1) if number is None else np.asarray(number)
