"""Lets the register tile read the windows of an image in place, through a table with the address of each run.

The index arithmetic and the guards are paid once for each row and run, and the table serves every column.
"""

from functools import reduce

from zimt.kernel.dots import group_size
from zimt.kernel.expr import Axis
from zimt.kernel.ir import Val
from zimt.kernel.runs import Runs
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, span
from zimt.schedules.cpu.staging import PADDING
from zimt.schedules.cpu.tasks import Scratch, Task
from zimt.schedules.cpu.tiles import RunTable
from zimt.shapes import dtypes


class Patches:
    """Room for the table of a block of rows, and for one run of padding."""

    def __init__(self, runs: Runs, row: Axis, host: Scope, scratch: Scratch, height: Val) -> None:
        self.runs, self.row = runs, row
        self.table_offset = scratch.reserve(dtypes.i64, host.dim(runs.number.extent) * height)
        padding = host.dim(runs.position.extent).round_up(PADDING) if runs.fill else 0
        self.padding_offset = scratch.reserve(runs.load.dtype, padding)

    def locate(self, task: Task, scope: Scope, down: Range) -> RunTable:
        b, runs = scope.b, self.runs
        table, length = task.memory(self.table_offset, dtypes.i64), scope.dim(runs.position.extent)
        padding = task.memory(self.padding_offset, runs.load.dtype)
        if runs.fill:
            with b.loop(0, length, PADDING) as position:
                b.store(padding + position, b.splat(scope.value(runs.fill), PADDING))
        with b.loop(*down) as row, b.loop(*span(scope, runs.number.extent)) as number:
            at = scope.at({self.row: row, runs.number: number, runs.position: b.constant(0)})
            start = at.address(runs.load)
            if runs.conditions:
                start = (reduce(Val.__or__, map(at.dim, runs.conditions)) < 0).select(padding, start)
            b.store(table + (row - down.start) + number * down.length, start)
        steps = length.unsigned_div(group_size(runs.load.dtype))
        return RunTable(table, down.length, steps.at_least(1), b.constant(0))
