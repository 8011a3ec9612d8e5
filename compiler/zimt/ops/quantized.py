"""Exact products of 8-bit integers that have zero points.

The bytes are multiplied as they are, which is what dot-product instructions do. The zero points come out afterwards,
by the sums of rows and columns: sum((a - p) * (b - q)) = sum(a * b) - p * sum(b - q) - q * sum(a).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.convolution import as_matrices
from zimt.ops.products import widening_matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import constant, constant_array
from zimt.ops.views import Broadcast, move_axes
from zimt.ops.windows import Slide, channels_first, channels_last, spatial_shape, windows
from zimt.shapes.dtypes import DType, i8, i32, u8

BYTES = frozenset({u8, i8})


class Bytes(NamedTuple):
    """The integers `steps - zero_point`. Both have one dtype."""

    steps: Value
    zero_point: Value

    def as_dtype(self, dtype: DType) -> "Bytes":
        return self if self.steps.dtype == dtype else Bytes(*map(with_other_sign, self))


def with_other_sign(x: Value) -> Value:
    """uint8 less 128 as int8, or int8 plus 128 as uint8."""
    return e.bitcast(e.bit_xor(e.bitcast(x, u8), 0x80), i8 if x.dtype == u8 else u8)


def column_sums(matrix: Value) -> Value:
    if isinstance(matrix.op, Broadcast) and matrix.operands[0].shape[-2:] == matrix.shape[-2:]:
        (matrix,) = matrix.operands
    array = constant_array(matrix)  # which folding would first copy as int32
    return _sums_along(matrix, -2) if array is None else constant(array.sum(-2, np.int32, keepdims=True))


def _sums_along(matrix: Value, axis: int) -> Value:
    return reduce("add", e.cast(matrix, i32), [axis], keepdims=True)


def byte_matmul(left: Bytes, right: Bytes) -> Value:
    """Of matrices, in int32. The left zero point may vary by row, and the right one by column."""
    (a, p), (b, q) = left.as_dtype(u8), right.as_dtype(i8)
    sums, p, q = widening_matmul(a, b), e.cast(p, i32), e.cast(q, i32)
    if not _is_zero(p):
        sums = e.sub(sums, e.mul(p, e.sub(column_sums(b), e.mul(q, b.shape[-2]))))
    return sums if _is_zero(q) else e.sub(sums, e.mul(q, _sums_along(a, -1)))


def byte_conv(x: Bytes, weight: Bytes, slides: Sequence[Slide]) -> Value:
    """In int32, with one group. The image has one zero point, and the weight one for each output or for all."""
    spatial_shape(x.steps, len(slides))
    constraints().require(x.steps.shape[1], "==", weight.steps.shape[1], "the input's channels do not suit the weight")
    image, zero_point = Bytes(channels_last(x.steps), x.zero_point).as_dtype(u8)
    patches, matrix = as_matrices(windows(image, slides, zero_point), move_axes(weight.steps, [0, 1], [-1, -2]), slides)
    return channels_first(byte_matmul(Bytes(patches, zero_point), Bytes(matrix, weight.zero_point)))


def _is_zero(zero_point: Value) -> bool:
    array = constant_array(zero_point)
    return array is not None and not array.any()
