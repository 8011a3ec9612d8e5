"""Copies a block of an operand into scratch memory, in the orientation that a kernel reads it."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from zimt.kernel.builder import FunctionBuilder
from zimt.kernel.expr import Axis, Expr, Form
from zimt.kernel.ir import INDEX, Operand, Val
from zimt.kernel.scope import Scope
from zimt.kernel.target import Target
from zimt.schedules.axes import Range, is_transposed
from zimt.schedules.cpu.tasks import lanes_for, varying, vector_loop
from zimt.schedules.cpu.traffic import prefetch, step_bytes, streams
from zimt.shapes import dtypes
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import DType

PADDING = 16  # a staged block may be written up to the next multiple of this, in both directions
_STRIP = 64
_ROWS_AHEAD = 32


class Matrix(NamedTuple):
    """Elements in memory, with the steps between rows and between columns."""

    start: Val
    row_step: Operand
    column_step: Operand = 1


def in_place(scope: Scope, operand: Expr, rows: Axis, columns: Axis, row: Val, column: Val) -> Matrix:
    """From a given element on. The operand must be `is_strided`."""
    steps = (scope.dim(slope(operand.dims[0], axis)) for axis in (rows, columns))  # type: ignore[arg-type]
    return Matrix(scope.at({rows: row, columns: column}).address(operand), *steps)


def stage(scope: Scope, operand: Expr, rows: Axis, columns: Axis, block: tuple[Range, Range], into: Matrix) -> None:
    """Row r and column c of the block go to `into[r, c]`. The block starts at multiples of PADDING."""
    b = scope.b
    down, across = block
    loads = [expr for expr in varying([operand], columns) if expr.form is Form.LOAD]
    if is_transposed(operand, rows, columns):
        transpose(
            b, in_place(scope, operand, columns, rows, across.start, down.start), into, across.length, down.length
        )
    elif loads and all(is_transposed(load, rows, columns) for load in loads):
        strip = Matrix(b.local(into.start.dtype, PADDING * _STRIP), _STRIP)
        with b.loop(*across, PADDING) as column, b.loop(*down, _STRIP) as row:
            part = across.part(column, PADDING), down.part(row, _STRIP)
            _copy_rows(scope, operand, columns, rows, part, strip)
            corner = into.start + (row - down.start) * into.row_step + (column - across.start)
            transpose(b, strip, into._replace(start=corner), part[0].length, part[1].length)
    else:
        _copy_rows(scope, operand, rows, columns, block, into)


def _copy_rows(
    scope: Scope, operand: Expr, rows: Axis, columns: Axis, block: tuple[Range, Range], into: Matrix
) -> None:
    read_through = streams([operand], [rows, columns])
    with scope.b.loop(*block[0]) as row:
        line = scope.at({rows: row})
        ahead = {load: line.dim(step_bytes(load, rows)) * _ROWS_AHEAD for load in read_through}
        copy_row(line, operand, columns, block[1], into.start + (row - block[0].start) * into.row_step, ahead)


def copy_row(scope: Scope, operand: Expr, axis: Axis, within: Range, into: Val, ahead: Mapping[Expr, Val]) -> None:
    """`ahead` gives the loads to prefetch for, and how many bytes further on."""
    lanes = min(PADDING, lanes_for(scope.b.target, [operand, *varying([operand], axis)], axis))

    def copy(at: Scope) -> None:
        for load, distance in ahead.items():
            prefetch(at, load, distance)
        scope.b.store(into + -within.start + at.bound[axis], at.stored_form(operand))

    scope.hoist([operand])
    vector_loop(scope, axis, within, lanes, copy, wide=lanes)


def staged_value(scope: Scope, pointer: Val, dtype: DType) -> Val:
    """A vector of what was staged. Lanes past the end hold anything."""
    raw = scope.b.load(pointer, scope.lanes)
    return raw.to(dtype) if dtype == dtypes.boolean else raw


def _square_size(target: Target, dtype: DType) -> int:
    return min(PADDING, target.lanes(dtype))


def transpose(
    b: FunctionBuilder, source: Matrix, into: Matrix, rows: Operand, columns: Operand, ahead: Operand = 1
) -> None:
    """`into[c, r] = source[r, c]`. Both are contiguous along their rows. `ahead` turns prefetching on."""
    pointer = source.start.type
    function = b.helper(f"transpose_{dtypes.NAMES[pointer.dtype]}", [pointer, INDEX, pointer, *[INDEX] * 4], _transpose)
    b.call(function, *source[:2], *into[:2], rows, columns, ahead)


def _transpose(b: FunctionBuilder, *params: Val) -> None:
    source, source_step, into, into_step, rows, columns, ahead = params
    size = _square_size(b.target, source.dtype)
    with b.loop(0, rows, size) as row, b.loop(0, columns, size) as column:
        corner, last = source + row * source_step + column, rows - row - 1

        def whole() -> list[Val]:
            starts = list(accumulate([source_step] * (size - 1), Val.__add__, initial=corner))
            with b.when(ahead.ne(0)):
                for start in starts:
                    b.prefetch(start + source_step * size, level=2)
            return [b.load(start, size) for start in starts]

        def ragged() -> list[Val]:
            """Past the last row, that row is read again."""
            mask = b.first_lanes(columns - column, size)
            return [b.load(corner + last.at_most(line) * source_step, size, mask) for line in range(size)]

        lines = b.branch((columns - column).at_most(last + 1) >= size, whole, ragged)
        distance = size // 2
        while distance:  # swap the blocks off the diagonal, from the largest to single elements
            low = [lane + (size - distance) * bool(lane & distance) for lane in range(size)]
            for upper in (line for line in range(size) if not line & distance):
                pair = lines[upper], lines[upper + distance]
                lines[upper] = b.shuffle(*pair, low)
                lines[upper + distance] = b.shuffle(*pair, [pick + distance for pick in low])
            distance //= 2
        destination = into + row + column * into_step
        for vector in lines:
            b.store(destination, vector)
            destination = destination + into_step
