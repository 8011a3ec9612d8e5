"""Reductions across the contiguous axis. Memory is read a few whole rows at a time, into a row of totals."""

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.cpu.staging import staged_value
from zimt.schedules.cpu.sweeps import (
    ALL_PHASES,
    CHUNK_ELEMENTS,
    MAX_CHUNKS,
    Sweep,
    accumulate,
    chunk_range,
    combine,
    is_due,
    phases,
    plan_sweeps,
    shared_memory,
    start_value,
    total_dtype,
)
from zimt.schedules.cpu.tasks import (
    Range,
    Scratch,
    cost_of,
    grain_for,
    lanes_for,
    launch,
    points,
    size_of,
    store_all,
    unflattened,
    varying,
    vector_loop,
)
from zimt.shapes import dtypes

_STRIP = 1024  # columns whose totals stay in the first-level cache
_BAND = 8  # rows read side by side; a strip of one vector takes _NARROW_BAND, since those are one stream
_NARROW_BAND = 128
_MANY_STRIPS = 16


def schedule_columns(kernel: Kernel, host: Scope) -> None:
    _Columns(kernel, host).emit()


class _Columns:
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        self.kernel, self.host = kernel, host
        *self.planes, self.axis = kernel.outer
        self.sweeps, self.final_stores = plan_sweeps(kernel)
        self.reductions = [reduction for sweep in self.sweeps for reduction in sweep.reductions]
        self.work = [expr for sweep in self.sweeps for expr in varying(sweep.roots, self.axis)]
        self.lanes = lanes_for(
            host.b.target, [*self.work, *self.reductions, *(s.place for s in kernel.stores)], self.axis
        )

    def emit(self) -> None:
        host, b = self.host, self.host.b
        planes, depth, width = (host.dim(size_of(axes)) for axes in (self.planes, self.kernel.inner, [self.axis]))
        strip = width.at_most(_STRIP).round_up(self.lanes)
        strips = width.parts(_STRIP)
        # Every chunk reads all the partial totals, so more chunks than about the root of the depth do not pay.
        affordable = (depth.to(dtypes.f32) * 0.125).unary("sqrt").to(dtypes.i64).at_most(MAX_CHUNKS)
        wanted = (depth * strip).unsigned_div(CHUNK_ELEMENTS).at_most(affordable).at_least(1)
        chunks = (planes * strips < _MANY_STRIPS).select(wanted, 1)
        running = Scratch(b)
        running_offsets = [running.reserve(total_dtype(reduction), strip) for reduction in self.reductions]
        running_bytes, scratch = running.size, running
        settled_offsets = [scratch.reserve(reduction.dtype, strip) for reduction in self.reductions]
        cell = (depth.parts(chunks) + 1) * strip.at_least(1)
        grain = b.index(grain_for(cost_of(self.work, self.axis) + len(self.reductions))).parts(cell)
        with (
            shared_memory(host, chunks > 1, planes * strips * chunks * running_bytes) as shared,
            phases(host, chunks, len(self.sweeps) + bool(self.final_stores)) as phase,
            launch(host, Grid(planes * strips, chunks, 1, grain, scratch.size)) as task,
            task.scope.b.loop(*task.rows) as number,
            task.scope.b.loop(*task.columns) as chunk,
        ):
            b, self.chunks, self.chunk_bytes = task.scope.b, task.get(chunks), task.get(running_bytes)
            strip_number = Axis.of("strip", (self.axis.extent + _STRIP - 1) // _STRIP, False)
            scope = unflattened(task.scope, [*self.planes, strip_number], number)
            self.columns = Range(b.constant(0), task.get(width)).part(scope.bound[strip_number] * _STRIP, _STRIP)
            memory = (self.chunks > 1).select(task.get(shared) + number * self.chunks * self.chunk_bytes, task.scratch)
            self.running = {r: memory + task.get(at) for r, at in zip(self.reductions, running_offsets, strict=True)}
            self.settled = {r: task.memory(at, r.dtype) for r, at in zip(self.reductions, settled_offsets, strict=True)}
            self._strip(scope, task.get(phase), chunk, chunk_range(task.get(depth), self.chunks, chunk, _BAND))

    def _strip(self, scope: Scope, phase: Val, chunk: Val, rows: Range) -> None:
        b = scope.b
        scope.hoist(expr for expr in self.kernel.exprs if expr not in self.reductions)
        done: list[Expr] = []
        for number, sweep in enumerate(self.sweeps):
            with b.when(is_due(phase, number)):
                self._sweep(scope, sweep, done, chunk, rows)
            if sweep.reductions:
                with b.when((phase > number) | phase.eq(ALL_PHASES)):
                    self._settle(scope, sweep.reductions)
            done += sweep.reductions
        if self.final_stores:
            with b.when(is_due(phase, len(self.sweeps)) & chunk.eq(0)):

                def finish(at: Scope) -> None:
                    store_all(self._knowing(at, done), self.final_stores)

                vector_loop(scope, self.axis, self.columns, self.lanes, finish)

    def _running(self, reduction: Expr, chunk: Val, column: Val) -> Val:
        row = (self.running[reduction] + chunk * self.chunk_bytes).bitcast(total_dtype(reduction))
        return row + -self.columns.start + column

    def _knowing(self, at: Scope, done: list[Expr]) -> Scope:
        for reduction in done:
            row = self.settled[reduction] + -self.columns.start
            if self.axis in reduction.leaves:
                at.known[reduction] = staged_value(at, row + at.bound[self.axis], reduction.dtype)
            else:
                at.known[reduction] = at.b.load(self.settled[reduction]).to(reduction.dtype)
        return at

    def _sweep(self, scope: Scope, sweep: Sweep, done: list[Expr], chunk: Val, rows: Range) -> None:
        b = scope.b
        if sweep.reductions:
            with b.loop(*self.columns, self.lanes) as column:
                for reduction in sweep.reductions:
                    nothing = start_value(b, reduction, total_dtype(reduction), self.lanes)
                    b.store(self._running(reduction, chunk, column), nothing)
        height = (self.columns.count <= self.lanes).select(_NARROW_BAND, _BAND)

        def band(at: Scope) -> None:
            self._knowing(at, done).hoist(sweep.roots)
            cells = {r: Cell(start_value(b, r, r.dtype, self.lanes)) for r in sweep.reductions}
            with points(at, self.kernel.inner, rows.part(top, height), list(cells.values())) as point:
                for reduction, cell in cells.items():
                    cell.value = accumulate(point, reduction, cell.value)
                store_all(point, sweep.stores)
            for reduction, cell in cells.items():
                total = self._running(reduction, chunk, at.bound[self.axis])
                b.store(total, combine(reduction, b.load(total, self.lanes), cell.value))

        with b.loop(*rows, height) as top:
            vector_loop(scope, self.axis, self.columns, self.lanes, band)

    def _settle(self, scope: Scope, reductions: list[Expr]) -> None:
        """Joins the chunks' totals."""
        b = scope.b
        with b.loop(*self.columns, self.lanes) as column:
            cells = {r: Cell(start_value(b, r, total_dtype(r), self.lanes)) for r in reductions}
            with b.loop(0, self.chunks, carry=list(cells.values())) as chunk:
                for reduction, cell in cells.items():
                    cell.value = combine(
                        reduction, cell.value, b.load(self._running(reduction, chunk, column), self.lanes)
                    )
            for reduction, cell in cells.items():
                row = self.settled[reduction]
                b.store(row + -self.columns.start + column, cell.value.to(row.dtype))
