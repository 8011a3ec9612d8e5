"""The discrete Fourier transform, as matrix products.

A long signal is split by Cooley and Tukey's rule until each factor is a small matrix. A length that has a large prime
factor, or is known only at run time, becomes a convolution of a length that does split (Bluestein's algorithm).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.control import as_dim
from zimt.ops.indexing import take
from zimt.ops.products import matmul
from zimt.ops.sources import constant, iota
from zimt.ops.splices import pad
from zimt.ops.views import expand_dims, move_axes, narrow, reshape
from zimt.shapes import Dim, dim_max, dim_min, dtypes, product
from zimt.shapes.dtypes import DType

_LONGEST_UNSPLIT = 128
_LARGEST_MATRIX = 512
_RUN_TIME_STAGES = 3


class Complex(NamedTuple):
    real: Value
    imaginary: Value | None = None

    def parts(self) -> tuple[Value, Value]:
        return self.real, self.imaginary or e.full(self.real.shape, 0, self.real.dtype)

    def map(self, function: Callable[[Value], Value]) -> "Complex":
        return Complex(function(self.real), self.imaginary and function(self.imaginary))

    def conjugate(self) -> "Complex":
        return Complex(self.real, self.imaginary and e.neg(self.imaginary))

    def times(self, other: "Complex", multiply: Callable[[Value, Value], Value] = e.mul) -> "Complex":
        real, imaginary = (multiply(self.real, part) for part in other.parts())
        if self.imaginary is None:
            return Complex(real, imaginary)
        first, second = (multiply(self.imaginary, part) for part in other.parts())
        return Complex(e.sub(real, second), e.add(imaginary, first))


def with_length(x: Complex, length: Dim) -> Complex:
    """Cuts the last axis, or pads it with zeros."""
    kept = dim_min(x.real.shape[-1], length)
    cut = x.map(lambda part: narrow(part, -1, 0, kept))
    return cut if kept == length else cut.map(lambda part: pad(part, [*[(0, 0)] * (part.rank - 1), (0, length - kept)]))


def dft(x: Complex) -> Complex:
    """Along the last axis, of float32 or float64."""
    length, dtype = x.real.shape[-1], x.real.dtype
    constraints().require(length, ">=", 1, "a Fourier transform needs at least one point")
    factors = _factors(length) if isinstance(length, int) else None
    if factors:
        return _in_stages(x, factors)
    # Three long transforms would lose digits that one keeps.
    return _by_convolution(x.map(lambda part: e.cast(part, dtypes.f64))).map(lambda part: e.cast(part, dtype))


def inverse_dft(x: Complex) -> Complex:
    return dft(x.conjugate()).conjugate().map(lambda part: e.div(part, part.shape[-1]))


def whole_spectrum(half: Complex, length: Dim) -> Complex:
    """The spectrum of a real signal of that length, from its first half."""
    bins = iota(length)
    mirrored = e.minimum(bins, e.sub(length, bins))
    real, imaginary = (take(part, mirrored, -1) for part in with_length(half, length // 2 + 1).parts())
    return Complex(real, e.select(e.less(mirrored, bins), e.neg(imaginary), imaginary))


def _factors(length: int) -> list[int] | None:
    """Sizes of matrices, if they can all be small."""
    divisor = max(d for d in range(1, min(math.isqrt(length), _LARGEST_MATRIX) + 1) if length % d == 0)
    if length <= _LONGEST_UNSPLIT or divisor == 1:
        return [length] if length <= _LARGEST_MATRIX else None
    first, rest = _factors(divisor), _factors(length // divisor)
    return first and rest and first + rest


def _turns(steps: Value, period: Dim) -> Complex:
    """exp(-2 pi i steps / period), in float64."""
    angles = e.mul(e.div(e.cast(e.rem(steps, period), dtypes.f64), period), -2 * math.pi)
    return Complex(e.cos(angles), e.sin(angles))


def _roots(rows: Dim, columns: Dim, period: Dim, dtype: DType) -> Complex:
    """The table of exp(-2 pi i row column / period)."""
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(period, int):
        steps = np.outer(np.arange(rows), np.arange(columns)) % period
        roots = np.exp(-2j * np.pi * steps / period)
        roots = np.where(4 * steps % period == 0, roots.round(), roots)  # quarter turns are exact
        return Complex(constant(roots.real.astype(dtype)), constant(roots.imag.astype(dtype)))
    return _turns(e.mul(expand_dims(iota(rows), [1]), iota(columns)), period).map(lambda part: e.cast(part, dtype))


def _in_stages(x: Complex, factors: Sequence[Dim]) -> Complex:
    (*batch, length), dtype = x.real.shape, x.real.dtype
    first, rest, signals = factors[0], product(factors[1:]), product(batch)
    matrix = _roots(first, first, first, dtype)
    if len(factors) == 1:
        result = x.map(lambda part: reshape(part, [signals, first])).times(matrix, matmul)
    else:
        columns = x.map(lambda part: reshape(part, [signals, first, rest])).times(matrix, lambda a, b: matmul(b, a))
        rows = _in_stages(columns.times(_roots(first, rest, length, dtype)), factors[1:])
        result = rows.map(lambda part: move_axes(part, [-1], [-2]))
    return result.map(lambda part: reshape(part, [*batch, length]))


def _by_convolution(x: Complex) -> Complex:
    """Since 2jk = j*j + k*k - (k - j)**2, the transform is a convolution with a chirp."""
    length = x.real.shape[-1]
    factors = _factors_covering(2 * length)
    size = product(factors)
    constraints().require(2 * length, "<=", size, "the signal is too long")
    places = iota(size)
    distances = e.minimum(places, e.sub(size, places))
    chirp = _turns(e.mul(distances, distances), 2 * length)
    head = chirp.map(lambda part: narrow(part, 0, 0, length))
    padded = x.times(head).map(lambda part: pad(part, [*[(0, 0)] * (part.rank - 1), (0, size - length)]))
    spectrum = _in_stages(padded, factors).times(_in_stages(chirp.conjugate(), factors))
    convolved = _in_stages(spectrum.conjugate(), factors).conjugate()
    return convolved.map(lambda part: e.div(narrow(part, -1, 0, length), size)).times(head)


def _factors_covering(least: Dim) -> list[Dim]:
    root = e.power(e.scalar(dim_max(least, 1), dtypes.f64), 1 / _RUN_TIME_STAGES)
    return [as_dim(e.add(e.cast(root, dtypes.i64), 1), "radix", low=1)] * _RUN_TIME_STAGES
