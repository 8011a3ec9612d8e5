"""What the math functions share: the layout of floats, rounding by addition, and polynomials."""

from collections.abc import Sequence
from typing import NamedTuple

from zimt.kernel.ir import Operand, Val
from zimt.shapes.dtypes import DType, f32, f64, u32, u64


class Layout(NamedTuple):
    unsigned: DType
    fraction_bits: int
    bias: int

    @property
    def sign_position(self) -> int:
        return 8 * self.unsigned.itemsize - 1

    @property
    def fraction_mask(self) -> int:
        return (1 << self.fraction_bits) - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)


LAYOUTS = {f32: Layout(u32, 23, 127), f64: Layout(u64, 52, 1023)}


def bits(x: Val) -> Val:
    return x.bitcast(LAYOUTS[x.dtype].unsigned)


def constant(value: float, like: Val) -> Val:
    return like.builder.constant(value, like.type)


def sign_bit(x: Val) -> Val:
    return bits(x) & (1 << LAYOUTS[x.dtype].sign_position)


def flip_sign(x: Val, sign: Val) -> Val:
    return (bits(x) ^ sign).bitcast(x.dtype)


def clamp(x: Val, bound: float) -> Val:
    return x.at_least(-bound).at_most(bound)


def power_of_two(biased_exponent: Val, dtype: DType) -> Val:
    """Only the low bits of the exponent count."""
    return (biased_exponent << LAYOUTS[dtype].fraction_bits).bitcast(dtype)


def fills_avx512_registers(x: Val) -> bool:
    target = x.builder.target
    return target.avx512 and x.lanes >= target.lanes(x.dtype)


def lookup(table: Sequence[float], index: Val, like: Val) -> Val:
    return like.builder.per_register(
        "lookup", like.type, index, detail=tuple(constant(v, like).constant for v in table)
    )


def round_product(x: Val, factor: float, steps: int = 1, offset: int = 0) -> tuple[Val, Val]:
    """n, the multiple of 1 / steps nearest to x * factor, and an integer whose low bits are n * steps + offset.

    Adding a large number pushes the unwanted bits out of the float, so n must be far below that number.
    """
    shifter = (1.5 * 2 ** LAYOUTS[x.dtype].fraction_bits + offset) / steps
    shifted = x + shifter if factor == 1 else x.fma(factor, shifter)
    return shifted - shifter, bits(shifted)


def subtract_multiple(x: Val, n: Val, words: Sequence[float]) -> Val:
    """x - n * sum(words), with no loss from cancellation."""
    for word in words:
        x = n.exact_fma(-word, x)
    return x


def polynomial(x: Val, coefficients: Sequence[Operand]) -> Val:
    """Horner's rule, which takes the fewest instructions. The constant term comes first."""
    *lower, total = x.builder.unify(x, *coefficients)[1:]
    for coefficient in reversed(lower):
        total = total.fma(x, coefficient)
    return total


def odd_polynomial(x: Val, tail: Sequence[float]) -> Val:
    """x + x**3 * tail(x**2). The sign of a zero is lost."""
    square = x * x
    return (x * square).fma(polynomial(square, tail), x)
