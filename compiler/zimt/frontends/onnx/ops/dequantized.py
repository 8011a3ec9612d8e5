"""Products of two dequantized operands, which run on the bytes. The scales then apply to the exact sums."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zimt.frontends.onnx.arguments import scalar
from zimt.frontends.onnx.ops.quantization import conv_integer, matmul_integer
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.quantized import BYTES
from zimt.ops.views import broadcast_to, expand_dims, move_axes, normalize_axis
from zimt.shapes import product, surely
from zimt.shapes.dtypes import f32

_MAX_DEPTH = 1 << 15  # int32 holds so many products of centred bytes


class Dequantized(NamedTuple):
    """The arguments of a DequantizeLinear node."""

    steps: Value
    scale: Value
    zero_point: Value | None = None
    axis: int = 1
    block_size: int = 0
    output_dtype: int = 0

    def is_plain(self, free_axis: int | None = None) -> bool:
        """Whether it makes float32 of bytes, with one scale, or one for each position on the free axis."""
        rank = self.steps.rank
        if self.steps.dtype not in BYTES or self.scale.dtype != f32 or self.block_size or self.output_dtype or rank < 2:
            return False
        is_uniform = all(x.type.size == 1 for x in (self.scale, self.zero_point) if x)
        return is_uniform or (free_axis is not None and normalize_axis(self.axis, rank) == free_axis % rank)


def _scaled(sums: Value, a: Dequantized, b_scale: Value) -> Value:
    return e.mul(e.cast(sums, f32), e.mul(scalar(a.scale), b_scale))


def _matmul(a: Dequantized, b: Dequantized) -> Value | None:
    if not (a.is_plain() and b.is_plain(-1) and surely(b.steps.shape[-2], "<=", _MAX_DEPTH)):
        return None
    return _scaled(matmul_integer(a.steps, b.steps, a.zero_point, b.zero_point), a, b.scale)


def _gemm(a: Dequantized, b: Dequantized, c: Value | None = None, transB: int = 0, **others: float) -> Value | None:
    usual = {"alpha": 1, "beta": 1, "transA": 0}
    if usual | others != usual or b.steps.rank != 2:
        return None
    if transB:
        b = b._replace(steps=move_axes(b.steps, [0], [1]), axis=1 - b.axis % 2)
    result = _matmul(a, b)
    return e.add(result, broadcast_to(c, result.shape)) if result and c else result


def _conv(x: Dequantized, weight: Dequantized, bias: Value | None = None, **window: Any) -> Value | None:
    depth = weight.steps.shape[1:]
    is_dense = window.get("group", 1) == 1 and (bias is None or bias.shape == weight.steps.shape[:1])
    if not (x.is_plain() and weight.is_plain(0) and is_dense and surely(product(depth), "<=", _MAX_DEPTH)):
        return None

    def by_channel(vector: Value) -> Value:
        return scalar(vector) if vector.type.size == 1 else expand_dims(vector, range(1, len(depth)))

    sums = conv_integer(x.steps, weight.steps, x.zero_point, weight.zero_point, **window)
    result = _scaled(sums, x, by_channel(weight.scale))
    return e.add(result, by_channel(bias)) if bias else result


# Each gives None if it cannot serve, and the op's usual converter does.
ON_BYTES: dict[str, Callable[..., Value | None]] = {"MatMul": _matmul, "Gemm": _gemm, "Conv": _conv}
