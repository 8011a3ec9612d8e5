"""tanh and erf. Both stay within [-1, 1] and reach the ends exactly."""

from zimt.kernel.ir import Val
from zimt.kernel.math.coefficients import ERF, ERF_PIECES, LN2, TANH
from zimt.kernel.math.exponential import LOG2_E
from zimt.kernel.math.floats import (
    LAYOUTS,
    clamp,
    fills_avx512_registers,
    flip_sign,
    lookup,
    polynomial,
    power_of_two,
    round_product,
    sign_bit,
)
from zimt.shapes.dtypes import f32, f64

_TANH_IS_ONE = 20.0
_ERF_IS_ONE = {f32: 4.5, f64: 6.25}
_PIECES_PER_UNIT = 4
_END_OF_PIECES = 3.8749998


def tanh(x: Val) -> Val:
    """The addition formula on x = n ln(2) / 2 + r, where tanh of the first term is (2**n - 1) / (2**n + 1)."""
    x = clamp(x, _TANH_IS_ONE)
    n, biased = round_product(x, 2 * LOG2_E, offset=LAYOUTS[x.dtype].bias)
    r = n.exact_fma(-LN2[x.dtype][0] / 2, x)  # one word is enough: tanh flattens faster than the error grows
    small = r * polynomial(r * r, (1, *TANH[x.dtype]))
    scale = power_of_two(biased, x.dtype)
    above, below = scale + 1, -(1 - scale)  # -0 for n = 0, which keeps the sign of a zero
    return small.fma(above, below) / small.fma(below, above)


def erf(x: Val) -> Val:
    if x.dtype == f32 and fills_avx512_registers(x):
        a = x.unary("abs").at_most(_END_OF_PIECES)
        centre, piece = round_product(a, 1, _PIECES_PER_UNIT)
        return flip_sign(polynomial(a - centre, [lookup(row, piece, x) for row in ERF_PIECES]), sign_bit(x))
    # Where erf is flat, w is large and its error hardly shows.
    x = clamp(x, _ERF_IS_ONE[x.dtype])
    w = x.fma(polynomial(x * x, ERF[x.dtype]), x)
    size, square = w.unary("abs"), w.fma(w, 1)
    root, is_near_one = square.unary("sqrt"), size > 1
    # It is w / root. Near 1 it comes from its distance to 1, because GELU's 1 + erf(x) magnifies the last bit.
    quotient = is_near_one.select(1, size) / is_near_one.select(root.fma(size, square), root)
    return flip_sign(is_near_one.select(1 - quotient, quotient), sign_bit(x))
