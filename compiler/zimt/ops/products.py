"""Matrix products, and attention as one op."""

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Builder, Graph, Kind, Primitive, Sample, Value, constraints, emit, primitive
from zimt.ops.elementwise import add, cast, minimum, mul, require_same_dtype, require_same_shape, widen
from zimt.ops.reductions import reduce
from zimt.ops.views import broadcast_shapes, broadcast_to, expand_dims, squeeze
from zimt.shapes import TensorType, dtypes
from zimt.shapes.dtypes import Array

_WIDENED = {
    (dtypes.u8, dtypes.i8): dtypes.i32,
    (dtypes.i8, dtypes.i8): dtypes.i32,
    (dtypes.bf16, dtypes.bf16): dtypes.f32,
}


def _product_type(a: TensorType, b: TensorType) -> TensorType:
    require_same_dtype(a, b)
    require_same_shape(a.with_shape(a.shape[:-2]), b.with_shape(b.shape[:-2]))
    constraints().require(a.shape[-1], "==", b.shape[-2], "the contracted sizes differ")
    return a.with_shape((*a.shape[:-1], b.shape[-1]))


@primitive(Kind.ANCHOR)
class Matmul(Primitive):
    """[..., m, k] times [..., k, n] with equal batch sizes, in float32, float64 or integers, which wrap."""

    samples = (
        Sample("f32[n, m]", "f32[m, 70]"),
        Sample("f64[2, n, 5]", "f64[2, 5, m]"),
        Sample("i8[n, m]", "i8[m, 70]"),
    )

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return _product_type(a, b)

    def reference(self, a: Array, b: Array) -> Array:
        return a @ b


@primitive(Kind.ANCHOR)
class WideningMatmul(Primitive):
    """As Matmul, for what dot-product instructions take: bytes times int8 in int32, or bfloat16 in float32.

    With bfloat16, subnormal operands and sums may count as zero.
    """

    samples = (
        Sample("u8[n, 8]", "i8[8, 70]"),
        Sample("i8[2, n, m]", "i8[2, m, 5]"),
        Sample("bf16[n, m]", "bf16[m, 70]"),
    )

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        if (result := _WIDENED.get((a.dtype, b.dtype))) is None:
            raise ShapeError("a widening product takes bytes and int8, or two of bfloat16")
        return _product_type(a.with_dtype(result), b.with_dtype(result))

    def reference(self, a: Array, b: Array) -> Array:
        result = _WIDENED[a.dtype, b.dtype]
        if result in dtypes.INTEGERS:  # float64 holds these sums exactly, and has a BLAS
            return np.asarray(a.astype(dtypes.f64) @ b.astype(dtypes.f64)).astype(dtypes.i64).astype(result)
        return a.astype(result) @ b.astype(result)  # type: ignore[no-any-return]


def _masked_score() -> Graph:
    with Builder() as builder:
        product, mask = (builder.input(TensorType(dtypes.f32, ())) for _ in range(2))
        return builder.finish([add(mul(product, 0.5), mask)])


@primitive(Kind.ANCHOR)
class Attention(Primitive):
    """softmax(score(queries @ keys, *extras)) @ values, with the softmax over the last axis.

    `score` is an elementwise graph on scalars. The extras have the shape of the scores.
    A row's weights are all NaN if its scores hold a NaN or +inf, or only -inf. `zeroes_nan` makes them 0.
    """

    score: Graph
    zeroes_nan: bool = False
    samples = (
        Sample("f32[2, n, 8]", "f32[2, 8, m]", "f32[2, m, 20]", "f32[2, n, m]", score=_masked_score()),
        Sample("f32[n, 3]", "f32[3, m]", "f32[m, 5]", "f32[n, m]", score=_masked_score(), zeroes_nan=True),
    )

    def infer(self, queries: TensorType, keys: TensorType, values: TensorType, *extras: TensorType) -> TensorType:
        scores = _product_type(queries, keys)
        require_same_shape(scores, *extras)
        return _product_type(scores, values)

    def reference(self, queries: Array, keys: Array, values: Array, *extras: Array) -> Array:
        arrays = dict(zip(self.score.inputs, [queries @ keys, *extras], strict=True))
        for node in self.score.nodes:
            arrays[node.output] = node.op.reference(*(arrays[value] for value in node.inputs))
        scores = arrays[self.score.outputs[0]]
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        weights /= weights.sum(-1, keepdims=True)
        return (np.nan_to_num(weights) if self.zeroes_nan else weights) @ values  # type: ignore[no-any-return]


def _with_one_batch(left: Value, right: Value) -> list[Value]:
    constraints().require(left.shape[-1], "==", right.shape[-2], "the contracted sizes differ")
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    return [broadcast_to(x, batch + x.shape[-2:]) for x in (left, right)]


def widening_matmul(a: Value, b: Value) -> Value:
    """Of matrices, whose batches broadcast."""
    return emit(WideningMatmul(), *_with_one_batch(a, b))


def matmul(a: Value, b: Value) -> Value:
    """By NumPy's rules for vectors and batches. Half precision accumulates in float32."""
    if a.rank == 0 or b.rank == 0:
        raise ShapeError("a scalar has no matrix product")
    require_same_dtype(a.type, b.type)
    left = expand_dims(widen(a), [0] if a.rank == 1 else [])
    right = expand_dims(widen(b), [1] if b.rank == 1 else [])
    left, right = _with_one_batch(left, right)
    if a.dtype in dtypes.NUMBERS and min(a.rank, b.rank) > 1:
        result = emit(Matmul(), left, right)
    elif a.dtype == dtypes.boolean:
        result = reduce("max", minimum(expand_dims(left, [-1]), expand_dims(right, [-3])), [-2])
    else:
        result = reduce("add", mul(expand_dims(left, [-1]), expand_dims(right, [-3])), [-2])
    return squeeze(cast(result, a.dtype), [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1])
