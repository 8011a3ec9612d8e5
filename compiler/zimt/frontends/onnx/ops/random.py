"""Random tensors. The distribution is ONNX's; the numbers are zimt's own."""

from collections.abc import Sequence

import numpy as np

from zimt.errors import ShapeError
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops import random
from zimt.ops.random import Stream
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType


def _key(seed: float | None, stream: Stream) -> Value:
    return stream.key(None if seed is None else int(np.float32(seed).view(np.uint32)))


def _float_dtype(x: Value, dtype: int | None) -> DType:
    chosen = x.dtype if dtype is None else dtype_of(dtype)
    if chosen not in dtypes.FLOATS:
        raise ShapeError(f"the result must be a float, not {dtypes.NAMES[chosen]}")
    return chosen


def _scaled(x: Value, scale: float, shift: float) -> Value:
    return e.cast(e.add(e.mul(e.widen(x), scale), shift), x.dtype)


@op("RandomNormalLike")
def normal_like(
    x: Value,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    *,
    stream: Stream,
) -> Value:
    return _scaled(random.normal(_key(seed, stream), x.shape, _float_dtype(x, dtype)), scale, mean)


@op("RandomNormal")
def normal(
    shape: Sequence[int],
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    *,
    stream: Stream,
) -> Value:
    return normal_like(e.full(shape, 0, dtypes.f32), dtype, mean, scale, seed, stream=stream)


@op("RandomUniformLike")
def uniform_like(
    x: Value,
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    *,
    stream: Stream,
) -> Value:
    return _scaled(random.uniform(_key(seed, stream), x.shape, _float_dtype(x, dtype)), high - low, low)


@op("RandomUniform")
def uniform(
    shape: Sequence[int],
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    *,
    stream: Stream,
) -> Value:
    return uniform_like(e.full(shape, 0, dtypes.f32), dtype, low, high, seed, stream=stream)


@op("Bernoulli")
def bernoulli(x: Value, dtype: int | None = None, seed: float | None = None, *, stream: Stream) -> Value:
    chance = e.widen(x)
    drawn = e.less(random.uniform(_key(seed, stream), x.shape, chance.dtype), chance)
    return e.cast(drawn, x.dtype if dtype is None else dtype_of(dtype))
