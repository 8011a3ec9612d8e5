"""The register tile that matmul and attention share. It is compiled once for a program."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from zimt.kernel.abi import WORDS
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import BYTES, INDEX, Operand, Type, Val
from zimt.kernel.target import CACHE_LINE, Target
from zimt.schedules.cpu.staging import Matrix
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

TILE_ROWS = 6
_WIDE_HEIGHTS = (TILE_ROWS, 4, 2, 1)
_NARROW_HEIGHTS = (8, 4, 1)  # for a panel that is not full, one vector at a time
MAX_PREFETCH_STEP = 2 * CACHE_LINE


def panel_width(target: Target, dtype: DType) -> int:
    """The tile's accumulators take three quarters of the registers."""
    return target.registers // 8 * target.lanes(dtype)


class RunTable(NamedTuple):
    """A left matrix whose rows are made of contiguous runs. Run r of row i is at `addresses[r * run_step + i]`."""

    addresses: Val
    run_step: Val
    length: Val  # of a run, and at least 1
    skipped: Val  # elements at the start of the first run

    def from_element(self, row: Val, depth: Val) -> "RunTable":
        run = depth.unsigned_div(self.length)
        return self._replace(addresses=self.addresses + run * self.run_step + row, skipped=depth - run * self.length)


def multiply(
    left: Matrix | RunTable,
    right: Matrix,
    result: Matrix,
    sizes: tuple[Operand, Operand, Operand],
    accumulate: Val,
    prefetch: tuple[Val, Operand] | None = None,
    vectors: int = 0,
) -> None:
    """`result (+)= left @ right`, for sizes (rows, depth, columns) with at most one panel of columns.

    `right` and `result` are contiguous along their rows, and have room for whole vectors. `prefetch` is
    memory to fetch meanwhile, with the bytes to advance in it for each tile and step of the depth.
    If the columns are known to take a number of `vectors`, the tile is that wide.
    """
    b, dtype = result.start.builder, result.start.dtype
    pointer = Type(dtype, pointer=True)
    params = [pointer, INDEX, pointer, INDEX, INDEX, INDEX, INDEX, INDEX, BYTES, INDEX]
    params += [pointer, INDEX, INDEX] if isinstance(left, Matrix) else [WORDS, INDEX, INDEX, INDEX]
    name, build = ("multiply", _Multiply) if isinstance(left, Matrix) else ("multiply_runs", _MultiplyRuns)
    function = b.helper(f"{name}{vectors or ''}_{dtypes.NAMES[dtype]}", params, partial(build, vectors=vectors))
    ahead, step = prefetch or (result.start, 0)
    b.call(function, *right[:2], *result[:2], *sizes, accumulate.to(dtypes.i64), ahead.bitcast(dtypes.u8), step, *left)


class _Multiply:
    def __init__(self, b: FunctionBuilder, *params: Val, vectors: int) -> None:
        self.b = b
        self.right, self.result = Matrix(*params[:2]), Matrix(*params[2:4])
        self.rows, self.depth, columns, accumulate, self.ahead, self.ahead_step, *self.left = params[4:]
        self.accumulate = accumulate.ne(0)
        self.dtype = self.result.start.dtype
        self.lanes, width = b.target.lanes(self.dtype), panel_width(b.target, self.dtype)

        def narrow() -> None:
            with b.loop(0, columns, self.lanes) as column:
                self._cover_rows(_NARROW_HEIGHTS, 1, column)

        wide = partial(self._cover_rows, _WIDE_HEIGHTS, vectors or width // self.lanes, b.constant(0))
        if vectors:
            wide()
        else:
            b.branch(columns > width - self.lanes, wide, narrow)

    def _cover_rows(self, heights: tuple[int, ...], vectors: int, column: Val) -> None:
        done, ahead = Cell(self.b.constant(0)), Cell(self.ahead)
        for height in heights:
            stop = self.rows - (height - 1)
            if height == TILE_ROWS:  # two tiles of 4 rows beat one of 6 and one of 2
                stop -= (self.rows % height).eq(2).select(height, 0)
            with self.b.loop(done.value, stop, height, [done, ahead]) as row:
                self._tile(row, height, column, vectors, ahead)
                done.value = row + height

    @contextmanager
    def _depth_loop(self, rows: Sequence[Val], carry: Sequence[Cell]) -> Iterator[list[Val]]:
        """Gives the address of each row's element."""
        left, along = Matrix(*self.left), Cell(self.b.constant(0))
        with self.b.loop(0, self.depth, carry=[*carry, along]):
            yield [left.start + row * left.row_step + along.value for row in rows]
            along.value += left.column_step

    def _tile(self, row: Val, height: int, column: Val, vectors: int, ahead: Cell) -> None:
        b, lanes = self.b, self.lanes
        rows = [row + line for line in range(height)]
        sums = [[Cell(b.constant(0, Type(self.dtype, lanes))) for _ in range(vectors)] for _ in rows]
        cells = [cell for line in sums for cell in line]
        panel = Cell(self.right.start + column)
        with self._depth_loop(rows, [*cells, panel, ahead]) as addresses:
            factors = [b.load(panel.value + vector * lanes, lanes) for vector in range(vectors)]
            for address, totals in zip(addresses, sums, strict=True):
                element = b.load(address)
                for factor, total in zip(factors, totals, strict=True):
                    total.value = factor.fma(element, total.value)
            if vectors > 1 and height > 2:
                for offset in range(0, MAX_PREFETCH_STEP, CACHE_LINE):
                    b.prefetch(ahead.value + offset, level=2)
                ahead.value += self.ahead_step
            panel.value += self.right.row_step
        corner = self.result.start + column
        places = [corner + line * self.result.row_step + at * lanes for line in rows for at in range(vectors)]
        with b.when(self.accumulate, cells):
            for cell, place in zip(cells, places, strict=True):
                cell.value += b.load(place, lanes)
        for cell, place in zip(cells, places, strict=True):
            b.store(place, cell.value)


class _MultiplyRuns(_Multiply):
    @contextmanager
    def _depth_loop(self, rows: Sequence[Val], carry: Sequence[Cell]) -> Iterator[list[Val]]:
        b, left = self.b, RunTable(*self.left)
        entries = Cell(left.addresses + rows[0])
        with b.loop(-left.skipped, self.depth, left.length, [*carry, entries]) as start:
            lines = [b.load_word(entries.value, line, self.result.start.type) for line in range(len(rows))]
            with b.loop((-start).at_least(0), left.length.at_most(self.depth - start), carry=carry) as along:
                yield [line + along for line in lines]
            entries.value += left.run_step
