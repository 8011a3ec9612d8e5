"""Builds a function again with no vector wider than a register, and no vector of bools.

gcc would keep a wider vector on the stack, and compare and shuffle it lane by lane. In the result, a comparison
gives a mask in the target's form, `lookup` takes its table as operands, and every gather and scatter has a mask.
x86 has two more ops: `min` is `a < b ? a : b`, and `max` is `a > b ? a : b`. NEON has `add_multiple`, an fma whose
second factor is a scalar.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from zimt.codegen.c.pieces import (
    BitMasks,
    LaneMasks,
    Mask,
    Pieces,
    constant_pieces,
    converted,
    piece_type,
    regrouped,
    shuffled,
)
from zimt.codegen.c.scalars import COMPARISONS
from zimt.codegen.c.spelling import integers_like
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import PURE_OPCODES, Block, Function, Module, Op, Type, Val
from zimt.kernel.target import Target
from zimt.shapes import dtypes


def split_vectors(function: Function, target: Target) -> Function:
    if not any(value.lanes > 1 for value in _values(function.body)):
        return function
    b = FunctionBuilder(Module(), target, function.name, [param.type for param in function.body.params])
    b.function.exported, b.function.hot, b.function.note = function.exported, function.hot, function.note
    splitter = _Splitter(b)
    splitter.bind(function.body.params, b.params)
    splitter.block(function.body)
    return b.function


def _values(block: Block) -> Iterator[Val]:
    for op in block.ops:
        yield from (*op.operands, *op.results)
        for inner in op.blocks:
            yield from _values(inner)


def _is_mask(value: Val) -> bool:
    return value.lanes > 1 and value.dtype == dtypes.boolean


class _Splitter:
    def __init__(self, b: FunctionBuilder) -> None:
        self.b = b
        self.form = BitMasks(b) if b.target.avx512 else LaneMasks(b)
        self.data: dict[Val, Pieces] = {}
        self.masks: dict[Val, Mask] = {}
        self.makers: dict[Val, Op] = {}

    # The new values for an old one

    def piece_type(self, value: Val) -> Type:
        """Bools that must be numbers, or that cross the edge of a block, take the width that fills one register."""
        if _is_mask(value):
            size = min(max(self.b.target.vector_bytes // value.lanes, 1), 8)
            return piece_type(self.b, Type(dtypes.as_dtype(f"i{size}"), value.lanes))
        return piece_type(self.b, value.type)

    def pieces(self, value: Val) -> Pieces:
        return regrouped(self.loose_pieces(value), self.piece_type(value).lanes)

    def loose_pieces(self, value: Val) -> Pieces:
        """As they were made, which may be smaller than a register. Bools come as 0 and 1."""
        if _is_mask(value):
            return self.numbers(value, self.piece_type(value))
        return self.data[value] if value.constant is None else constant_pieces(self.b, value.constant, value.type)

    def scalar(self, value: Val) -> Val:
        return self.pieces(value)[0]

    def mask(self, value: Val, governs: Type) -> Pieces:
        if value.constant is not None:
            lanes = value.constant if isinstance(value.constant, tuple) else (value.constant,) * value.lanes
            starts = range(0, value.lanes, governs.lanes)
            return [self.form.constant(lanes[at : at + governs.lanes], governs) for at in starts]
        if value in self.masks:
            return self.form.adapt(self.masks[value], governs)
        # These are made in whichever form is wanted.
        source = self.scalar(self.makers[value].operands[0])
        if self.makers[value].opcode == "bits_mask":
            assert isinstance(self.form, BitMasks)
            return self.form.from_bits(source, value.lanes, governs)
        every, none = (self.form.constant([lane] * governs.lanes, governs) for lane in (True, False))
        return [source.select(every, none)] * (value.lanes // governs.lanes)

    def governed(self, *masks: Val) -> Type:
        """The type that one of the masks suits already."""
        return next((self.masks[mask].governs for mask in masks if mask in self.masks), self.piece_type(masks[0]))

    def numbers(self, mask: Val, type: Type) -> Pieces:
        one, zero = self.b.constant(1, type), self.b.constant(0, type)
        return [self.b.pure("select", type, piece, one, zero) for piece in self.mask(mask, type)]

    def compare(self, opcode: str, left: Pieces, right: Pieces) -> Mask:
        type = self.form.type(left[0].type)
        return Mask([self.b.pure(opcode, type, *pair) for pair in zip(left, right, strict=True)], left[0].type)

    # Control

    def flatten(self, values: Iterable[Val]) -> list[Val]:
        groups = (self.mask(x, self.piece_type(x)) if _is_mask(x) else self.pieces(x) for x in values)
        return [piece for group in groups for piece in group]

    def bind(self, values: Iterable[Val], flattened: Iterable[Val]) -> None:
        remaining = iter(flattened)
        for value in values:
            type = self.piece_type(value)
            pieces = [next(remaining) for _ in range(value.lanes // type.lanes)]
            if _is_mask(value):
                self.masks[value] = Mask(pieces, type)
            else:
                self.data[value] = pieces

    def block(self, block: Block) -> list[Val]:
        for op in block.ops:
            self.makers.update(dict.fromkeys(op.results, op))
            if op.blocks:
                self.bind(op.results, self.control(op))
            elif isinstance(result := self.rebuild(op), Mask):
                self.masks[op.results[0]] = result
            elif result:
                self.data[op.results[0]] = result
        return self.flatten(block.yields)

    def control(self, op: Op) -> list[Val]:
        operands = self.flatten(op.operands)
        if op.opcode == "if":
            return self.b.branch(operands[0], *(partial(self.block, arm) for arm in op.blocks))
        (body,), counted = op.blocks, op.opcode == "for"
        cells = [Cell(value) for value in operands[3 * counted :]]
        loop: AbstractContextManager[Val | None]
        if counted:
            start, stop, step = operands[:3]
            loop = self.b.loop(start, stop, step, cells)
        else:
            loop = self.b.loop_while(cells[0], cells[1:])
        with loop as counter:
            self.bind(body.params, ([] if counter is None else [counter]) + [cell.value for cell in cells])
            for cell, value in zip(cells, self.block(body), strict=True):
                cell.value = value
        return [cell.value for cell in cells]

    # Pure ops

    def rebuild(self, op: Op) -> Pieces | Mask | None:
        if all(value.lanes == 1 for value in (*op.operands, *op.results)):
            return self.piecewise(op)
        if op.opcode in COMPARISONS:
            return self.compare(op.opcode, *map(self.pieces, op.operands))
        if op.opcode in ("and", "or", "xor") and _is_mask(op.results[0]):
            governs = self.governed(*op.operands)
            pairs = zip(*(self.mask(operand, governs) for operand in op.operands), strict=True)
            return Mask([self.b.binary(op.opcode, *pair) for pair in pairs], governs)
        method = getattr(self, f"split_{op.opcode}", None)
        return method(op, *op.operands) if method else self.piecewise(op)

    def piecewise(self, op: Op) -> Pieces | None:
        if not op.results:
            self.b.statement(op.opcode, *map(self.scalar, op.operands), detail=op.detail)
            return None
        type = self.piece_type(op.results[0])
        if op.opcode not in PURE_OPCODES:
            return [self.b.effect(op.opcode, type, *map(self.scalar, op.operands), detail=op.detail)]
        groups = zip(*map(self.pieces, op.operands), strict=True)
        return [self.b.pure(op.opcode, type, *group, detail=op.detail) for group in groups]

    def split_abs(self, op: Op, x: Val) -> Pieces:
        magnitude = (1 << 8 * x.dtype.itemsize - 1) - 1
        return [(piece.bitcast(integers_like(x.type).dtype) & magnitude).bitcast(x.dtype) for piece in self.pieces(x)]

    def split_fma(self, op: Op, a: Val, b: Val, addend: Val) -> Pieces | None:
        for vector, repeated in () if self.b.target.x86 else ((a, b), (b, a)):
            if repeated in self.makers and self.makers[repeated].opcode == "splat":
                factor = self.scalar(self.makers[repeated].operands[0])
                pairs = zip(self.pieces(vector), self.pieces(addend), strict=True)
                return [self.b.pure("add_multiple", x.type, x, factor, total) for x, total in pairs]
        return self.piecewise(op)

    def split_convert(self, op: Op, x: Val) -> Pieces:
        (result,) = op.results
        if _is_mask(x):
            return self.numbers(x, self.piece_type(result))
        return converted(self.loose_pieces(x), result.dtype, op.opcode)

    split_from_half = split_to_half = split_convert

    def split_select(self, op: Op, condition: Val, chosen: Val, otherwise: Val) -> Pieces | Mask:
        of_masks = _is_mask(chosen)
        type = self.governed(chosen, otherwise, condition) if of_masks else self.piece_type(chosen)
        pairs = list(zip(*(self.mask(x, type) if of_masks else self.pieces(x) for x in op.operands[1:]), strict=True))
        if condition.lanes == 1:
            pieces = [self.scalar(condition).select(*pair) for pair in pairs]
        elif of_masks:
            pieces = [b ^ ((a ^ b) & mask) for mask, (a, b) in zip(self.mask(condition, type), pairs, strict=True)]
        elif extreme := self.extreme(condition, chosen, otherwise):
            pieces = [self.b.pure(extreme, type, *pair) for pair in pairs]
        else:
            masks = self.mask(condition, type)
            pieces = [self.b.pure("select", type, mask, *pair) for mask, pair in zip(masks, pairs, strict=True)]
        return Mask(pieces, type) if of_masks else pieces

    def extreme(self, condition: Val, chosen: Val, otherwise: Val) -> str | None:
        """The one instruction that makes this choice, if there is one."""
        test, target = self.makers.get(condition), self.b.target
        long_integers = chosen.dtype in (dtypes.i64, dtypes.u64)
        if test is None or test.opcode != "lt" or not target.x86 or (long_integers and not target.avx512):
            return None
        return {(chosen, otherwise): "min", (otherwise, chosen): "max"}.get((test.operands[0], test.operands[1]))

    def split_lookup(self, op: Op, index: Val) -> Pieces:
        type = op.results[0].type
        table = constant_pieces(self.b, op.detail, type._replace(lanes=len(op.detail)))
        return [self.b.pure("lookup", type, self.scalar(index), *table)]

    # Lanes

    def split_splat(self, op: Op, x: Val) -> Pieces | None:
        (result,) = op.results
        lanes = self.piece_type(result).lanes
        return None if _is_mask(result) else [self.b.splat(self.scalar(x), lanes)] * (result.lanes // lanes)

    def split_bits_mask(self, op: Op, bits: Val) -> None:
        """`mask` makes it on demand."""

    def split_mask_bits(self, op: Op, mask: Val) -> Pieces:
        governs = self.governed(mask)
        return [self.form.to_bits(Mask(self.mask(mask, governs), governs))]

    def split_shuffle(self, op: Op, first: Val, second: Val) -> Pieces | Mask:
        sources = [*self.pieces(first), *self.pieces(second)]
        pieces = shuffled(sources, op.detail, piece_type(self.b, Type(sources[0].dtype, len(op.detail))).lanes)
        if _is_mask(first):
            return self.compare("ne", pieces, [self.b.constant(0, pieces[0].type)] * len(pieces))
        return pieces

    def split_extract(self, op: Op, vector: Val) -> Pieces:
        pieces = self.pieces(vector)
        position, lane = divmod(op.detail, pieces[0].lanes)
        return [self.b.extract(pieces[position], lane).to(vector.dtype)]

    # Memory

    def places(self, pointer: Val, data: Val, mask: Val | None) -> Iterator[tuple[Val, Val | None]]:
        type = self.piece_type(data)
        starts = range(0, data.lanes, type.lanes)
        masks: Sequence[Val | None] = [None] * len(starts) if mask is None else self.mask(mask, type)
        return zip((self.scalar(pointer) + start for start in starts), masks, strict=True)

    def split_load(self, op: Op, pointer: Val, mask: Val | None = None) -> Pieces:
        lanes = self.piece_type(op.results[0]).lanes
        return [self.b.load(address, lanes, active) for address, active in self.places(pointer, op.results[0], mask)]

    def split_store(self, op: Op, pointer: Val, value: Val, mask: Val | None = None) -> None:
        for (address, active), piece in zip(self.places(pointer, value, mask), self.pieces(value), strict=True):
            self.b.statement("store", address, piece, active, detail=op.detail)

    def scattered_places(self, pointer: Val, offsets: Val, mask: Val | None) -> list[tuple[Val, Val]]:
        if mask is None:
            mask = self.b.constant(True, Type(dtypes.boolean, offsets.lanes))
        pieces = converted(self.pieces(offsets), dtypes.i64)
        return list(zip(pieces, self.mask(mask, Type(pointer.dtype, pieces[0].lanes)), strict=True))

    def split_gather(self, op: Op, pointer: Val, offsets: Val, mask: Val | None = None) -> Pieces:
        return [self.b.gather(self.scalar(pointer), *place) for place in self.scattered_places(pointer, offsets, mask)]

    def split_scatter(self, op: Op, pointer: Val, offsets: Val, value: Val, mask: Val | None = None) -> None:
        places = self.scattered_places(pointer, offsets, mask)
        for (at, active), part in zip(places, regrouped(self.loose_pieces(value), places[0][0].lanes), strict=True):
            self.b.scatter(self.scalar(pointer), at, part, active)
