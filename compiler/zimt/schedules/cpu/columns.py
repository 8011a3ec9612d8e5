"""Reductions across the contiguous axis. Memory is read a band of rows at a time, into a row of totals.

A task takes a strip of columns. The strip is wide, so that it streams well, unless the tensor is past the
caches and is swept several times: then it is narrow, and the first sweep keeps a packed copy for the others.
"""

from functools import partial

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.conversions import register_dtype
from zimt.kernel.expr import Expr
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, digits, size_of, span, unflattened
from zimt.schedules.cpu.staging import Matrix, in_place, staged_value
from zimt.schedules.cpu.tasks import (
    CHUNK_ELEMENTS,
    COLUMN_MULTIPLE,
    MAX_CHUNKS,
    Scratch,
    Task,
    cost_of,
    grain_for,
    lanes_for,
    launch,
    points,
    shared_memory,
    varying,
    vector_loop,
    widened,
)
from zimt.schedules.cpu.traffic import (
    finish_streaming,
    is_past_the_caches,
    may_stream,
    prefetch,
    prefetch_lines,
    store_all,
    streams,
)
from zimt.schedules.sweeps import (
    ALL_PHASES,
    Sweep,
    accumulate,
    chunk_range,
    combine,
    is_due,
    phases,
    plan_sweeps,
    start_value,
    total_dtype,
)
from zimt.shapes import dtypes

_STRIP = 2048  # columns whose totals stay in the first-level cache
_BAND = 8  # rows read side by side; a strip of one vector takes _NARROW_BAND, since those are one stream
_NARROW_BAND = 128
_MANY_STRIPS = 16
_AHEAD_BYTES = 512
_KEPT_BYTES = 4 << 20


def schedule_columns(kernel: Kernel, host: Scope) -> None:
    _Columns(kernel, host).emit()


