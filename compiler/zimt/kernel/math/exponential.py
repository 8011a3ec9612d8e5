"""Exponentials: x = n ln 2 + r, so exp(x) = 2**n exp(r) with r small."""

import math
from collections.abc import Sequence

from zimt.kernel.ir import Val
from zimt.kernel.math.coefficients import EXP, EXP_STEP, EXP_TABLE, EXPM1, LN2
from zimt.kernel.math.floats import (
    LAYOUTS,
    fills_avx512_registers,
    lookup,
    polynomial,
    power_of_two,
    round_product,
    subtract_multiple,
)
from zimt.shapes.dtypes import DType

LOG2_E = 1 / math.log(2)
_HEADROOM = 64  # in binades: more than the subnormals span


def exponent_limit(dtype: DType) -> int:
    """2**n is infinite at this n, and 0 at its negative."""
    return LAYOUTS[dtype].bias + _HEADROOM


def scale_in_halves(x: Val, twice_biased: Val) -> Val:
    """x * 2**n, from n + 2 * bias. Two factors reach the subnormals and infinity, which one cannot."""
    half = twice_biased >> 1
    return x * power_of_two(half, x.dtype) * power_of_two(twice_biased - half, x.dtype)


def _reduce(x: Val, natural: bool, steps: int = 1, offset: int = 0) -> tuple[Val, Val, Val]:
    """What `round_product` gives for the binary exponent of the result, and the rest of x."""
    n, integer = round_product(x, LOG2_E if natural else 1, steps, offset)
    return n, integer, subtract_multiple(x, n, LN2[x.dtype]) if natural else x - n


def _in_base(coefficients: Sequence[float], natural: bool) -> Sequence[float]:
    return coefficients if natural else [c * math.log(2) ** k for k, c in enumerate(coefficients, 1)]


def _exponential(x: Val, natural: bool, nonpositive: bool = False) -> Val:
    layout, unit = LAYOUTS[x.dtype], 1 / LOG2_E if natural else 1
    # Masked scores are this low. Their zero is chosen, because underflowing to it takes a slow microcode path.
    vanishes = x < -(layout.bias + layout.fraction_bits + 1) * unit
    if fills_avx512_registers(x):
        # No clamp: a polynomial of even degree stays positive, and scaling even a NaN by 2**inf gives inf.
        n, index, r = _reduce(x, natural, steps=len(EXP_TABLE[x.dtype]))
        entry = lookup(EXP_TABLE[x.dtype], index, x)
        fraction = (entry * r).fma(polynomial(r, _in_base(EXP_STEP[x.dtype], natural)), entry)
        return vanishes.select(0, x.builder.per_register("scale", x.type, fraction, n))
    x, series = vanishes.select(0, x), (1, *_in_base(EXP[x.dtype], natural))
    if nonpositive:
        # With no overflow to reach, one factor is enough: the polynomial carries the other.
        _, biased, r = _reduce(x, natural, offset=layout.bias + _HEADROOM)
        return vanishes.select(0, polynomial(r, [c / 2**_HEADROOM for c in series]) * power_of_two(biased, x.dtype))
    _, twice_biased, r = _reduce(x.at_most(exponent_limit(x.dtype) * unit), natural, offset=2 * layout.bias)
    return vanishes.select(0, scale_in_halves(polynomial(r, series), twice_biased))


def exp(x: Val) -> Val:
    return _exponential(x, natural=True)


def exp2(x: Val) -> Val:
    return _exponential(x, natural=False)


def exp_nonpositive(x: Val) -> Val:
    """exp for x <= 0 or NaN, as in softmax."""
    return _exponential(x, natural=True, nonpositive=True)


def expm1(x: Val) -> Val:
    layout = LAYOUTS[x.dtype]
    clamped = x.at_least(-_HEADROOM).at_most((layout.bias + 1.25) / LOG2_E)
    # Half the result is computed, because 2**n overflows slightly before the result does.
    _, biased, r = _reduce(clamped, natural=True, offset=layout.bias - 1)
    half_scale = power_of_two(biased, x.dtype)
    half = half_scale.fma((r * r).fma(polynomial(r, EXPM1[x.dtype]), r), half_scale - 0.5)
    return (x.unary("abs") < 2 * layout.smallest_normal).select(x, half + half)
