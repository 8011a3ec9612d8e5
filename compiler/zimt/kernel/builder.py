"""Builds kernel IR. Pure ops are shared and lifted out of loops as they are made, so no pass has to."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zimt.kernel.ir import BYTES, INDEX, Block, Function, Module, Op, Operand, Type, Val
from zimt.kernel.target import Target
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "div": 1, "shl": 0, "shr": 0, "or": 0}
_ON_INDICES = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
}


@dataclass(slots=True)
class Cell:
    """A variable. A loop or branch that assigns it must list it in `carry`."""

    value: Val


@dataclass(slots=True)
class _Scope:
    block: Block
    ceiling: int  # the depth that pure ops may rise to: out of loops, but not out of branches
    known: dict[Hashable, Val]


class FunctionBuilder:
    def __init__(self, module: Module, target: Target, name: str, params: Sequence[Type]) -> None:
        self.module, self.target = module, target
        self.index_type = INDEX if target.index_bytes == 8 else Type(dtypes.i32)
        self.function = module.functions[name] = Function(name, Block())
        self.function.body.params = tuple(Val(self, type, self.function.body) for type in params)
        self.params = self.function.body.params
        self._scopes = [_Scope(self.function.body, 0, {})]
        self._constants: dict[Hashable, Val] = {}

    def helper(self, name: str, params: Sequence[Type], build: Callable[..., object]) -> Function:
        """A function that the module holds once. `build` takes its builder and its parameters."""
        if name not in self.module.functions:
            builder = FunctionBuilder(self.module, self.target, name, params)
            build(builder, *builder.params)
        return self.module.functions[name]

    # Pure values

    def constant(self, value: Any, of_type: Type | None = None) -> Val:
        type = of_type or self.index_type

        def exact(number: Any) -> Any:
            if type.dtype.kind == "f":
                return float(type.dtype.type(number))
            if type.dtype.kind == "b":
                return bool(number)
            least = -(1 << (8 * type.dtype.itemsize - 1)) * (type.dtype.kind == "i")
            return (int(number) - least) % (1 << 8 * type.dtype.itemsize) + least

        value = tuple(map(exact, value)) if isinstance(value, tuple) else exact(value)
        key = (repr(value), type)  # repr tells -0.0 from 0.0
        if key not in self._constants:
            self._constants[key] = Val(self, type, self.function.body, value)
        return self._constants[key]

    def index(self, value: Operand) -> Val:
        return value if isinstance(value, Val) else self.constant(value)

    def null(self) -> Val:
        return self.constant(0, BYTES)

    def iota(self, lanes: int, dtype: DType = dtypes.i64) -> Val:
        return self.constant(tuple(range(lanes)) if lanes > 1 else 0, Type(dtype, lanes))

    def splat(self, value: Val, lanes: int) -> Val:
        if value.lanes == lanes:
            return value
        assert value.lanes == 1
        type = Type(value.dtype, lanes)
        return self.pure("splat", type, value) if value.constant is None else self.constant(value.constant, type)

    def unify(self, *operands: Operand, lanes: int = 1) -> list[Val]:
        values = [operand for operand in operands if isinstance(operand, Val)]
        type = Type(
            values[0].dtype if values else self.index_type.dtype, max([lanes, *(value.lanes for value in values)])
        )
        assert all(value.dtype == type.dtype for value in values), [value.type for value in values]
        return [self.splat(x, type.lanes) if isinstance(x, Val) else self.constant(x, type) for x in operands]

    def pure(self, opcode: str, type: Type, *operands: Val, detail: Hashable = None) -> Val:
        key = (opcode, type, operands, detail)
        floor = max(operand.block.depth for operand in operands)
        for scope in self._scopes[floor:]:
            if key in scope.known:
                return scope.known[key]
        scope = self._scopes[max(floor, self._scopes[-1].ceiling)]
        result = scope.known[key] = Val(self, type, scope.block)
        scope.block.ops.append(Op(opcode, operands, (result,), detail))
        return result

    def per_register(self, opcode: str, type: Type, *operands: Val, detail: Hashable = None) -> Val:
        """A pure op that takes one register at a time."""
        if type.lanes == self.target.lanes(type.dtype):
            return self.pure(opcode, type, *operands, detail=detail)
        half = type._replace(lanes=type.lanes // 2)
        low, high = (
            self.per_register(opcode, half, *parts, detail=detail)
            for parts in zip(*map(self.halves, operands), strict=True)
        )
        return self.shuffle(low, high, range(type.lanes))

    def halves(self, vector: Val) -> list[Val]:
        half = vector.lanes // 2
        return [self.shuffle(vector, vector, range(start, start + half)) for start in (0, half)]

    def binary(self, opcode: str, left: Operand, right: Operand) -> Val:
        a, b = self.unify(left, right)
        if a.dtype.kind in "iu":
            if a.constant is not None and opcode in ("add", "mul"):
                a, b = b, a
            if b.constant is not None and b.constant == _RIGHT_IDENTITY.get(opcode):
                return a
            if opcode == "mul" and b.constant == 0:
                return b
        if opcode == "and" and a.type == Type(dtypes.boolean) and (a.constant is not None or b.constant is not None):
            known, other = (a, b) if a.constant is not None else (b, a)
            return other if known.constant else known
        return self._on_indices(opcode, a, b, a.type)

    def compare(self, opcode: str, left: Operand, right: Operand) -> Val:
        a, b = self.unify(left, right)
        return self._on_indices(opcode, a, b, Type(dtypes.boolean, a.lanes))

    def _on_indices(self, opcode: str, a: Val, b: Val, type: Type) -> Val:
        if a.type == self.index_type and a.constant is not None and b.constant is not None and opcode in _ON_INDICES:
            return self.constant(_ON_INDICES[opcode](a.constant, b.constant), type)
        return self.pure(opcode, type, a, b)

    def select(self, condition: Val, chosen: Operand, otherwise: Operand) -> Val:
        a, b = self.unify(chosen, otherwise, lanes=condition.lanes)
        if isinstance(condition.constant, bool) or a is b:
            return a if condition.constant else b
        return self.pure("select", a.type, condition, a, b)

    def shuffle(self, first: Val, second: Val, picks: Sequence[int]) -> Val:
        """Lanes of the two vectors laid end to end."""
        return self.pure("shuffle", Type(first.dtype, len(picks)), first, second, detail=tuple(picks))

    def pick(self, lanes: Sequence[tuple[Val, int]]) -> Val:
        """A vector of the given lanes of other vectors of its own length."""
        result, count = lanes[0][0], len(lanes)
        picks = [lane if vector is result else 0 for vector, lane in lanes]
        for source in list(dict.fromkeys(vector for vector, _ in lanes))[1:]:
            picks = [
                count + lane if vector is source else kept for (vector, lane), kept in zip(lanes, picks, strict=True)
            ]
            result, picks = self.shuffle(result, source, picks), list(range(count))
        return result if picks == list(range(count)) else self.shuffle(result, result, picks)

    def extract(self, vector: Val, lane: int) -> Val:
        return vector if vector.lanes == 1 else self.pure("extract", Type(vector.dtype), vector, detail=lane)

    def reduce_lanes(self, vector: Val, combine: Callable[[Val, Val], Val]) -> Val:
        while vector.lanes > 2:
            vector = combine(*self.halves(vector))
        return vector if vector.lanes == 1 else combine(self.extract(vector, 0), self.extract(vector, 1))

    def first_lanes(self, count: Val, lanes: int) -> Val:
        """A mask of the lanes below `count`, which is not negative."""
        if not self.target.avx512:
            return self.iota(lanes, dtypes.i32) < count.at_most(lanes).to(dtypes.i32)
        bits = (count < lanes).select((self.constant(1) << (count & 63)) - 1, -1)
        return self.pure("bits_mask", Type(dtypes.boolean, lanes), bits)

    def offset(self, pointer: Val, elements: Operand) -> Val:
        distance = self.index(elements)
        return pointer if distance.constant == 0 else self.pure("offset", pointer.type, pointer, distance)

    def table(self, values: Sequence[float], dtype: DType) -> Val:
        """A pointer to constants."""
        return self.effect("table", Type(dtype, pointer=True), detail=tuple(values))

    # Memory and calls

    def effect(self, opcode: str, type: Type, *operands: Val | None, detail: Any = None) -> Val:
        result = Val(self, type, self._scopes[-1].block)
        self._append(Op(opcode, tuple(x for x in operands if x is not None), (result,), detail))
        return result

    def statement(self, opcode: str, *operands: Val | None, detail: Any = None) -> None:
        self._append(Op(opcode, tuple(x for x in operands if x is not None), (), detail))

    def _append(self, op: Op) -> None:
        self._scopes[-1].block.ops.append(op)

    def load(self, pointer: Val, lanes: int = 1, mask: Val | None = None) -> Val:
        return self.effect("load", Type(pointer.dtype, lanes), pointer, mask)

    def store(self, pointer: Val, value: Val, mask: Val | None = None, streaming: bool = False) -> None:
        """A streaming store bypasses the caches. It is aligned to its size, and a `fence` must follow."""
        assert pointer.dtype == value.dtype or value.type.pointer
        self.statement("store", pointer, value, mask, detail="streaming" if streaming else None)

    def load_word(self, words: Val, position: int, type: Type) -> Val:
        """A field of a record whose fields all take 8 bytes."""
        return self.effect("load", type, words.bitcast(dtypes.i64) + position)

    def argument_word(self, words: Val, position: int, type: Type) -> Val:
        """As `load_word`, but at the top of the function, so that all of it may use the value."""
        body = self.function.body
        address, result = Val(self, words.type, body), Val(self, type, body)
        body.ops[:0] = Op("offset", (words, self.constant(position)), (address,)), Op("load", (address,), (result,))
        return result

    def gather(self, pointer: Val, offsets: Val, mask: Val | None = None) -> Val:
        return self.effect("gather", Type(pointer.dtype, offsets.lanes), pointer, offsets, mask)

    def scatter(self, pointer: Val, offsets: Val, value: Val, mask: Val | None = None) -> None:
        self.statement("scatter", pointer, offsets, value, mask)

    def local(self, dtype: DType, count: int, space: str = "local") -> Val:
        """Room for the whole function: on the stack, or "shared" by the threads of a GPU's block."""
        result = Val(self, Type(dtype, pointer=True), self.function.body)
        self.function.body.ops.insert(0, Op(space, (), (result,), count))
        return result

    def prefetch(self, pointer: Val, level: int = 1) -> None:
        self.statement("prefetch", pointer, detail=level)

    def call(self, function: Function, *arguments: Operand) -> None:
        self.statement("call", *map(self.index, arguments), detail=function.name)

    def address(self, function: Function) -> Val:
        return self.effect("address", BYTES, detail=function.name)

    # Control

    @contextmanager
    def _block(self, types: Sequence[Type], is_loop: bool) -> Iterator[Block]:
        block = Block(len(self._scopes))
        block.params = tuple(Val(self, type, block) for type in types)
        self._scopes.append(_Scope(block, self._scopes[-1].ceiling if is_loop else block.depth, {}))
        yield block
        self._scopes.pop()

    def _close(self, opcode: str, operands: Sequence[Val], blocks: Sequence[Block], carry: Sequence[Cell]) -> None:
        for cell in carry:
            cell.value = Val(self, cell.value.type, self._scopes[-1].block)
        self._append(Op(opcode, tuple(operands), tuple(cell.value for cell in carry), None, tuple(blocks)))

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1, carry: Sequence[Cell] = ()) -> Iterator[Val]:
        """`for i in range(start, stop, step)`, with a positive step."""
        operands = [*map(self.index, (start, stop, step)), *(cell.value for cell in carry)]
        with self._block([self.index_type, *(cell.value.type for cell in carry)], is_loop=True) as body:
            for cell, param in zip(carry, body.params[1:], strict=True):
                cell.value = param
            yield body.params[0]
            body.yields = tuple(cell.value for cell in carry)
        self._close("for", operands, [body], carry)

    @contextmanager
    def loop_while(self, going: Cell, carry: Sequence[Cell] = ()) -> Iterator[None]:
        """Runs the body while the cell holds true."""
        cells = [going, *carry]
        operands = [cell.value for cell in cells]
        with self._block([value.type for value in operands], is_loop=True) as body:
            for cell, param in zip(cells, body.params, strict=True):
                cell.value = param
            yield
            body.yields = tuple(cell.value for cell in cells)
        self._close("while", operands, [body], cells)

    @contextmanager
    def when(self, condition: Val, carry: Sequence[Cell] = ()) -> Iterator[None]:
        skipped = Block(len(self._scopes), yields=tuple(cell.value for cell in carry))
        with self._block([], is_loop=False) as body:
            yield
            body.yields = tuple(cell.value for cell in carry)
        self._close("if", [condition], [body, skipped], carry)

    def branch(
        self, condition: Val, then: Callable[[], Sequence[Val] | None], otherwise: Callable[[], Sequence[Val] | None]
    ) -> list[Val]:
        """The values that one of two functions gives."""
        if isinstance(condition.constant, bool):
            return list((then if condition.constant else otherwise)() or ())
        blocks = []
        for arm in then, otherwise:
            with self._block([], is_loop=False) as block:
                block.yields = tuple(arm() or ())
            blocks.append(block)
        cells = [Cell(value) for value in blocks[0].yields]
        self._close("if", [condition], blocks, cells)
        return [cell.value for cell in cells]


def kernel_builder(module: Module, target: Target, params: Sequence[Type]) -> FunctionBuilder:
    """For a new function, named after the kernel that is being scheduled."""
    stem, note = module.lowering
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
    builder = FunctionBuilder(module, target, next(name for name in names if name not in module.functions), params)
    builder.function.note = note
    return builder
