"""Random numbers from a counter-based generator: an element depends only on the key and its own position."""

import math
from typing import NamedTuple

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.sources import constant, dim_value, iota
from zimt.ops.views import reshape
from zimt.shapes import Shape, dtypes, product
from zimt.shapes.dim import SEED
from zimt.shapes.dtypes import DType

_ROUNDS = 10
_MULTIPLIER = 0xD256D193
_KEY_STEP = 0x9E3779B9
_WORD = 32
_DIGITS = {dtypes.bf16: 8, dtypes.f16: 11, dtypes.f32: 24, dtypes.f64: 53}


def philox(counter: Value, key: Value) -> Value:
    """Philox2x32-10: 64 random bits for each uint64 counter, under a uint32 key. The first word is the high one."""
    first, second = e.cast(e.shift_right(counter, _WORD), dtypes.u32), e.cast(counter, dtypes.u32)
    for _ in range(_ROUNDS):
        wide = e.mul(e.cast(first, dtypes.u64), _MULTIPLIER)
        first = e.bit_xor(e.cast(e.shift_right(wide, _WORD), dtypes.u32), e.bit_xor(second, key))
        second, key = e.cast(wide, dtypes.u32), e.add(key, _KEY_STEP)
    return e.bit_or(e.shift_left(e.cast(first, dtypes.u64), _WORD), e.cast(second, dtypes.u64))


class Stream(NamedTuple):
    """One op that draws numbers, in one turn of each loop around it."""

    number: int
    turns: tuple[Value, ...] = ()

    def key(self, seed: int | None) -> Value:
        """Without a seed it is new at each call, and unrelated to those of the other streams."""
        if seed is None:
            key = philox(e.bitcast(dim_value(SEED.dim), dtypes.u64), constant(self.number, dtypes.u32))
        else:
            key = constant(seed, dtypes.u64)
        for turn in self.turns:
            key = philox(key, e.cast(turn, dtypes.u32))
        return key


def _bits(key: Value, shape: Shape) -> Value:
    """Philox takes the low word of the uint64 key. The high word moves the counters."""
    counters = reshape(e.cast(iota(product(shape)), dtypes.u64), shape)
    return philox(e.bit_xor(counters, e.shift_left(e.shift_right(key, _WORD), _WORD)), e.cast(key, dtypes.u32))


def _fraction(bits: Value, digits: int, dtype: DType) -> Value:
    """The highest bits as a number in [0, 1)."""
    return e.mul(e.cast(e.shift_right(bits, 2 * _WORD - digits), dtype), 2.0**-digits)


def uniform(key: Value, shape: Shape, dtype: DType) -> Value:
    """In [0, 1), with no more digits than the dtype holds, so that none rounds up to 1."""
    return e.cast(_fraction(_bits(key, shape), _DIGITS[dtype], dtypes.accumulator(dtype)), dtype)


def normal(key: Value, shape: Shape, dtype: DType) -> Value:
    """By Box and Muller's transform, with a word for the radius and a word for the angle."""
    bits, wide = _bits(key, shape), dtypes.accumulator(dtype)
    digits = min(_WORD, _DIGITS[wide])
    radius = e.sqrt(e.mul(e.log(e.sub(1, _fraction(bits, digits, wide))), -2))
    angle = e.mul(_fraction(e.shift_left(bits, _WORD), digits, wide), 2 * math.pi)
    return e.cast(e.mul(radius, e.cos(angle)), dtype)
