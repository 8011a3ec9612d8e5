"""Linear quantization to 8- and 16-bit integers."""

from typing import Any

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.onnx.arguments import scalar
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.ops.windows import read_slides
from zimt.frontends.onnx.registry import op, takes_attributes_of
from zimt.graph import Value
from zimt.kernel.dots import group_size
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip
from zimt.ops.convolution import conv
from zimt.ops.indexing import take
from zimt.ops.products import matmul
from zimt.ops.quantized import BYTES, Bytes, byte_conv, byte_matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import iota
from zimt.ops.views import broadcast_to, expand_dims, normalize_axis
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


def _bytes(x: Value, zero_point: Value | None) -> Bytes:
    if zero_point is None:
        return Bytes(x, e.scalar(0, x.dtype))
    if zero_point.dtype != x.dtype:
        raise ShapeError("a zero point must have the element type of its tensor")
    return Bytes(x, scalar(zero_point) if zero_point.type.size == 1 else zero_point)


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
    def extreme(name: str) -> Value:
        """By rows first, which a norm before it can do in its own kernel."""
        return reduce(name, reduce(name, x, [-1]) if x.rank > 1 else x)

    low, high = e.minimum(extreme("min"), 0), e.maximum(extreme("max"), 0)
    scale = e.select(e.equal(low, high), 1, e.div(e.sub(high, low), 255))
    zero_point = _saturated(e.round_even(e.neg(e.div(low, scale))), dtypes.u8)
    return [quantize(x, scale, zero_point), scale, zero_point]


def _by_row(parameter: Value, matrix: Value) -> Value:
    return expand_dims(parameter, [1]) if parameter.rank == 1 and matrix.rank > 1 else parameter


@op("MatMulInteger")
def matmul_integer(a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None) -> Value:
    a_zero_point = a_zero_point and _by_row(a_zero_point, a)
    if min(a.rank, b.rank) < 2 or not {a.dtype, b.dtype} <= BYTES:
        return matmul(_centered(a, a_zero_point), _centered(b, b_zero_point))
    return byte_matmul(_bytes(a, a_zero_point), _bytes(b, b_zero_point))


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
    """On bytes if the channels make whole words, else in the narrowest float that holds every sum exactly."""
    slides = read_slides(x, weight, **window)
    if group == 1 and weight.shape[1] % group_size(x.dtype) == 0 and {x.dtype, weight.dtype} <= BYTES:
        return byte_conv(_bytes(x, x_zero_point and scalar(x_zero_point)), _bytes(weight, weight_zero_point), slides)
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
    return _requantized(sums, _spread(factor, sums, 1, 0), zero_point)


@op("QLinearMatMul")
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    scale: Value,
    zero_point: Value,
) -> Value:
    if not {a.dtype, b.dtype, zero_point.dtype} <= BYTES:
        raise UnsupportedError("only 8-bit integers are supported")
    factor = e.div(e.mul(e.widen(_by_row(a_scale, a)), e.widen(b_scale)), e.widen(scalar(scale)))
    return _requantized(matmul_integer(a, b, a_zero_point, b_zero_point), factor, zero_point)


def _requantized(sums: Value, factor: Value, zero_point: Value) -> Value:
    steps = e.round_even(e.mul(e.cast(sums, dtypes.f32), scalar(factor) if factor.type.size == 1 else factor))
    return _saturated(e.add(steps, e.cast(scalar(zero_point), dtypes.f32)), zero_point.dtype)
