"""Weights of a few bits each, packed in bytes and scaled by the block. They stay packed in memory."""

import functools

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.control import cond
from zimt.ops.networks import widened
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.splices import pad, stack
from zimt.ops.views import expand_dims, move_axes, narrow, reshape
from zimt.shapes import dtypes, product

_FEW_ROWS = 4


def bit_fields(packed: Value, bits: int) -> list[Value]:
    """The int32 fields of each byte, from the lowest."""
    wide = e.cast(packed, dtypes.i32)
    return [e.bit_and(e.shift_right(wide, shift), (1 << bits) - 1) for shift in range(0, 8, bits)]


def unpacked(packed: Value, bits: int) -> Value:
    """The fields of the last axis, in order."""
    return reshape(stack(bit_fields(packed, bits), -1), [*packed.shape[:-1], packed.shape[-1] * (8 // bits)])


@widened
def low_bit_matmul(x: Value, packed: Value, bits: int, scales: Value, zeros: Value) -> Value:
    """The matrix is [columns, blocks, bytes], with scales and zeros of [columns, blocks]. Its last block may be short.

    A few rows decode each weight where they use it. More rows share a decoded matrix, which lasts for this product.
    """
    (*batch, depth), (columns, blocks, width), per_byte = x.shape, packed.shape, 8 // bits
    rows = reshape(x, [product(batch), depth])
    # With the columns last, a vector has one activation and needs no shuffle.
    packed, scales, zeros = (
        _laid_out(move_axes(part, [0], [-1])) for part in (packed, expand_dims(scales, [2]), expand_dims(zeros, [2]))
    )

    def steps() -> list[Value]:
        return [e.sub(e.cast(field, x.dtype), e.cast(zeros, x.dtype)) for field in bit_fields(packed, bits)]

    def in_place() -> list[Value]:
        whole = pad(rows, [(0, 0), (0, blocks * width * per_byte - depth)])
        split = reshape(whole, [rows.shape[0], blocks, width, per_byte])
        terms = (e.mul(narrow(split, -1, field, 1), step) for field, step in enumerate(steps()))
        return [reduce("add", e.mul(functools.reduce(e.add, terms), e.cast(scales, x.dtype)), [1, 2])]

    def decoded() -> list[Value]:
        matrix = stack([e.mul(step, e.cast(scales, x.dtype)) for step in steps()], 2)
        return [matmul(rows, narrow(reshape(matrix, [blocks * width * per_byte, columns]), 0, 0, depth))]

    (result,) = cond(e.less_equal(e.scalar(rows.shape[0], dtypes.i64), _FEW_ROWS), in_place, decoded)
    return reshape(result, [*batch, columns])


def _laid_out(x: Value) -> Value:
    """A constant is copied into the order of its axes."""
    return reshape(reshape(x, [x.type.size]), x.shape)
