"""Dot products of the narrow numbers in a 32-bit word: four bytes, or two bfloat16.

Each lane multiplies one word by another and adds the sum to its total. A CPU without the instruction reads the same
words, so one layout of the weights serves every CPU.
"""

from collections.abc import Iterator
from functools import partial, reduce

from zimt.kernel import expr
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.ir import Val
from zimt.kernel.target import Target
from zimt.shapes import ceil_div
from zimt.shapes.dim import Substitution
from zimt.shapes.dtypes import NAMES, DType, as_dtype, bf16, f32, i8, i32, u8

WORD = i32

_LOW_BYTES, _THEIR_SIGNS = 0x00FF00FF, 0x00800080  # of both halves of a word


def group_size(factor: DType) -> int:
    """How many steps of the depth the tile takes at once, by the dtype of its left matrix."""
    return max(WORD.itemsize // factor.itemsize, 1)


def word_axis(depth: Axis, group: int) -> Axis:
    return Axis.of("word", ceil_div(depth.extent, group), True)


def member(operand: Expr, depth: Axis, group: int, position: int) -> Expr:
    """The element at a position in each word."""
    return expr.rewrite([operand], Substitution({depth: word_axis(depth, group).dim * group + position}))[0]


def as_words(operand: Expr, depth: Axis) -> Expr:
    """The operand along its `word_axis`. Zeros fill the last word."""
    group, bits = group_size(operand.dtype), as_dtype(f"u{operand.dtype.itemsize}")

    def field(position: int) -> Expr:
        after = [depth.extent - 1 - (word_axis(depth, group).dim * group + position)] if position else []
        zero = partial(expr.constant, 0, operand.dtype)
        element = expr.guard(after, partial(member, operand, depth, group, position), zero)
        unsigned = expr.cast(expr.apply("bitcast", bits, element), WORD)
        return expr.apply("shl", WORD, unsigned, expr.constant(8 * bits.itemsize * position, WORD))

    return reduce(partial(expr.apply, "or", WORD), map(field, range(group)))


def add_dot(total: Val, left: Val, right: Val, factor: DType) -> Val:
    """`left` is one word of `factor`s. `right` is a register of words, whose bytes are signed."""
    b = total.builder
    if has_dot(b.target, factor):
        return b.pure(f"dot_{NAMES[factor]}", total.type, b.splat(left, total.lanes), right, total)
    if factor == bf16:
        for x, y in zip(_floats(b.splat(left, total.lanes)), _floats(right), strict=True):
            total = x.fma(y, total)
    elif b.target.x86:  # not the instruction for pairs of bytes, which saturates
        for x, y in zip(_shorts(b.splat(left, total.lanes), factor), _shorts(right, i8), strict=True):
            total += b.pure("dot_i16", total.type, x, y)
    else:
        for x, y in zip(_bytes(left, factor), _bytes(right, i8), strict=True):
            total += x * y
    return total


def has_dot(target: Target, factor: DType) -> bool:
    extensions = {u8: "avx512vnni", bf16: "avx512bf16"} if target.avx512 else {u8: "avxvnni", i8: "dotprod"}
    return extensions.get(factor) in target.features


def _floats(words: Val) -> tuple[Val, Val]:
    """In the order that the instruction adds them."""
    return (words & -0x10000).bitcast(f32), (words << 16).bitcast(f32)


def _shorts(words: Val, factor: DType) -> Iterator[Val]:
    """The even bytes and then the odd ones, as pairs of 16-bit integers."""
    for shifted in words, words >> 8:
        signs = shifted & _THEIR_SIGNS
        yield shifted & _LOW_BYTES if factor == u8 else shifted & _LOW_BYTES | (signs << 9) - (signs << 1)


def _bytes(words: Val, factor: DType) -> Iterator[Val]:
    for start in range(0, 32, 8):
        yield words >> start & 0xFF if factor == u8 else words << 24 - start >> 24
