"""pow as exp(y log x). exp magnifies errors up to 700 times, so the product is kept as a sum of two floats."""

import math

from zimt.kernel.ir import Operand, Val
from zimt.kernel.math.coefficients import ATANH, EXPM1, LN2, TWO_THIRDS
from zimt.kernel.math.exponential import LOG2_E, exponent_limit, scale_in_halves
from zimt.kernel.math.floats import LAYOUTS, constant, flip_sign, polynomial, round_product, sign_bit
from zimt.kernel.math.logarithm import decompose


def _exact_sum(larger: Val, smaller: Val) -> tuple[Val, Val]:
    total = larger + smaller
    return total, (larger - total) + smaller


def _exact_product(a: Val, b: Operand) -> tuple[Val, Val]:
    product = a * b
    return product, a.exact_fma(b, -product)


def _log_mantissa(mantissa: Val) -> tuple[Val, Val]:
    """2 atanh(s) for s = (m - 1) / (m + 1), with the first two terms of the series in double precision."""
    f = mantissa - 1
    reciprocal = 1 / (mantissa + 1)
    s = f * reciprocal
    s_low = (-s).exact_fma(f, s.exact_fma(-2, f)) * reciprocal
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    two_thirds, two_thirds_low = TWO_THIRDS[s.dtype]
    term, low = _exact_product(cube, two_thirds)
    low = square_low.exact_fma(s, cube_low).exact_fma(two_thirds, low)
    low = s_low.exact_fma(polynomial(square, (2, 2, 2)), low)  # the slope is 2 / (1 - s**2)
    low = cube.exact_fma(polynomial(square, (two_thirds_low, *ATANH[s.dtype])), low)
    high, lost = _exact_sum(s + s, term)
    return high, low + lost


def _exp(high: Val, low: Val) -> Val:
    """Within half an ulp before its last rounding, so a result that is a float comes out exactly."""
    ln2, ln2_low = LN2[high.dtype]
    n, twice_biased = round_product(high, LOG2_E, offset=2 * LAYOUTS[high.dtype].bias)
    r, r_low = n.exact_fma(-ln2, high), n.exact_fma(-ln2_low, low)
    head, lost = _exact_sum(constant(1, r), r)
    whole = r + r_low
    tail = (whole * whole).exact_fma(polynomial(whole, EXPM1[r.dtype]), lost + r_low)
    return scale_in_halves(head + tail, twice_biased)


def _power_of_magnitude(a: Val, y: Val) -> Val:
    mantissa, exponent = decompose(a)
    ln2, ln2_low = LN2[a.dtype]
    fraction, fraction_low = _log_mantissa(mantissa)
    whole, whole_low = _exact_product(exponent, ln2)
    logarithm, lost = _exact_sum(whole, fraction)
    product, low = _exact_product(y, logarithm)
    high, low = _exact_sum(product, y.exact_fma(exponent.exact_fma(ln2_low, whole_low) + lost + fraction_low, low))
    in_range = product.unary("abs") < exponent_limit(a.dtype) / LOG2_E
    return in_range.select(_exp(high, low), (product * math.inf).at_least(0))


def power(x: Val, y: Val) -> Val:
    a, half = x.unary("abs"), y * 0.5
    magnitude = _power_of_magnitude(a, y)
    is_integer = y.unary("trunc").eq(y)
    is_odd = is_integer & half.unary("trunc").ne(half)
    is_complex = (x < 0) & (x > -math.inf) & ~is_integer
    is_one = y.eq(0) | x.eq(1) | (a.eq(1) & y.unary("abs").eq(math.inf))
    signed = is_odd.select(flip_sign(magnitude, sign_bit(x)), magnitude)
    return is_one.select(1, is_complex.select(math.nan, signed))
