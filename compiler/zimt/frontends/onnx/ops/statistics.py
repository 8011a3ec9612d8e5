"""Determinants, draws from a distribution, and counts of n-grams."""

from collections.abc import Sequence

import numpy as np

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import choose, require_count
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.ops.random import uniform_like
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.determinant import determinant
from zimt.ops.heads import require_rank
from zimt.ops.indexing import axis_iota, scatter, take
from zimt.ops.random import Stream
from zimt.ops.reductions import reduce, scan
from zimt.ops.searching import search_sorted
from zimt.ops.sources import constant
from zimt.ops.views import expand_dims, narrow, squeeze
from zimt.shapes import dim_max, dim_min, dtypes
from zimt.shapes.dtypes import Array

op("Det")(determinant)


@op("Multinomial")
def multinomial(x: Value, dtype: int = 6, sample_size: int = 1, seed: float | None = None, *, stream: Stream) -> Value:
    """A draw is the number of classes whose running weight it has reached."""
    require_rank("the input", x, 2)
    constraints().require(x.shape[1], ">=", 1, "there must be a class")
    if dtype_of(dtype) not in (dtypes.i32, dtypes.i64):
        raise ShapeError("the result must be int32 or int64")
    weights = e.exp(e.sub(e.widen(x), reduce("max", e.widen(x), [1], keepdims=True)))
    running = expand_dims(scan("add", e.cast(weights, dtypes.f64), 1), [1])
    draws = uniform_like(e.full([x.shape[0], sample_size, 1], 0, dtypes.f64), seed=seed, stream=stream)
    goals = e.mul(draws, narrow(running, 2, x.shape[1] - 1, 1))
    return reduce("add", e.cast(e.less_equal(narrow(running, 2, 0, x.shape[1] - 1), goals), dtype_of(dtype)), [2])


def _found(table: Array, keys: Value) -> Value:
    """The place of each key in a sorted table, or the table's length for one that it lacks."""
    places = search_sorted(constant(table), keys)
    is_there = e.equal(take(constant(table), e.minimum(places, len(table) - 1), 0), keys)
    return e.select(is_there, places, len(table))


def _columns_of(words: Sequence[Value], grams: Array, columns: Array, elsewhere: int) -> Value:
    """Matches a word at a time. A prefix is known by its rank among those of the pool."""
    prefixes, matched = np.zeros(len(grams), np.int64), e.scalar(0, dtypes.i64)
    for word, pooled in zip(words, grams.T, strict=True):
        vocabulary, numbers = np.unique(pooled, return_inverse=True)
        base = len(vocabulary) + 1
        table, prefixes = np.unique(prefixes * base + numbers, return_inverse=True)
        matched = _found(table, e.add(e.mul(matched, base), _found(vocabulary, word)))
    by_rank = np.full(prefixes.max() + 2, elsewhere)
    by_rank[prefixes] = columns
    return take(constant(by_rank), matched, 0)


@op("TfIdfVectorizer")
def count_ngrams(
    x: Value,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    weights: Sequence[float] = (),
) -> Value:
    require_rank("the input", x, 1, 2)
    ceiling, is_weighted = choose("mode", mode, {"TF": (np.inf, False), "IDF": (1, True), "TFIDF": (np.inf, True)})
    pools = np.split(np.array(pool_int64s, np.int64), ngram_counts)[1:]
    if any(len(pool) % length for length, pool in enumerate(pools, 1)) or min(ngram_indexes, default=-1) < 0:
        raise ProgramError("ngram_counts and ngram_indexes do not describe the pool")
    pools = [pool.reshape(-1, length) for length, pool in enumerate(pools, 1)]
    require_count("ngram_indexes", ngram_indexes, sum(map(len, pools)))
    require_count("weights", weights or ngram_indexes, len(ngram_indexes))
    texts = e.cast(expand_dims(x, [0] * (2 - x.rank)), dtypes.i64)
    (batch, size), width = texts.shape, max(ngram_indexes) + 1
    counts = e.full([batch, width + 1], 0, dtypes.f32)  # the last column counts what the pool lacks
    for grams, columns in zip(pools, np.split(np.array(ngram_indexes), np.cumsum(list(map(len, pools)))), strict=False):
        length = grams.shape[1]
        if len(grams) and min_gram_length <= length <= max_gram_length:
            for step in range(1, 2 + (max_skip_count if length > 1 else 0)):
                starts = dim_max(size - (length - 1) * step, 0)
                words = [narrow(texts, 1, dim_min(word * step, size), starts) for word in range(length)]
                found = _columns_of(words, grams, columns, width)
                counts = scatter(counts, [axis_iota(found.shape, 0), found], e.scalar(1, dtypes.f32), "add")
    factors = np.ones(width, np.float32)
    factors[list(ngram_indexes)] = weights if weights and is_weighted else 1
    return squeeze(e.mul(e.minimum(narrow(counts, 1, 0, width), ceiling), constant(factors)), [0] * (2 - x.rank))