class _Columns:
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        self.kernel, self.host = kernel, host
        *self.planes, self.axis = kernel.outer
        self.sweeps, self.final_stores = plan_sweeps(kernel)
        self.reductions = [reduction for sweep in self.sweeps for reduction in sweep.reductions]
        self.work = [expr for sweep in self.sweeps for expr in varying(sweep.roots, self.axis)]
        self.lanes = lanes_for(host.b.target, [*self.work, *self.reductions, *kernel.accesses], self.axis)
        first, *later = (streams(sweep.roots, kernel.axes) for sweep in self.sweeps)
        self.reread = [load for load in first if len(kernel.inner) == 1 and any(load in loads for loads in later)]

    def _strip_width(self, depth: Val, width: Val, large: Val | None) -> tuple[Val, Val]:
        """And whether it is narrow enough to be kept."""
        b, wide = self.host.b, width.at_most(_STRIP).at_least(1).round_up(self.lanes)
        if large is None or not self.reread:
            return wide, b.constant(False, wide.type._replace(dtype=dtypes.boolean))
        column_bytes = depth.at_least(1) * sum(load.dtype.itemsize for load in self.reread)
        narrow = b.index(_KEPT_BYTES).unsigned_div(column_bytes).at_most(_STRIP) & -COLUMN_MULTIPLE
        keeps = large & (narrow > 0) & (width >= 4 * narrow)
        return keeps.select(narrow, wide), keeps

    def emit(self) -> None:
        host, b = self.host, self.host.b
        planes, depth, width = (host.dim(size_of(axes)) for axes in (self.planes, self.kernel.inner, [self.axis]))
        large = is_past_the_caches(self.kernel, host)
        strip, keeps = self._strip_width(depth, width, large)
        strips = width.parts(strip)
        # Every chunk reads all the partial totals, so more chunks than about the root of the depth do not pay.
        affordable = (depth.to(dtypes.f32) / 32).unary("sqrt").to(dtypes.i64).at_most(MAX_CHUNKS)
        wanted = (depth * strip).unsigned_div(CHUNK_ELEMENTS).at_most(affordable).at_least(1)
        chunks = (keeps | (planes * strips >= _MANY_STRIPS)).select(1, wanted)
        scratch = Scratch(b)
        running = {reduction: scratch.reserve(total_dtype(reduction), strip) for reduction in self.reductions}
        running_bytes = scratch.size
        settled = {reduction: scratch.reserve(reduction.dtype, strip) for reduction in self.reductions}
        kept = {load: scratch.reserve(load.dtype, keeps.select(depth, 1) * strip) for load in self.reread}
        cost = cost_of(self.work, self.axis) + len(self.reductions)
        grain = b.index(grain_for(cost)).parts((depth.parts(chunks) + 1) * strip)
        with (
            shared_memory(host, chunks > 1, planes * strips * chunks * running_bytes) as shared,
            phases(host, chunks, len(self.sweeps) + bool(self.final_stores)) as phase,
            launch(host, Grid(planes * strips, chunks, 1, grain, scratch.size)) as task,
            task.scope.b.loop(*task.rows) as number,
            task.scope.b.loop(*task.columns) as chunk,
        ):
            self.chunks, self.chunk_bytes, self.strip, self.keeps = map(task.get, (chunks, running_bytes, strip, keeps))
            self.large = task.maybe(large)
            scope = self._at_strip(task, number, task.get(strips))
            memory = (self.chunks > 1).select(task.get(shared) + number * self.chunks * self.chunk_bytes, task.scratch)
            self.running = {reduction: memory + task.get(offset) for reduction, offset in running.items()}
            self.settled = {reduction: task.memory(offset, reduction.dtype) for reduction, offset in settled.items()}
            self.kept = {load: task.memory(offset, load.dtype) + -self.columns.start for load, offset in kept.items()}
            self._strip(scope, task.get(phase), chunk, chunk_range(task.get(depth), self.chunks, chunk, _BAND))
            finish_streaming(scope, self.large)

    def _at_strip(self, task: Task, number: Val, strips: Val) -> Scope:
        plane, strip = digits(number, [strips])
        self.columns = span(task.scope, self.axis.extent).part(strip * self.strip, self.strip)
        return unflattened(task.scope, self.planes, plane)

    def _strip(self, scope: Scope, phase: Val, chunk: Val, rows: Range) -> None:
        b = scope.b
        scope.hoist(self.kernel.exprs)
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
                vector_loop(scope, self.axis, self.columns, self.lanes, partial(self._finish, done))

    def _finish(self, done: list[Expr], at: Scope) -> None:
        store_all(self._knowing(at, done), self.final_stores)

    def _running(self, reduction: Expr, chunk: Val, column: Val) -> Val:
        row = (self.running[reduction] + chunk * self.chunk_bytes).bitcast(total_dtype(reduction))
        return row + -self.columns.start + column

    def _knowing(self, at: Scope, done: list[Expr]) -> Scope:
        for reduction in done:
            if self.axis in reduction.leaves:
                place = self.settled[reduction] + -self.columns.start + at.bound[self.axis]
                at.known[reduction] = staged_value(at, place, reduction.dtype)
            else:
                at.known[reduction] = at.b.load(self.settled[reduction]).to(reduction.dtype)
        return at

    def _read(self, point: Scope, sweep: Sweep) -> None:
        """Fetches ahead, and makes or uses the kept copy. Without one, its rows all fall on the same room."""
        b, row, column = point.b, point.bound[self.kernel.inner[-1]], point.bound[self.axis]
        for load in streams(sweep.roots, self.kernel.axes):
            if load not in self.kept:
                prefetch(point, load, _AHEAD_BYTES)
                continue
            zero, copy = b.constant(0), Matrix(self.kept[load], self.keeps.select(self.strip, 0))
            source = in_place(point, load, self.kernel.inner[0], self.axis, zero, zero)
            if sweep is self.sweeps[0]:
                next_band = b.index(source.row_step) * (_BAND * load.dtype.itemsize)
                prefetch(point, load, self.keeps.select(next_band, _AHEAD_BYTES))
                b.store(copy.start + column + row * copy.row_step, point.stored_form(load))
                continue
            start, step = (self.keeps.select(*pair) for pair in zip(copy[:2], source[:2], strict=True))
            place = start + column + row * step
            prefetch_lines(point, place, self.keeps.select(self.strip * (_BAND * load.dtype.itemsize), _AHEAD_BYTES))
            point.known[load] = b.load(place, point.lanes, point.mask).to(register_dtype(load.dtype))

    def _sweep(self, scope: Scope, sweep: Sweep, done: list[Expr], chunk: Val, rows: Range) -> None:
        b = scope.b
        if sweep.reductions:
            with b.loop(*self.columns, self.lanes) as column:
                for reduction in sweep.reductions:
                    nothing = start_value(b, reduction, total_dtype(reduction), self.lanes)
                    b.store(self._running(reduction, chunk, column), nothing)
        height = (self.columns.length <= self.lanes).select(_NARROW_BAND, _BAND)
        cost = cost_of(varying(sweep.roots, self.axis), self.axis)

        def band(at: Scope) -> None:
            self._knowing(at, done).hoist(sweep.roots)
            cells = {r: Cell(start_value(b, r, r.dtype, at.lanes)) for r in sweep.reductions}
            with points(at, self.kernel.inner, rows.part(top, height), list(cells.values())) as point:
                self._read(point, sweep)
                for reduction, cell in cells.items():
                    cell.value = accumulate(point, reduction, cell.value)
                streaming = may_stream(point, self.kernel, sweep.stores, self.columns.start, self.large)
                store_all(point, sweep.stores, streaming)
            for reduction, cell in cells.items():
                total = self._running(reduction, chunk, at.bound[self.axis])
                b.store(total, combine(reduction, b.load(total, at.lanes), cell.value))

        with b.loop(*rows, height) as top:
            vector_loop(
                scope, self.axis, self.columns, self.lanes, band, wide=widened(b.target, self.lanes, self.axis, cost)
            )

    def _settle(self, scope: Scope, reductions: list[Expr]) -> None:
        """Joins the chunks' totals."""
        b = scope.b
        with b.loop(*self.columns, self.lanes) as column:
            cells = {r: Cell(start_value(b, r, total_dtype(r), self.lanes)) for r in reductions}
            with b.loop(0, self.chunks, carry=list(cells.values())) as chunk:
                for reduction, cell in cells.items():
                    partial_total = b.load(self._running(reduction, chunk, column), self.lanes)
                    cell.value = combine(reduction, cell.value, partial_total)
            for reduction, cell in cells.items():
                row = self.settled[reduction]
                b.store(row + -self.columns.start + column, cell.value.to(row.dtype))
