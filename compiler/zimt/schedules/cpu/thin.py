"""Products with too few rows for a register tile. They read the right matrix once, where it lies."""

from collections.abc import Callable, Iterator

from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import INDEX, Operand, Type, Val
from zimt.schedules.cpu.staging import Matrix
from zimt.shapes import dtypes

_DOTTED_COLUMNS = 4
_SCALED_ROWS = 8

Method = Callable[[Matrix, Matrix, Matrix, Val, Val, Val], None]


def multiply_thin(method: Method, left: Matrix, right: Matrix, result: Matrix, *sizes: Operand) -> None:
    """`result = left @ right`, for sizes (rows, depth, columns). `result` has room for whole vectors."""

    def build(b: FunctionBuilder, *params: Val) -> None:
        method(Matrix(*params[:3]), Matrix(*params[3:6]), Matrix(*params[6:9]), *params[9:])

    b, name = result.start.builder, f"{method.__name__}_{dtypes.NAMES[result.start.dtype]}"
    b.call(b.helper(name, [result.start.type, INDEX, INDEX] * 3 + [INDEX] * 3, build), *left, *right, *result, *sizes)


def _whole_then_ragged(count: Val, lanes: int) -> Iterator[tuple[Val, Val, Val | None]]:
    """The bounds and the mask of two vector loops."""
    b, whole = count.builder, count & -lanes
    yield b.constant(0), whole, None
    yield whole, count, b.first_lanes(count - whole, lanes)


def dot_products(left: Matrix, right: Matrix, result: Matrix, rows: Val, depth: Val, columns: Val) -> None:
    """Where both matrices are contiguous along the depth."""
    b, dtype = rows.builder, result.start.dtype
    lanes = b.target.lanes(dtype)
    with b.loop(0, columns, _DOTTED_COLUMNS) as column, b.loop(0, rows) as row:
        lines = [right.start + (column + at).at_most(columns - 1) * right.column_step for at in range(_DOTTED_COLUMNS)]
        sums = [Cell(b.constant(0, Type(dtype, lanes))) for _ in lines]
        for start, stop, mask in _whole_then_ragged(depth, lanes):
            with b.loop(start, stop, lanes, sums) as along:
                factor = b.load(left.start + row * left.row_step + along, lanes, mask)
                for line, total in zip(lines, sums, strict=True):
                    total.value = factor.fma(b.load(line + along, lanes, mask), total.value)
        for at, total in enumerate(sums):
            b.store(result.start + row * result.row_step + column + at, b.reduce_lanes(total.value, Val.__add__))


def scaled_rows(left: Matrix, right: Matrix, result: Matrix, rows: Val, depth: Val, columns: Val) -> None:
    """Where the right matrix is contiguous along its rows, several of which stream in side by side."""
    b, dtype = rows.builder, result.start.dtype
    lanes, whole = b.target.lanes(dtype), depth & -_SCALED_ROWS
    with b.loop(0, rows) as row, b.loop(0, columns, lanes) as column:
        b.store(result.start + row * result.row_step + column, b.constant(0, Type(dtype, lanes)))
    for begin, end, count in (0, whole, _SCALED_ROWS), (whole, depth, 1):
        with b.loop(begin, end, count) as first, b.loop(0, rows) as row:
            factors = [
                b.load(left.start + row * left.row_step + (first + at) * left.column_step) for at in range(count)
            ]
            for start, stop, mask in _whole_then_ragged(columns, lanes):
                with b.loop(start, stop, lanes) as column:
                    total = b.constant(0, Type(dtype, lanes))
                    for at, factor in enumerate(factors):
                        total = b.load(right.start + (first + at) * right.row_step + column, lanes, mask).fma(
                            factor, total
                        )
                    place = result.start + row * result.row_step + column
                    b.store(place, b.load(place, lanes) + total)
