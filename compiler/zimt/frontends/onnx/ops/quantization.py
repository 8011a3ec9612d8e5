"""Linear quantization to 8- and 16-bit integers."""

import functools
from typing import Any

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.onnx.arguments import scalar
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.ops.windows import read_slides
from zimt.frontends.onnx.registry import op, takes_attributes_of
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip
from zimt.ops.convolution import conv
from zimt.ops.indexing import take
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import iota
from zimt.ops.views import broadcast_to, expand_dims, narrow, normalize_axis
from zimt.shapes import dtypes, product, surely
from zimt.shapes.dtypes import DType

_EXACT_DEPTH = 256  # float32 sums this many products of centred bytes exactly: 256 * 255**2 < 2**24


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point for each element, from one per tensor, per slice or per block."""
    if parameter.type.size == 1:
        return scalar(parameter)
    axis = normalize_axis(axis, x.rank)
    if block_size > 0:
        return broadcast_to(take(parameter, e.div(iota(x.shape[axis]), block_size), axis), x.shape)
    if parameter.rank != 1:
        raise ShapeError("without a block size, a scale or zero point is a scalar or a vector")
    return broadcast_to(expand_dims(parameter, range(1, x.rank - axis)), x.shape)


def _saturated(x: Value, dtype: DType) -> Value:
    return e.cast(clip(x, *dtypes.extremes(dtype)), dtype)


@op("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """`saturate` concerns only 8-bit floats."""
    dtype = zero_point.dtype if zero_point else dtype_of(output_dtype) if output_dtype else dtypes.u8
    division = dtype_of(precision) if precision else scale.dtype
    if dtype not in dtypes.INTEGERS or division not in dtypes.FLOATS:
        raise UnsupportedError("only quantization to integers, by a division of floats, is supported")
    quotient = e.div(e.cast(x, division), _spread(e.cast(scale, division), x, axis, block_size))
    steps = e.round_even(e.widen(quotient))
    if zero_point:
        steps = e.add(steps, _spread(e.cast(zero_point, steps.dtype), x, axis, block_size))
    return _saturated(steps, dtype)


def _centered(x: Value, zero_point: Value | None) -> Value:
    wide = e.cast(x, dtypes.i32)
    return e.sub(wide, e.cast(zero_point, dtypes.i32)) if zero_point else wide


@op("DequantizeLinear")
def dequantize(
    x: Value, scale: Value, zero_point: Value | None = None, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    steps = _centered(x, zero_point and _spread(zero_point, x, axis, block_size))
    real = e.mul(e.cast(steps, dtypes.f32), _spread(e.cast(scale, dtypes.f32), x, axis, block_size))
    return e.cast(real, dtype_of(output_dtype) if output_dtype else scale.dtype)


@op("DynamicQuantizeLinear")
def quantize_dynamically(x: Value) -> list[Value]:
    low, high = e.minimum(reduce("min", x), 0), e.maximum(reduce("max", x), 0)
    scale = e.select(e.equal(low, high), 1, e.div(e.sub(high, low), 255))
    zero_point = _saturated(e.round_even(e.neg(e.div(low, scale))), dtypes.u8)
    return [quantize(x, scale, zero_point), scale, zero_point]


@op("MatMulInteger")
def matmul_integer(a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None) -> Value:
    if a_zero_point and a_zero_point.rank == 1 and a.rank > 1:
        a_zero_point = expand_dims(a_zero_point, [1])  # one for each row
    left, right = _centered(a, a_zero_point), _centered(b, b_zero_point)
    if min(a.rank, b.rank) < 2:
        return matmul(left, right)
    constraints().require(left.shape[-1], "==", right.shape[-2], "the contracted sizes differ")
    depth = left.shape[-1]
    return _product_in_floats(left, right, depth) if isinstance(depth, int) and depth else matmul(left, right)


def _product_in_floats(left: Value, right: Value, depth: int) -> Value:
    """Only floats have a tiled matmul."""
    left, right = e.cast(left, dtypes.f32), e.cast(right, dtypes.f32)
    runs = [(start, min(_EXACT_DEPTH, depth - start)) for start in range(0, depth, _EXACT_DEPTH)]
    parts = (matmul(narrow(left, -1, *run), narrow(right, -2, *run)) for run in runs)
    return functools.reduce(e.add, (e.cast(part, dtypes.i32) for part in parts))


@op("ConvInteger")
@takes_attributes_of(read_slides)
def conv_integer(
    x: Value,
    weight: Value,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    *,
    group: int = 1,
    **window: Any,
) -> Value:
    """In the narrowest float that holds every sum exactly, since only floats have a tiled matmul."""
    slides = read_slides(x, weight, **window)
    exact = dtypes.f32 if surely(product(weight.shape[1:]), "<=", _EXACT_DEPTH) else dtypes.f64
    image = _centered(x, x_zero_point and scalar(x_zero_point))
    factors = _centered(weight, weight_zero_point and _spread(weight_zero_point, weight, 0, 0))
    sums = conv(e.cast(image, exact), factors, None, slides, group)
    return e.cast(sums if exact == dtypes.f32 else e.cast(sums, dtypes.i64), dtypes.i32)


@op("QLinearConv")
@takes_attributes_of(read_slides)
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero_point: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    **window: Any,
) -> Value:
    sums = conv_integer(x, weight, x_zero_point, weight_zero_point, group=group, **window)
    sums = e.add(sums, _spread(bias, sums, 1, 0)) if bias else sums
    factor = e.div(e.mul(scalar(x_scale), weight_scale), scalar(scale))
    steps = e.round_even(e.mul(e.cast(sums, dtypes.f32), _spread(factor, sums, 1, 0)))
    return _saturated(e.add(steps, e.cast(scalar(zero_point), dtypes.f32)), zero_point.dtype)
