"""Attention, and the ops that go with it in a transformer."""

import math

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import choose
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import heads
from zimt.ops.heads import join_heads, require_rank, split_heads
from zimt.ops.indexing import take
from zimt.ops.sources import iota
from zimt.ops.splices import concat, pad
from zimt.ops.views import expand_dims, normalize_axis
from zimt.shapes import Dim, dtypes


def as_heads(x: Value, count: Dim) -> Value:
    require_rank("a query, key or value", x, 3, 4)
    return split_heads(x, count) if x.rank == 3 else x


def after_past(keys: Value, values: Value, past_key: Value | None, past_value: Value | None) -> tuple[Value, Value]:
    if past_key and past_value:
        return concat([past_key, keys], 2), concat([past_value, values], 2)
    if past_key or past_value:
        raise ProgramError("past_key and past_value must be given together")
    return keys, values


def per_batch(numbers: Value) -> Value:
    """A number for each sequence, lined up with the scores."""
    require_rank("a vector of lengths", numbers, 1)
    return expand_dims(e.cast(numbers, dtypes.i64), [1, 2, 3])


def padded_mask(mask: Value, keys: Dim) -> Value:
    require_rank("the mask", mask, 1, 2, 3, 4)
    constraints().require(mask.shape[-1], "<=", keys, "the mask is longer than the keys")
    if mask.shape[-1] == keys:
        return mask
    mask = mask if mask.dtype in (dtypes.boolean, *dtypes.FLOATS) else e.cast(mask, dtypes.f32)
    widths = [*[(0, 0)] * (mask.rank - 1), (0, keys - mask.shape[-1])]
    return pad(mask, widths, False if mask.dtype == dtypes.boolean else -math.inf)


@op("Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
) -> list[Value]:
    if lengths and past_key:
        raise ProgramError("nonpad_kv_seqlen cannot be combined with a past")
    if min(left_window_size, right_window_size) < -1:
        raise ProgramError("a window size must be -1 or more")
    if qk_matmul_output_mode not in range(4):
        raise ProgramError("qk_matmul_output_mode must be 0, 1, 2 or 3")
    queries, new_keys = as_heads(query, q_num_heads), as_heads(key, kv_num_heads)
    keys, values = after_past(new_keys, as_heads(value, kv_num_heads), past_key, past_value)
    rows, columns = queries.shape[2], keys.shape[2]
    offset = e.sub(per_batch(lengths), rows) if lengths else columns - new_keys.shape[2]
    before, after = (None if size < 0 else size for size in (left_window_size, 0 if is_causal else right_window_size))
    masks = heads.within_window(rows, columns, offset, before, after)
    masks += [padded_mask(mask, columns)] if mask else []
    masks += [e.less(iota(columns), per_batch(lengths))] if lengths else []
    if softmax_precision and dtype_of(softmax_precision) == dtypes.f64:
        queries = e.cast(queries, dtypes.f64)
    may_see_nothing = bool(mask or lengths or before is not None)
    result, *steps = heads.attend(queries, keys, values, masks, scale, softcap, may_see_nothing)
    result = join_heads(result) if query.rank == 3 else result
    return [e.cast(result, query.dtype), keys, values, e.cast(steps[qk_matmul_output_mode], query.dtype)]


@op("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cosines: Value,
    sines: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    split = as_heads(x, num_heads)
    if positions:
        cosines, sines = (take(table, positions, 0) for table in (cosines, sines))
    require_rank("the cosines of the positions", cosines, 3)
    rotated = rotary_embedding_dim or split.shape[-1]
    constraints().require(2 * cosines.shape[-1], "==", rotated, "the tables must have a column for each rotated pair")
    result = heads.rotate(split, cosines, sines, bool(interleaved))
    return join_heads(result) if x.rank == 3 else result


@op("TensorScatter")
def write_to_cache(
    cache: Value, update: Value, starts: Value | None = None, axis: int = -2, mode: str = "linear"
) -> Value:
    if (axis := normalize_axis(axis, cache.rank)) == 0:
        raise ShapeError("the first axis is the batch, and cannot be the one that is written along")
    circular = choose("mode", mode, {"linear": False, "circular": True})
    return heads.write_from(cache, update, starts or e.scalar(0, dtypes.i64), axis, circular)
