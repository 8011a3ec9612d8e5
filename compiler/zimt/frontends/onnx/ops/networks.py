"""The layers of a network: matrix products, softmax, normalisation and dropout."""

from collections.abc import Sequence

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.onnx.arguments import fixed
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.ops.elementwise import as_float
from zimt.frontends.onnx.registry import op, register_all
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops import networks
from zimt.ops.einsum import einsum
from zimt.ops.products import matmul
from zimt.ops.reductions import mean, reduce, variance
from zimt.ops.views import broadcast_to, expand_dims, move_axes, normalize_axis
from zimt.shapes import dtypes

register_all(MatMul=matmul, Einsum=lambda *operands, equation: einsum(equation, operands))


@op("Gemm")
def gemm(
    a: Value, b: Value, c: Value | None = None, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Value:
    if b.rank != 2:
        raise ShapeError("B must be a matrix")
    # Integers stay exact unless a factor scales them.
    wide = e.widen if alpha == beta == 1 else as_float

    def scaled(x: Value, factor: float) -> Value:
        return wide(x) if factor == 1 else e.mul(wide(x), factor)

    def oriented(x: Value, swapped: int) -> Value:
        return e.widen(move_axes(x, [-1], [-2]) if swapped and x.rank > 1 else x)

    result = scaled(matmul(oriented(a, transA), oriented(b, transB)), alpha)
    if c is not None and beta != 0:
        result = e.add(result, broadcast_to(scaled(c, beta), result.shape))
    return e.cast(result, a.dtype)


def _axes_from(axis: int, x: Value) -> range:
    return range(normalize_axis(axis, x.rank), x.rank)


@op("Softmax")
def flattened_softmax(x: Value, axis: int = 1) -> Value:
    return networks.softmax(x, _axes_from(axis, x))


@op("Softmax", since=13)
def softmax(x: Value, axis: int = -1) -> Value:
    return networks.softmax(x, [axis])


@networks.widened
def _log_softmax(x: Value, axes: Sequence[int]) -> Value:
    """ONNX wants a log-probability near 0 to keep its digits, so the peak's 1 stays out of the sum."""
    shifted = e.sub(x, reduce("max", x, axes, keepdims=True))
    is_peak = e.equal(shifted, 0)
    ties = e.sub(reduce("add", e.cast(is_peak, x.dtype), axes, keepdims=True), 1)
    others = reduce("add", e.select(is_peak, 0, e.exp(shifted)), axes, keepdims=True)
    return e.sub(shifted, e.log1p(e.add(others, ties)))


@op("LogSoftmax")
def flattened_log_softmax(x: Value, axis: int = 1) -> Value:
    return _log_softmax(x, _axes_from(axis, x))


@op("LogSoftmax", since=13)
def log_softmax(x: Value, axis: int = -1) -> Value:
    return _log_softmax(x, [axis])


@op("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> list[Value]:
    axes = _axes_from(axis, x)
    results = [networks.layer_norm(x, axes, epsilon, scale, bias)]
    if outputs > 1:
        inverse_deviation = e.div(1, e.sqrt(e.add(variance(e.widen(x), axes, keepdims=True), epsilon)))
        results += [e.cast(y, dtype_of(stash_type)) for y in (mean(e.widen(x), axes, keepdims=True), inverse_deviation)]
    return results


@op("RMSNormalization")
def rms_norm(x: Value, scale: Value, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Value:
    return e.cast(networks.rms_norm(e.widen(x), _axes_from(axis, x), epsilon, scale), scale.dtype)


def _per_channel(parameter: Value, x: Value) -> Value:
    """Lines a parameter up with the axes after the batch."""
    aligned = expand_dims(parameter, range(parameter.rank, x.rank - 1))
    return broadcast_to(e.cast(aligned, dtypes.accumulator(x.dtype)), x.shape)


@op("InstanceNormalization")
def instance_norm(x: Value, scale: Value, bias: Value, epsilon: float = 1e-5) -> Value:
    return networks.layer_norm(x, range(2, x.rank), epsilon, _per_channel(scale, x), _per_channel(bias, x))


@op("BatchNormalization")
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    center: Value,
    spread: Value,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    if training_mode:
        raise UnsupportedError("training mode is not supported")
    wide = e.widen(x)
    gain = e.div(e.cast(scale, wide.dtype), e.sqrt(e.add(e.cast(spread, wide.dtype), epsilon)))
    scaled = e.mul(e.sub(wide, _per_channel(center, x)), _per_channel(gain, x))
    return e.cast(e.add(scaled, _per_channel(bias, x)), x.dtype)


@op("Dropout")
def dropout_with_float_mask(x: Value, ratio: float = 0.5) -> list[Value]:
    return [x, e.full(x.shape, 1, x.dtype)]


@op("Dropout", since=10)
def dropout(x: Value, ratio: Value | float | None = None, training: Value | None = None, seed: int = 0) -> list[Value]:
    if any(fixed(training, "training mode")):
        raise UnsupportedError("training mode is not supported")
    return [x, e.full(x.shape, True, dtypes.boolean)]
