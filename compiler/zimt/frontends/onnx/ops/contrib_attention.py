"""ONNX Runtime's attention ops, with the semantics of its CPU kernels."""

import itertools
from collections.abc import Sequence

from zimt.errors import ProgramError, UnsupportedError
from zimt.frontends.onnx.arguments import dims, require_count, scalar
from zimt.frontends.onnx.contrib import Floats, Ints, contrib_op
from zimt.frontends.onnx.ops.attention import after_past, as_heads, padded_mask, per_batch
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.heads import attend, join_heads, require_rank, rotate, split_heads, within_window, write_from
from zimt.ops.indexing import take, unstack
from zimt.ops.products import matmul
from zimt.ops.sources import iota
from zimt.ops.splices import pad, stack
from zimt.ops.views import expand_dims, narrow, reshape
from zimt.shapes import Dim, dim_max, dtypes


def _refuse(**features: object) -> None:
    for name, is_used in features.items():
        if is_used:
            raise UnsupportedError(f"{name} is not supported")


def _cut(x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    constraints().require(sum(sizes), "==", x.shape[axis], "the query, key and value do not add up to the whole")
    return [narrow(x, axis, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def _unpadded(mask: Value, batch: Dim, keys: Dim) -> Value:
    """From a mask of ones and zeros, or from where each sequence ends and then, perhaps, where each starts."""
    require_rank("the mask", mask, 1, 2, 3)
    if mask.rank > 1:
        return expand_dims(e.less(0, mask), range(1, 5 - mask.rank))
    if mask.shape[0] != 2 * batch:
        return e.less(iota(keys), per_batch(mask))
    ends, starts = map(per_batch, unstack(reshape(mask, [2, batch]), 0))
    return e.bit_and(e.less_equal(starts, iota(keys)), e.less(iota(keys), ends))


def _attend_padded(
    heads: Sequence[Value], past: Dim, mask: Value | None, bias: Value | None, penalty: float, causal: int, scale: float
) -> Value:
    """Padding is penalised, not hidden, so a sequence that is all padding still has weights."""
    queries, keys, values = heads
    masks = within_window(queries.shape[2], keys.shape[2], past, None, 0 if causal else None)
    if mask:
        penalties = e.scalar(penalty, dtypes.accumulator(queries.dtype))
        masks.append(e.select(_unpadded(mask, queries.shape[0], keys.shape[2]), 0, penalties))
    return join_heads(attend(queries, keys, values, [*masks, bias] if bias else masks, scale or None).result)


@contrib_op("Attention")
def project_and_attend(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    mask: Ints | None = None,
    past: Floats | None = None,
    attention_bias: Floats | None = None,
    past_sequence_length: Ints | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Value]:
    _refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require_rank("the weights", weights, 2)
    sizes: Sequence[Dim] = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    require_count("qkv_hidden_sizes", sizes, 3)
    projected = e.add(matmul(x, weights), bias) if bias else matmul(x, weights)
    queries, keys, values = (split_heads(part, num_heads) for part in _cut(projected, -1, sizes))
    if past:
        require_rank("the past", past, 5)
        constraints().require(past.shape[0], "==", 2, "the past must hold keys and values")
        keys, values = after_past(keys, values, *unstack(past, 0))
    heads, earlier = (queries, keys, values), past.shape[3] if past else 0
    result = _attend_padded(heads, earlier, mask, attention_bias, mask_filter_value, unidirectional, scale)
    return [result, stack([keys, values], 0)] if keys.shape == values.shape else [result]


@contrib_op("MultiHeadAttention")
def multi_head_attention(
    query: Floats,
    key: Floats | None = None,
    value: Floats | None = None,
    bias: Floats | None = None,
    mask: Ints | None = None,
    attention_bias: Floats | None = None,
    past_key: Floats | None = None,
    past_value: Floats | None = None,
    past_sequence_length: Ints | None = None,
    cache_indirection: Ints | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
) -> list[Value]:
    _refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None or value is None:
        raise UnsupportedError("a packed query, key and value is not supported")
    parts = [as_heads(part, num_heads) for part in (query, key, value)]
    if bias:
        require_rank("the bias", bias, 1)
        biases = _cut(bias, 0, [num_heads * part.shape[3] for part in parts])
        biased = 3 if key.rank == 3 else 1  # keys that come as heads are a cache, which has had its bias
        parts[:biased] = (
            e.add(x, reshape(b, [num_heads, 1, x.shape[3]])) for x, b in zip(parts[:biased], biases, strict=False)
        )
    queries, new_keys, new_values = parts
    keys, values = after_past(new_keys, new_values, past_key, past_value)
    heads, earlier = (queries, keys, values), keys.shape[2] - new_keys.shape[2]
    return [
        _attend_padded(heads, earlier, mask, attention_bias, mask_filter_value, unidirectional, scale),
        keys,
        values,
    ]


@contrib_op("GroupQueryAttention")
def group_query_attention(
    query: Floats,
    key: Floats | None,
    value: Floats | None,
    past_key: Floats | None,
    past_value: Floats | None,
    last_positions: Ints,
    total_length: Ints,
    cosines: Floats | None = None,
    sines: Floats | None = None,
    positions: Ints | None = None,
    attention_bias: Floats | None = None,
    head_sink: Floats | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> list[Value]:
    """Each sequence has its own length, and its new keys follow its own past. A past may have room to spare."""
    _refuse(head_sink=head_sink, smooth_softmax=smooth_softmax == 1, qk_output=qk_output)
    counts = num_heads, kv_num_heads, kv_num_heads
    if key and value:
        queries, keys, values = map(split_heads, (query, key, value), counts)
    else:
        queries, keys, values = _cut(split_heads(query, sum(counts)), 1, counts)
    (batch, _, rows, _), (total,) = queries.shape, dims(scalar(total_length))
    lengths = e.add(e.cast(reshape(last_positions, [batch]), dtypes.i64), 1)
    starts = e.maximum(e.sub(lengths, rows), 0)  # a prompt may be padded at its end
    if do_rotary:
        if cosines is None or sines is None:
            raise ProgramError("do_rotary needs cos_cache and sin_cache")
        places = positions or e.add(expand_dims(starts, [1]), iota(rows))
        tables = take(cosines, places, 0), take(sines, places, 0)
        queries, keys = (rotate(x, *tables, bool(rotary_interleaved)) for x in (queries, keys))
    keys, values = (_in_cache(new, past, starts, total) for new, past in ((keys, past_key), (values, past_value)))
    columns, before = keys.shape[2], local_window_size - 1 if local_window_size > 0 else None
    masks = [*within_window(rows, columns, per_batch(starts), before, 0), e.less(iota(columns), per_batch(lengths))]
    masks += [padded_mask(attention_bias, columns)] if attention_bias else []
    attended = attend(queries, keys, values, masks, scale or None, softcap, may_see_nothing=before is not None)
    return [join_heads(attended.result), keys, values]


def _in_cache(new: Value, past: Value | None, starts: Value, total: Dim) -> Value:
    past = past or narrow(new, 2, 0, 0)
    require_rank("the past", past, 4)
    held = past.shape[2]
    kept = e.select(e.less(expand_dims(iota(held), [1]), per_batch(starts)), past, 0)
    return write_from(pad(kept, [(0, 0), (0, 0), (0, dim_max(total - held, 0)), (0, 0)]), new, starts, 2)


@contrib_op("RotaryEmbedding")
def rotary_embedding(
    x: Floats,
    positions: Ints,
    cosines: Floats,
    sines: Floats,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Value:
    _refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    require_rank("the input", x, 3, 4)
    require_rank("cos_cache", cosines, 2)
    constraints().require(cosines.shape[1], ">=", 1, "cos_cache is empty")
    pairs = rotary_embedding_dim // 2 or cosines.shape[1]
    constraints().require(pairs, "<=", cosines.shape[1], "the tables must have a column for each rotated pair")
    is_offset = positions.rank < 2
    places = e.add(e.cast(reshape(positions, [1, 1]), dtypes.i64), iota(x.shape[-2])) if is_offset else positions
    e.require_same_shape(cosines.type, sines.type)
    tables = [narrow(take(table, places, 0), -1, 0, pairs) for table in (cosines, sines)]
    result = rotate(as_heads(x, num_heads or x.shape[-1] // (2 * pairs)), tables[0], tables[1], bool(interleaved))
    return join_heads(result) if x.rank == 3 else result
