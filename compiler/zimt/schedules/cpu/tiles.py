"""The register tile that matmul and attention share. It is compiled once for a program."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from zimt.kernel import conversions
from zimt.kernel.abi import WORDS
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.dots import WORD, add_dot, group_size
from zimt.kernel.ir import BYTES, INDEX, Operand, Type, Val
from zimt.kernel.target import CACHE_LINE, Target
from zimt.schedules.cpu.staging import Matrix
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

TILE_ROWS = 6
_WIDE_HEIGHTS = (TILE_ROWS, 4, 2, 1)
_NARROW_HEIGHTS = (8, 4, 1)  # for a panel that is not full, one vector at a time
MAX_PREFETCH_STEP = 2 * CACHE_LINE
_STREAM_AHEAD = 4096  # bytes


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
    factors: tuple[DType, DType] | None = None,
) -> None:
    """`result (+)= left @ right`, for sizes (rows, depth, columns) with at most one panel of columns.

    `right` and `result` are contiguous along their rows, and have room for whole vectors. `prefetch` is
    memory to fetch meanwhile, with the bytes to advance in it for each tile and step of the depth.
    If the columns are known to take a number of `vectors`, the tile is that wide.
    `factors` are the dtypes of the two matrices, if either is narrower than the result. A narrow right matrix is
    widened as it is read. With a narrow left one, both come as words, which the depth and the steps then count.
    """
    b, dtype = result.start.builder, result.start.dtype
    factors = factors or (dtype, dtype)
    params = [right.start.type, INDEX, result.start.type, INDEX, INDEX, INDEX, INDEX, INDEX, BYTES, INDEX]
    params += [left.start.type, INDEX, INDEX] if isinstance(left, Matrix) else [WORDS, INDEX, INDEX, INDEX]
    name, build = ("multiply", _Multiply) if isinstance(left, Matrix) else ("multiply_runs", _MultiplyRuns)
    name += f"{vectors or ''}_{'_'.join(dtypes.NAMES[factor] for factor in dict.fromkeys(factors))}"
    function = b.helper(name, params, partial(build, vectors=vectors, factors=factors))
    ahead, step = prefetch or (result.start, 0)
    b.call(function, *right[:2], *result[:2], *sizes, accumulate.to(dtypes.i64), ahead.bitcast(dtypes.u8), step, *left)


class _Multiply:
    def __init__(self, b: FunctionBuilder, *params: Val, vectors: int, factors: tuple[DType, DType]) -> None:
        self.b, self.factors = b, factors
        self.takes_dots = group_size(factors[0]) > 1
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

    def _load_right(self, address: Val) -> Val:
        vector = self.b.load(address, self.lanes)
        return vector if self.takes_dots else conversions.cast(vector, self.factors[1], self.dtype)

    def _add_product(self, total: Val, left: Val, right: Val) -> Val:
        return add_dot(total, left, right, self.factors[0]) if self.takes_dots else right.fma(left, total)

    def _tile(self, row: Val, height: int, column: Val, vectors: int, ahead: Cell) -> None:
        b, lanes = self.b, self.lanes
        rows = [row + line for line in range(height)]
        sums = [[Cell(b.constant(0, Type(self.dtype, lanes))) for _ in range(vectors)] for _ in rows]
        cells = [cell for line in sums for cell in line]
        panel = Cell(self.right.start + column)
        with self._depth_loop(rows, [*cells, panel, ahead]) as addresses:
            factors = [self._load_right(panel.value + vector * lanes) for vector in range(vectors)]
            for address, totals in zip(addresses, sums, strict=True):
                element = b.load(address)
                for factor, total in zip(factors, totals, strict=True):
                    total.value = self._add_product(total.value, element, factor)
            if vectors > 1 and height > 2:
                for offset in range(0, MAX_PREFETCH_STEP, CACHE_LINE):
                    b.prefetch(ahead.value + offset, level=2)
                ahead.value += self.ahead_step
            elif vectors > 1:  # so few rows outrun memory
                for offset in range(0, vectors * lanes * panel.value.dtype.itemsize, CACHE_LINE):
                    b.prefetch(panel.value.bitcast(dtypes.u8) + (_STREAM_AHEAD + offset))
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
        pointer = Type(WORD if self.takes_dots else self.dtype, pointer=True)
        entries = Cell(left.addresses + rows[0])
        with b.loop(-left.skipped, self.depth, left.length, [*carry, entries]) as start:
            lines = [b.load_word(entries.value, line, pointer) for line in range(len(rows))]
            with b.loop((-start).at_least(0), left.length.at_most(self.depth - start), carry=carry) as along:
                yield [line + along for line in lines]
            entries.value += left.run_step
