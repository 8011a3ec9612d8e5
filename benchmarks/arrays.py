"""Descriptions of random arguments. An array is made only if its case runs."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from zimt_runtime.signature import Array


@dataclass(frozen=True)
class Random:
    shape: tuple[int, ...]
    dtype: str
    span: tuple[float, float] | None = None  # uniform over this; otherwise standard normal
    order: Literal["C", "F"] = "C"

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + " f64" * (self.dtype == "float64") + " transposed" * (self.order == "F")

    def transposed(self) -> "Random":
        """The same shape, as the transpose of a contiguous array."""
        return replace(self, order="F")


def normal(*shape: int, dtype: str = "float32") -> Random:
    return Random(shape, dtype)


def uniform(low: float, high: float, *shape: int, dtype: str = "float32") -> Random:
    return Random(shape, dtype, (low, high))


def make_arrays(*arguments: Random) -> list[Array]:
    return [_make(argument, seed) for seed, argument in enumerate(arguments)]


@lru_cache(maxsize=8)
def _make(argument: Random, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if argument.span is None:
        values = generator.standard_normal(argument.shape, np.dtype(argument.dtype))
    elif np.dtype(argument.dtype).kind == "f":
        values = generator.uniform(*argument.span, argument.shape)
    else:
        low, high = map(int, argument.span)
        values = generator.integers(low, high, argument.shape, np.dtype(argument.dtype))
    return np.asarray(values, argument.dtype, argument.order)
