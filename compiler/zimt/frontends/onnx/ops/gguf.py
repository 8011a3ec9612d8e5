"""DequantizePacked, for the GGUF formats whose blocks have 32 elements."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import choose
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.indexing import take
from zimt.ops.low_bit import bit_fields, unpacked
from zimt.ops.sources import constant
from zimt.ops.splices import concat
from zimt.ops.views import narrow, reshape
from zimt.shapes import dtypes, product

_BLOCK = 32
_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _tail(blocks: Value, count: int, skipping: int = 0) -> Value:
    return narrow(blocks, 1, blocks.shape[1] - count - skipping, count)


def _half(blocks: Value, offset: int) -> Value:
    low, high = (e.cast(narrow(blocks, 1, offset + byte, 1), dtypes.u16) for byte in (0, 1))
    return e.widen(e.bitcast(e.bit_or(low, e.shift_left(high, 8)), dtypes.f16))


def _codes(blocks: Value, bits: int = 4) -> Value:
    """The low nibbles come first. Fifth bits stand in the four bytes before the nibbles."""
    nibbles = concat(bit_fields(_tail(blocks, _BLOCK // 2), 4), 1)
    return nibbles if bits == 4 else e.add(nibbles, e.mul(unpacked(_tail(blocks, 4, _BLOCK // 2), 1), 16))


def _centered(bits: int, blocks: Value) -> Value:
    return e.mul(e.sub(e.cast(_codes(blocks, bits), dtypes.f32), 1 << bits - 1), _half(blocks, 0))


def _above_minimum(bits: int, blocks: Value) -> Value:
    return e.add(e.mul(e.cast(_codes(blocks, bits), dtypes.f32), _half(blocks, 0)), _half(blocks, 2))


def _signed_bytes(blocks: Value) -> Value:
    return e.mul(e.cast(e.bitcast(_tail(blocks, _BLOCK), dtypes.i8), dtypes.f32), _half(blocks, 0))


def _nonlinear(blocks: Value) -> Value:
    return e.mul(take(constant(_NONLINEAR_LEVELS, dtypes.f32), _codes(blocks), 0), _half(blocks, 0))


def _microscaled(blocks: Value) -> Value:
    scales = take(constant(2.0 ** np.arange(-128, 128), dtypes.f32), e.cast(narrow(blocks, 1, 0, 1), dtypes.i32), 0)
    return e.mul(take(constant(_DOUBLED_FLOAT4, dtypes.f32), _codes(blocks), 0), scales)


# The bytes in a block, and how to decode a matrix of blocks.
_FORMATS: dict[str, tuple[int, Callable[[Value], Value]]] = {
    "gguf:q4_0": (18, partial(_centered, 4)),
    "gguf:q4_1": (20, partial(_above_minimum, 4)),
    "gguf:q5_0": (22, partial(_centered, 5)),
    "gguf:q5_1": (24, partial(_above_minimum, 5)),
    "gguf:q8_0": (34, _signed_bytes),
    "gguf:q8_1": (36, _signed_bytes),
    "gguf:iq4_nl": (18, _nonlinear),
    "gguf:mxfp4": (17, _microscaled),
}


@op("DequantizePacked")
def dequantize_packed(x: Value, format: str, shape: Sequence[int], output_dtype: int = 1) -> Value:
    size, decode = choose("format", format, _FORMATS)
    if not shape or shape[-1] % _BLOCK or min(shape) < 0:
        raise ShapeError(f"the shape is {list(shape)}, but its rows must be whole blocks of {_BLOCK}")
    return e.cast(reshape(decode(reshape(x, [product(shape) // _BLOCK, size])), shape), dtype_of(output_dtype))
