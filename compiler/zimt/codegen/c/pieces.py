"""A vector as a list of pieces that each fit a register, and the two forms that a CPU gives to a vector of bools."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from zimt.codegen.c.spelling import integers_like
from zimt.kernel.builder import FunctionBuilder
from zimt.kernel.ir import Type, Val
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

Pieces = Sequence[Val]


def piece_type(b: FunctionBuilder, type: Type) -> Type:
    return type._replace(lanes=min(type.lanes, b.target.lanes(type.dtype)))


def constant_pieces(b: FunctionBuilder, value: float | tuple[float, ...], type: Type) -> Pieces:
    piece = piece_type(b, type)
    starts = range(0, type.lanes, piece.lanes)
    return [b.constant(value[at : at + piece.lanes] if isinstance(value, tuple) else value, piece) for at in starts]


def shuffled(pieces: Pieces, picks: Sequence[int], lanes: int) -> Pieces:
    """The given lanes of the pieces laid end to end, in new pieces of this many lanes."""
    b, size = pieces[0].builder, pieces[0].lanes

    def piece(wanted: list[tuple[Val, int]]) -> Val:
        first, *others = dict.fromkeys(source for source, _ in wanted)
        if len(others) > 1:
            whole = b.pick(wanted * (size // lanes))
            return piece([(whole, lane) for lane in range(lanes)])
        chosen = [lane + size * (source is not first) for source, lane in wanted]
        return first if chosen == list(range(size)) else b.shuffle(first, others[0] if others else first, chosen)

    places = [(pieces[pick // size], pick % size) for pick in picks]
    return [piece(places[at : at + lanes]) for at in range(0, len(places), lanes)]


def regrouped(pieces: Pieces, lanes: int) -> Pieces:
    """The same vector in pieces of this many lanes."""
    while (size := pieces[0].lanes) != lanes:
        pieces = shuffled(pieces, range(size * len(pieces)), min(lanes, 2 * size))
    return pieces


def converted(pieces: Pieces, dtype: DType, opcode: str = "convert") -> Pieces:
    """A narrower dtype gives pieces that no longer fill their registers."""
    b, source = pieces[0].builder, pieces[0].dtype
    if source == dtype:
        return pieces
    if opcode == "convert" and (source.kind == "f") != (dtype.kind == "f") and min(source.itemsize, dtype.itemsize) < 4:
        return converted(converted(pieces, dtypes.i32), dtype)  # no instruction takes narrower integers
    if source.itemsize == dtype.itemsize and "f" not in (source.kind, dtype.kind):
        return [piece.bitcast(dtype) for piece in pieces]
    if not b.target.x86 and dtype.itemsize > 2 * source.itemsize:
        return converted(converted(pieces, dtypes.as_dtype(f"{source.kind}{2 * source.itemsize}")), dtype)
    type = piece_type(b, Type(dtype, pieces[0].lanes))
    return [b.pure(opcode, type, piece) for piece in regrouped(pieces, type.lanes)]


class Mask(NamedTuple):
    """A vector of bools, in the form that suits data in pieces of the type `governs`."""

    pieces: Pieces
    governs: Type


class LaneMasks:
    """A mask is a vector of integers as wide as the data, each 0 or -1."""

    def __init__(self, b: FunctionBuilder) -> None:
        self.b = b

    def type(self, governs: Type) -> Type:
        return integers_like(governs, "i")

    def constant(self, lanes: Sequence[bool], governs: Type) -> Val:
        return self.b.constant(tuple(-lane for lane in lanes), self.type(governs))

    def adapt(self, mask: Mask, governs: Type) -> Pieces:
        return regrouped(converted(mask.pieces, self.type(governs).dtype), governs.lanes)

    def to_bits(self, mask: Mask) -> Val:
        return _joined([self.b.pure("mask_bits", Type(dtypes.u64), piece) for piece in mask.pieces], mask.governs.lanes)


class BitMasks(LaneMasks):
    """A mask is an integer with a bit for each lane, and zeros above those. AVX-512 has registers for these."""

    def type(self, governs: Type) -> Type:
        return Type(dtypes.as_dtype(f"u{max(governs.lanes // 8, 1)}"))

    def constant(self, lanes: Sequence[bool], governs: Type) -> Val:
        return self.b.constant(sum(lane << at for at, lane in enumerate(lanes)), self.type(governs))

    def adapt(self, mask: Mask, governs: Type) -> Pieces:
        size, dtype = mask.governs.lanes, self.type(governs).dtype
        if size > governs.lanes:
            return [part for piece in mask.pieces for part in self.from_bits(piece, size, governs)]
        count = governs.lanes // size
        widened = [piece.to(dtype) for piece in mask.pieces]
        return [_joined(widened[at : at + count], size) for at in range(0, len(widened), count)]

    def to_bits(self, mask: Mask) -> Val:
        return _joined([piece.to(dtypes.u64) for piece in mask.pieces], mask.governs.lanes)

    def from_bits(self, bits: Val, lanes: int, governs: Type) -> Pieces:
        parts = [(bits >> at).to(self.type(governs).dtype) for at in range(0, lanes, governs.lanes)]
        return parts if governs.lanes >= 8 else [part & (1 << governs.lanes) - 1 for part in parts]


def _joined(fields: Pieces, width: int) -> Val:
    return reduce(Val.__or__, (field << width * position for position, field in enumerate(fields)))
