"""A block's product of two tiles, whose elements are any expressions. Convolutions, integer products and attention
in full precision share it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis, Expr, Form, walk
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.gpu.threads import BLOCK, Threads
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import DType

SIDE = 64
STEP = SIDE + 1  # between the rows of a tile in shared memory, which puts them in different banks
_GRID = 16  # threads each way; each has the sums of every sixteenth row and column
_EACH = SIDE // _GRID

# An operand's element for a position along the tile's side and one along the depth.
Element = Callable[[Val, Val], Val]


def reader(scope: Scope, operand: Expr, side: Axis, start: Val, depth: Axis, deep_start: Val | int = 0) -> Element:
    """Zeros past the ends."""

    def element(along: Val, deep: Val) -> Val:
        indices = {side: start + along, depth: deep + deep_start}
        value = Cell(scope.b.constant(0, Type(operand.dtype)))
        with scope.b.when(
            (indices[side] < scope.dim(side.extent)) & (indices[depth] < scope.dim(depth.extent)), [value]
        ):
            value.value = scope.at(indices).value(operand)
        return value.value

    return element


def runs_along(operand: Expr, axis: Axis) -> bool:
    return any(expr.form is Form.LOAD and slope(expr.dims[0], axis) == 1 for expr in walk([operand]))


class TileProduct:
    def __init__(self, threads: Threads, dtype: DType) -> None:
        b, self.threads, self.dtype = threads.b, threads, dtype
        self.deep = 64 // max(dtype.itemsize, 4)  # what is staged at a time
        self.staged = [b.local(dtype, self.deep * STEP, "shared") for _ in range(2)]
        self.tile = b.local(dtype, SIDE * STEP, "shared")  # for sums, on their way to whoever needs them next
        y, x = threads.thread >> 4, threads.thread & (_GRID - 1)
        self.rows, self.columns = ([first + _GRID * n for n in range(_EACH)] for first in (y, x))

    def zeros(self) -> list[Cell]:
        return [Cell(self.threads.b.constant(0, Type(self.dtype))) for _ in range(_EACH * _EACH)]

    def accumulate(self, sums: list[Cell], depth: Val, left: tuple[Element, bool], right: tuple[Element, bool]) -> None:
        """Each operand comes with whether it is contiguous along the side, and so should be read that way."""
        threads, b = self.threads, self.threads.b
        with b.loop(0, depth, self.deep, sums) as first:
            for (element, along_side), staged in zip((left, right), self.staged, strict=True):
                with b.loop(threads.thread, SIDE * self.deep, BLOCK) as at:
                    fast = SIDE if along_side else self.deep
                    slow_index, fast_index = at >> (fast.bit_length() - 1), at & (fast - 1)
                    along, deep = (fast_index, slow_index) if along_side else (slow_index, fast_index)
                    b.store(staged + (deep * STEP + along), element(along, first + deep))
            threads.barrier()
            with b.loop(0, self.deep, carry=sums) as deep:
                lefts, rights = (
                    [b.load(staged + (deep * STEP + at)) for at in positions]
                    for staged, positions in zip(self.staged, (self.rows, self.columns), strict=True)
                )
                for cell, (x, y) in zip(sums, itertools.product(lefts, rights), strict=True):
                    cell.value = x.fma(y, cell.value) if self.dtype.kind == "f" else x * y + cell.value
            threads.barrier()

    def spill(self, sums: list[Cell]) -> None:
        """Into `tile`, which nobody may be reading."""
        for cell, (row, column) in zip(sums, itertools.product(self.rows, self.columns), strict=True):
            self.threads.b.store(self.tile + (row * STEP + column), cell.value)
        self.threads.barrier()


@contextmanager
def each_result(
    threads: Threads, scope: Scope, kernel: Kernel, corner: tuple[Val, Val], width: int
) -> Iterator[tuple[Scope, Val, Val]]:
    """The points of the last two axes in a tile of `SIDE` rows, each with its row and column in the tile."""
    b, (*_, row, column) = threads.b, kernel.axes
    with b.loop(threads.thread, SIDE * width, b.function.threads) as at:
        down, across = at >> (width.bit_length() - 1), at & (width - 1)
        indices = {row: corner[0] + down, column: corner[1] + across}
        with b.when((indices[row] < scope.dim(row.extent)) & (indices[column] < scope.dim(column.extent))):
            yield scope.at(indices), down, across
