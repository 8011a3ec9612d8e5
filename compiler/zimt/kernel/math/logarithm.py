"""Logarithms: x = 2**e m, so log(x) = e ln 2 + log(m) with m near 1."""

import math

from zimt.kernel.builder import Cell
from zimt.kernel.ir import Operand, Val
from zimt.kernel.math.coefficients import LN2, LOG, LOG_STEP, LOG_TABLE
from zimt.kernel.math.floats import LAYOUTS, bits, constant, fills_avx512_registers, lookup, polynomial

# Both are positive, so that an infinite exponent does not cancel itself.
_LOG10_2_HIGH, _LOG10_2_LOW = 1233 / 4096, 4.605038981195214e-06


def _decompose_normal(x: Val) -> tuple[Val, Val]:
    layout = LAYOUTS[x.dtype]
    one = layout.bias << layout.fraction_bits
    root_half = one - round((2 - math.sqrt(2)) * 2**layout.fraction_bits)
    moved = bits(x) + (one - root_half)
    mantissa = ((moved & layout.fraction_mask) + root_half).bitcast(x.dtype)
    # The exponent becomes a float as the low bits of a large one: AVX2 cannot convert 64-bit integers.
    large = (layout.bias + layout.fraction_bits) << layout.fraction_bits
    exponent = ((moved >> layout.fraction_bits) | large).bitcast(x.dtype) - (2**layout.fraction_bits + layout.bias)
    return mantissa, exponent


def decompose(x: Val) -> tuple[Val, Val]:
    """m between sqrt(1/2) and sqrt(2), and e. Where log(x) is infinite or NaN, so is e."""
    layout = LAYOUTS[x.dtype]
    mantissa, exponent = map(Cell, _decompose_normal(x))
    binades_above_subnormal = bits(x) - (1 << layout.fraction_bits)
    unusual = binades_above_subnormal >= (2 * layout.bias << layout.fraction_bits)
    with x.builder.when(unusual.any(), carry=[mantissa, exponent]):
        m, e = _decompose_normal(x * 2.0**layout.fraction_bits)
        not_positive = x.eq(0).select(constant(-math.inf, x), math.nan)
        e = (x > 0).select((x < 1).select(e - layout.fraction_bits, x), not_positive)
        mantissa.value, exponent.value = unusual.select(m, mantissa.value), unusual.select(e, exponent.value)
    return mantissa.value, exponent.value


def _log_near_one(mantissa: Val, factor: float, addend: Operand) -> Val:
    """log(mantissa) * factor + addend."""
    f = mantissa - 1
    logarithm = (f * f).fma(polynomial(f, LOG[f.dtype]), f)
    return logarithm.fma(factor, addend)


def _log_by_table(x: Val) -> Val:
    reciprocals, logarithms = LOG_TABLE[x.dtype]
    mantissa, exponent = (x.builder.per_register(part, x.type, x) for part in ("mantissa", "exponent"))
    index = bits(mantissa) >> (LAYOUTS[x.dtype].fraction_bits - int(math.log2(len(reciprocals))))
    f = mantissa.fma(lookup(reciprocals, index, x), -1)
    coarse = exponent.fma(LN2[x.dtype][0], lookup(logarithms, index, x))
    return polynomial(f, (coarse, 1, *LOG_STEP[x.dtype]))


def log(x: Val) -> Val:
    if fills_avx512_registers(x):
        return _log_by_table(x)
    mantissa, exponent = decompose(x)
    return polynomial(mantissa - 1, (exponent * LN2[x.dtype][0], 1, *LOG[x.dtype]))


def log2(x: Val) -> Val:
    mantissa, exponent = decompose(x)
    return _log_near_one(mantissa, 1 / math.log(2), exponent)


def log10(x: Val) -> Val:
    mantissa, exponent = decompose(x)
    # Only the last rounding is at the size of the result, which makes powers of ten exact.
    return exponent.fma(_LOG10_2_HIGH, _log_near_one(mantissa, math.log10(math.e), exponent * _LOG10_2_LOW))


def log1p(x: Val) -> Val:
    rounded = x + 1
    logarithm = log(rounded)
    correction = (x - (rounded - 1)) / rounded  # NaN where the logarithm is infinite
    return rounded.eq(1).select(x, logarithm + correction.eq(correction).select(correction, 0))
