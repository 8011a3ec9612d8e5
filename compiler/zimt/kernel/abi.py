"""The structs of templates/zimt_abi.h, as generated code uses them. Every field takes one word."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import BYTES, INDEX, Operand, Type, Val
from zimt.kernel.target import CACHE_LINE
from zimt.shapes import dtypes
from zimt_runtime.signature import Check

FIRST_CHECK = 64
WORDS = Type(dtypes.i64, pointer=True)

_SERVICES = ("launch", "allocate", "release", "place_output", "fail", "failed")
CALL_FIELDS = ("inputs", "weights", "threads", *_SERVICES, "program", "context", "outputs", "draw_seed", "lengths")
LENGTHS_FIELDS = ("before", "room", "after")
TENSOR_FIELDS = ("data", "sizes", "strides", "dtype", "rank", "device")


class Grid(NamedTuple):
    """A zimt_grid after its task."""

    rows: Operand
    columns: Operand
    column_multiple: int = 1
    grain: Operand = 1
    scratch_bytes: Operand = 0


def record(b: FunctionBuilder, fields: Sequence[Operand]) -> Val:
    words = b.local(dtypes.i64, max(len(fields), 1))
    for position, field in enumerate(fields):
        b.store(words + position, b.index(field))
    return words


class Call:
    """The zimt_call of the run in progress. `checks` collects the ways in which the program can fail."""

    fields: tuple[str, ...] = CALL_FIELDS
    alignment = CACHE_LINE  # of temporaries

    def __init__(self, pointer: Val, checks: dict[Check, int]) -> None:
        self.b, self.pointer, self.checks = pointer.builder, pointer, checks

    def within(self, pointer: Val) -> Self:
        """As another function sees it."""
        twin = copy.copy(self)
        twin.b, twin.pointer = pointer.builder, pointer
        return twin

    def _field(self, name: str, type: Type = WORDS) -> Val:
        return self.b.load_word(self.pointer, self.fields.index(name), type)

    def _ask(self, service: str, result: Type, *arguments: Operand) -> Val:
        return self.b.effect("call_pointer", result, self._field(service), self.pointer, *map(self.b.index, arguments))

    def _tell(self, service: str, *arguments: Operand) -> None:
        self.b.statement("call_pointer", self._field(service), self.pointer, *map(self.b.index, arguments))

    def input_field(self, position: int, name: str, type: Type = WORDS) -> Val:
        return self.b.load_word(self._field("inputs"), position * len(TENSOR_FIELDS) + TENSOR_FIELDS.index(name), type)

    def weight(self, position: int, type: Type) -> Val:
        return self.b.load_word(self._field("weights"), position, type)

    def threads(self) -> Val:
        return self._field("threads", INDEX)

    def draw_seed(self) -> Val:
        return self._ask("draw_seed", INDEX)

    def length(self, name: str) -> Val:
        """The address of a field of the call's zimt_lengths."""
        return self._field("lengths") + LENGTHS_FIELDS.index(name)

    def launch(self, task: Val, grid: Grid, arguments: Sequence[Val]) -> None:
        self._tell("launch", record(self.b, [task, *grid]), record(self.b, arguments))

    def allocate(self, size: Operand) -> Val:
        return self._ask("allocate", BYTES, size)

    def release(self, memory: Val) -> None:
        self._tell("release", memory)

    def place_output(self, position: int, sizes: Sequence[Val]) -> Val:
        return self._ask("place_output", BYTES, position, record(self.b, sizes))

    def fail(self, check: Check, first: Operand, second: Operand) -> None:
        self._tell("fail", self._status_of(check), first, second)

    def _status_of(self, check: Check) -> int:
        return FIRST_CHECK + self.checks.setdefault(check, len(self.checks))

    def healthy(self) -> Val:
        return self._ask("failed", INDEX).eq(0)

    def read(self, scalar: Val, is_there: bool) -> Val:
        """An integer in a buffer. After a failure it is 0, unless the buffer surely `is_there`."""
        if is_there:
            return self.b.load(scalar).to(dtypes.i64)
        value = Cell(self.b.constant(0))
        with self.b.when(self.healthy(), [value]):
            value.value = self.b.load(scalar).to(dtypes.i64)
        return value.value

    def settle(self) -> None:
        """Once this returns, a failure of any earlier kernel stops the later ones. On a CPU that is always so."""
