"""sin, cos, tan and atan2."""

import math
from typing import NamedTuple

from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import INDEX, Type, Val
from zimt.kernel.math.coefficients import ATAN, PI, SIN, TAN, TURNS_PER_RADIAN
from zimt.kernel.math.floats import (
    LAYOUTS,
    bits,
    clamp,
    constant,
    flip_sign,
    odd_polynomial,
    round_product,
    sign_bit,
    subtract_multiple,
)
from zimt.shapes.dtypes import NAMES, f32, f64, i64, u64

_HUGE = {f32: 2.0**16, f64: 2.0**40}  # above this, three words of pi are too few
_LIMB = 32
_LIMB_MASK = 2**_LIMB - 1
_LEADING_ZERO_LIMBS = 2  # for angles whose last bit is worth less than 1


class _Grid(NamedTuple):
    """The angles (n - phase) * period, for whole n."""

    name: str
    halvings: int  # the period is a turn halved this many times
    phase: float = 0


def _fraction_of_turn(b: FunctionBuilder, angle: Val) -> tuple[Val, Val]:
    """The first 128 bits after the point of angle / (2 pi), after Payne and Hanek.

    The angle is an integer times 2**e, so the bits of 1 / (2 pi) before the e-th add only whole turns.
    """
    layout, pattern = LAYOUTS[f64], bits(angle.to(f64))
    integer = (pattern & layout.fraction_mask) | (1 << layout.fraction_bits)
    first_bit = (pattern >> layout.fraction_bits) + (_LEADING_ZERO_LIMBS * _LIMB - layout.bias - layout.fraction_bits)
    digits = "0" * 8 * _LEADING_ZERO_LIMBS + TURNS_PER_RADIAN
    limb_pairs = b.table([int(digits[at : at + 16], 16) for at in range(0, len(digits) - 8, 8)], u64)
    window = limb_pairs + (first_bit // _LIMB).to(i64)
    carry, limbs = b.constant(0, Type(u64)), list[Val]()
    for position in reversed(range(6)):
        limb = (b.load(window + position) << (first_bit % _LIMB)) >> _LIMB
        total = (integer & _LIMB_MASK) * limb + (carry & _LIMB_MASK)
        carry = (integer >> _LIMB) * limb + (total >> _LIMB) + (carry >> _LIMB)
        limbs.insert(0, total & _LIMB_MASK)
    return (limbs[0] << _LIMB) | limbs[1], (limbs[2] << _LIMB) | limbs[3]


def _reduce_huge(b: FunctionBuilder, angle: Val, grid: _Grid) -> tuple[Val, Val]:
    high, low = _fraction_of_turn(b, angle)
    point = 64 - grid.halvings
    high += int(grid.phase * 2**point)
    n = (high + 2 ** (point - 1)) >> point
    # Read as signed, each word is the distance to the nearest multiple of the word above.
    high, low = (high << grid.halvings) | (low >> point), low << grid.halvings
    periods = low.to(i64).to(f64).exact_fma(2.0**-64, (high + (low >> 63)).to(i64).to(f64))
    period, period_low = (word * 2.0 ** (1 - grid.halvings - 64) for word in PI[f64][:2])
    return n.to(LAYOUTS[angle.dtype].unsigned), periods.exact_fma(period, periods * period_low).to(angle.dtype)


def _reduce(angle: Val, grid: _Grid) -> tuple[Val, Val]:
    """The low bits of n for the grid point nearest to an angle >= 0, and the distance from that point."""
    builder, dtype, lanes = angle.builder, angle.dtype, angle.lanes
    period = [word * 2.0 ** (1 - grid.halvings) for word in PI[dtype]]
    if grid.phase:
        n, integer = round_product(angle.exact_fma(1 / period[0], grid.phase), 1)
        n -= grid.phase
    else:
        n, integer = round_product(angle, 1 / period[0])
    count, rest = Cell(integer), Cell(subtract_multiple(angle, n, period))

    def redo_huge_lanes(b: FunctionBuilder, angles: Val, counts: Val, rests: Val, length: Val) -> None:
        with b.loop(0, length) as lane:
            value = b.load(angles + lane)
            with b.when((value > _HUGE[dtype]) & (value < math.inf)):
                for array, result in zip((counts, rests), _reduce_huge(b, value, grid), strict=True):
                    b.store(array + lane, result)

    with builder.when((angle > _HUGE[dtype]).any(), carry=[count, rest]):
        values = angle, count.value, rest.value
        arrays = [builder.local(value.dtype, lanes) for value in values]
        for array, value in zip(arrays, values, strict=True):
            builder.store(array, value)
        params = [*(array.type for array in arrays), INDEX]
        builder.call(builder.helper(f"reduce_{grid.name}_{NAMES[dtype]}", params, redo_huge_lanes), *arrays, lanes)
        count.value, rest.value = (builder.load(array, lanes) for array in arrays[1:])
    return count.value, rest.value


def _sine(angle: Val, grid: _Grid) -> Val:
    half_turns, r = _reduce(angle, grid)
    sine = clamp(odd_polynomial(r, SIN[r.dtype]), 1)  # rounding can pass 1 at the peak
    return flip_sign(sine, half_turns << LAYOUTS[r.dtype].sign_position)


def sin(x: Val) -> Val:
    return flip_sign(_sine(x.unary("abs"), _Grid("sin", halvings=1)), sign_bit(x))


def cos(x: Val) -> Val:
    return _sine(x.unary("abs"), _Grid("cos", halvings=1, phase=0.5))


def tan(x: Val) -> Val:
    quarter_turns, r = _reduce(x.unary("abs"), _Grid("tan", halvings=2))
    tangent = odd_polynomial(r, TAN[x.dtype])
    return flip_sign((quarter_turns & 1).eq(0).select(tangent, -1 / tangent), sign_bit(x))


def atan2(y: Val, x: Val) -> Val:
    rise, run = y.unary("abs"), x.unary("abs")
    steep = rise > run
    slope = steep.select(run, rise) / steep.select(rise, run)
    slope = rise.eq(run).select(rise.eq(0).select(rise, constant(1, x)), slope)  # 0 / 0 and inf / inf
    angle = odd_polynomial(slope, ATAN[x.dtype])
    angle = steep.select(math.pi / 2 - angle, angle)
    angle = sign_bit(x).eq(0).select(angle, math.pi - angle)
    return flip_sign(angle, sign_bit(y))
