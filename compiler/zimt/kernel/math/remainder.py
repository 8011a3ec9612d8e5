"""C's fmod, exactly: long division in which a digit is nearly a whole mantissa."""

import math

from zimt.kernel.builder import Cell
from zimt.kernel.ir import Val
from zimt.kernel.math.floats import LAYOUTS, bits, flip_sign, sign_bit


def remainder(x: Val, y: Val) -> Val:
    layout = LAYOUTS[x.dtype]
    divisor = y.unary("abs")
    normal = (divisor < layout.smallest_normal).select(divisor * 2.0**layout.fraction_bits, divisor)
    # The divisor's mantissa, placed one digit below 1.
    digit_exponent = (layout.bias - layout.fraction_bits + 1) << layout.fraction_bits
    digit = ((bits(normal) & layout.fraction_mask) | digit_exponent).bitcast(x.dtype)

    rest = Cell((divisor > 0).select(x.unary("abs"), math.nan))
    going = Cell((rest.value >= divisor).any())
    with x.builder.loop_while(going, carry=[rest]):
        binade = (bits(rest.value) & ~layout.fraction_mask).bitcast(x.dtype)
        multiple = (binade * digit).at_least(divisor)
        # The rounded quotient is right or one too large, and either way the difference is a float.
        left = (-(rest.value / multiple).unary("trunc")).exact_fma(multiple, rest.value)
        rest.value = (rest.value >= divisor).select((left < 0).select(left + multiple, left), rest.value)
        going.value = (rest.value >= divisor).any()
    return flip_sign(rest.value, sign_bit(x))
