"""The fused norms, activations and products that ONNX Runtime's optimizer writes."""

from zimt.errors import ProgramError, UnsupportedError
from zimt.frontends.onnx.contrib import Floats, Ints, Numbers, contrib_op
from zimt.frontends.onnx.model import dtype_of
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import networks
from zimt.ops.arithmetic import square
from zimt.ops.heads import require_rank
from zimt.ops.indexing import take
from zimt.ops.low_bit import low_bit_matmul, unpacked
from zimt.ops.products import matmul
from zimt.ops.reductions import mean, reduce, variance
from zimt.ops.views import broadcast_to, move_axes, narrow, normalize_axis, reshape
from zimt.shapes import ceil_div, dtypes


def _plus(x: Value, *terms: Value | None) -> Value:
    """In at least float32."""
    total = e.widen(x)
    for term in filter(None, terms):
        total = e.add(total, broadcast_to(e.widen(term), total.shape))
    return total


def _inverse_root(x: Value, epsilon: float) -> Value:
    return e.div(1, e.sqrt(e.add(x, epsilon)))


@contrib_op("Gelu")
@contrib_op("BiasGelu")
def gelu(x: Floats, bias: Floats | None = None) -> Value:
    return e.cast(networks.gelu(_plus(x, bias)), x.dtype)


@contrib_op("FastGelu")
def fast_gelu(x: Floats, bias: Floats | None = None) -> Value:
    return e.cast(networks.gelu(_plus(x, bias), approximate=True), x.dtype)


@contrib_op("QuickGelu")
def quick_gelu(x: Floats, *, alpha: float = 1.702) -> Value:
    return e.cast(e.mul(e.widen(x), networks.sigmoid(e.mul(e.widen(x), alpha))), x.dtype)


@contrib_op("SimplifiedLayerNormalization", domain="")
def rms_norm(x: Numbers, scale: Floats, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> list[Value]:
    axes, wide = range(normalize_axis(axis, x.rank), x.rank), e.widen(x)
    factor = e.cast(_inverse_root(mean(square(wide), axes, keepdims=True), epsilon), dtype_of(stash_type))
    return [e.cast(networks.rms_norm(wide, axes, epsilon, scale), scale.dtype), factor]


@contrib_op("SkipLayerNormalization")
def skip_layer_norm(
    x: Floats,
    skip: Floats,
    gamma: Floats,
    beta: Floats | None = None,
    bias: Floats | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = _plus(x, bias, skip)
    moments = mean(total, [-1], keepdims=True), _inverse_root(variance(total, [-1], keepdims=True), epsilon)
    return [e.cast(networks.layer_norm(total, [-1], epsilon, gamma, beta), x.dtype), *moments, e.cast(total, x.dtype)]


@contrib_op("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Floats, skip: Floats, gamma: Floats, bias: Floats | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    total = _plus(x, bias, skip)
    normal, factor = rms_norm(total, gamma, epsilon=epsilon)
    return [normal, e.full(factor.shape, 0, factor.dtype), factor, e.cast(total, x.dtype)]


@contrib_op("EmbedLayerNormalization")
def embed_and_norm(
    ids: Ints,
    segments: Ints | None,
    word_table: Floats,
    position_table: Floats,
    segment_table: Floats | None,
    gamma: Floats,
    beta: Floats,
    mask: Ints | None = None,
    positions: Ints | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    require_rank("the ids", ids, 2)
    require_rank("the table of positions", position_table, 2)
    if (segments is None) != (segment_table is None):
        raise ProgramError("segment_ids and segment_embedding must be given together")
    if positions is None:
        constraints().require(ids.shape[1], "<=", position_table.shape[0], "there are more tokens than positions")
    placed = take(position_table, positions, 0) if positions else narrow(position_table, 0, 0, ids.shape[1])
    total = _plus(take(word_table, ids, 0), placed, segments and segment_table and take(segment_table, segments, 0))
    lengths = reduce("add", e.cast(e.equal(mask, 1), dtypes.i32), [1]) if mask else e.full(ids.shape[:1], 0, dtypes.i32)
    normal = networks.layer_norm(total, [-1], epsilon, gamma, beta)
    return [e.cast(normal, gamma.dtype), lengths, e.cast(total, gamma.dtype)]


@contrib_op("FusedMatMul")
def fused_matmul(
    a: Floats,
    b: Floats,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def oriented(x: Value, batch_last: int, swapped: int) -> Value:
        x = move_axes(x, [0], [-2]) if batch_last else x
        return e.widen(move_axes(x, [-1], [-2]) if swapped and x.rank > 1 else x)

    return e.cast(e.mul(matmul(oriented(a, transBatchA, transA), oriented(b, transBatchB, transB)), alpha), a.dtype)


@contrib_op("MatMulNBits")
def matmul_n_bits(
    a: Floats,
    packed: Ints,
    scales: Floats,
    zero_points: Numbers | None = None,
    g_idx: Ints | None = None,
    bias: Floats | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Value:
    """`accuracy_level` only allows less precise arithmetic."""
    if g_idx or bits not in (2, 4, 8):
        raise UnsupportedError("only weights of 2, 4 or 8 bits, without g_idx, are supported")
    if block_size < 16 or block_size & block_size - 1 or packed.dtype != dtypes.u8 or a.rank == 0:
        raise ProgramError("A must have an axis, and B be bytes in blocks of a power of two, at least 16")
    constraints().require(a.shape[-1], "==", K, "the contracted sizes differ")
    blocks = ceil_div(K, block_size)
    if zero_points is None:
        zeros: Value | int = 1 << bits - 1
    elif zero_points.dtype == dtypes.u8:
        zeros = narrow(unpacked(reshape(zero_points, [N, ceil_div(blocks * bits, 8)]), bits), 1, 0, blocks)
    else:
        zeros = reshape(zero_points, [N, blocks])
    matrix = reshape(packed, [N, blocks, block_size * bits // 8])
    return e.cast(_plus(low_bit_matmul(a, matrix, bits, zeros, reshape(scales, [N, blocks])), bias), a.dtype)
