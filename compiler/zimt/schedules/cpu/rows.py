"""Reductions along the contiguous axis: several sweeps over one row while it is in cache."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.conversions import memory_dtype, register_dtype
from zimt.kernel.expr import Axis, Expr, Form
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, size_of, span, unflattened
from zimt.schedules.cpu.tasks import (
    CHUNK_ELEMENTS,
    COLUMN_MULTIPLE,
    MAX_CHUNKS,
    Scratch,
    Task,
    any_vectors,
    cost_of,
    grain_for,
    lanes_for,
    launch,
    points,
    shared_memory,
    varying,
    whole_vectors,
    widened,
)
from zimt.schedules.cpu.traffic import (
    AHEAD_BYTES,
    finish_streaming,
    is_past_the_caches,
    may_stream,
    prefetch,
    step_bytes,
    store_all,
    streams,
)
from zimt.schedules.sweeps import (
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
from zimt.shapes import dtypes, surely
from zimt.shapes.dim import slope

_PREFETCHED_ROW = 1 << 14  # elements
_FEW_ROWS = 8
_BLOCK_VECTORS = 256  # summed in their own precision
_WORTH_CACHING = 6
_ROW_OVERHEAD = 4  # in vectors


class _Split(NamedTuple):
    """A task's view of a kernel whose rows may be cut into chunks."""

    chunk: Val
    chunks: Val
    phase: Val
    memory: Val
    row_bytes: Val
    partials: Val


class _Row(NamedTuple):
    caches: dict[Expr, Val]
    streaming: Val | None
    rows_ahead: Val


def schedule_rows(kernel: Kernel, host: Scope) -> None:
    _Rows(kernel, host).emit()


def _cached_values(sweeps: list[Sweep], axis: Axis) -> dict[Expr, int]:
    """What a later sweep reads back instead of computing again, with the sweep that first has it."""
    first_seen: dict[Expr, int] = {}
    cached: dict[Expr, int] = {}

    def is_leaf(expr: Expr) -> bool:
        return expr.form is Form.GUARD or expr in first_seen

    for number, sweep in enumerate(sweeps):
        for expr in varying(sweep.roots, axis, is_leaf):
            if expr in first_seen and expr not in cached:
                below = varying([expr], axis, cached.__contains__)
                if cost_of((x for x in below if x not in cached), axis) >= _WORTH_CACHING:
                    cached[expr] = first_seen[expr]
        for expr in varying(sweep.roots, axis, is_leaf):
            first_seen.setdefault(expr, number)
    return cached


class _Rows:
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        self.kernel, self.host = kernel, host
        *self.lines, self.axis = kernel.inner
        self.sweeps, self.totals = plan_sweeps(kernel)
        self.reductions = [reduction for sweep in self.sweeps for reduction in sweep.reductions]
        self.cached = {} if self.lines else _cached_values(self.sweeps, self.axis)
        work = [expr for sweep in self.sweeps for expr in varying(sweep.roots, self.axis)]
        self.lanes = lanes_for(
            host.b.target, [*work, *self.reductions, *(s.place for s in self.sweeps[-1].stores)], self.axis
        )
        self.slots = self._share_slots()
        self.read_through = streams(kernel.exprs, kernel.axes)
        self.cost = sum(self._sweep_cost(number) for number in range(len(self.sweeps)))

    def _read_back(self, number: int) -> list[Expr]:
        earlier = {expr for expr, first in self.cached.items() if first < number}
        return [expr for expr in varying(self.sweeps[number].roots, self.axis, earlier.__contains__) if expr in earlier]

    def _share_slots(self) -> list[list[Expr]]:
        """A cached value takes over the room of one that is read for the last time as it is made."""
        last_read = {expr: number for number in range(len(self.sweeps)) for expr in self._read_back(number)}
        slots: list[list[Expr]] = []
        for expr, first in sorted(self.cached.items(), key=lambda item: item[1]):
            free = (slot for slot in slots if slot[-1].dtype == expr.dtype and last_read[slot[-1]] <= first)
            if slot := next(free, None):
                slot.append(expr)
            else:
                slots.append([expr])
        return slots

    def _sweep_cost(self, number: int) -> int:
        sweep, read_back = self.sweeps[number], self._read_back(number)
        computed = [expr for expr in varying(sweep.roots, self.axis, read_back.__contains__) if expr not in read_back]
        return cost_of(computed, self.axis) + len(sweep.reductions) + 2 * (len(read_back) + len(sweep.stores))

    def emit(self) -> None:
        host, b = self.host, self.host.b
        rows, length = size_of(self.kernel.outer), size_of(self.kernel.inner)
        # For each row: its cached values, and then a word for each partial total.
        layout = Scratch(b)
        self.slot_offsets = [layout.reserve(slot[0].dtype, host.dim(self.axis.extent)) for slot in self.slots]
        self.large = is_past_the_caches(self.kernel, host)
        grain = b.index(grain_for(self.cost)).parts(host.dim(length) + _ROW_OVERHEAD * self.lanes)
        cut = size_of(self.lines) if self.lines else self.axis.extent
        if surely(rows, ">=", _FEW_ROWS) or surely(length, "<", 2 * CHUNK_ELEMENTS):
            with launch(host, Grid(host.dim(rows), 1, 1, grain, layout.size)) as task:
                self._rows(task, span(task.scope, cut), None)
            return
        wanted = host.dim(length).unsigned_div(CHUNK_ELEMENTS).at_least(1).at_most(MAX_CHUNKS)
        chunks = (host.dim(rows) < _FEW_ROWS).select(wanted, 1)
        grid = Grid(host.dim(rows), chunks, 1, grain, (chunks > 1).select(0, layout.size))
        partials = layout.reserve(dtypes.i64, MAX_CHUNKS * len(self.reductions))
        with (
            shared_memory(host, chunks > 1, host.dim(rows) * layout.size) as shared,
            phases(host, chunks, len(self.sweeps) + bool(self.totals)) as phase,
            launch(host, grid) as task,
            task.scope.b.loop(*task.columns) as chunk,
        ):
            part = chunk_range(task.scope.dim(cut), task.get(chunks), chunk, 1 if self.lines else COLUMN_MULTIPLE)
            self._rows(task, part, _Split(chunk, *map(task.get, (chunks, phase, shared, layout.size, partials))))

    def _rows(self, task: Task, part: Range, split: _Split | None) -> None:
        b = task.scope.b
        task.scope.hoist(self.kernel.exprs)
        with b.loop(*task.rows) as row:
            scope = unflattened(task.scope, self.kernel.outer, row)
            memory = task.scratch
            if split:
                memory = (split.chunks > 1).select(split.memory + row * split.row_bytes, memory)
            state = self._row(task, scope, memory, split)
            for number, sweep in enumerate(self.sweeps):
                scope.is_needed = is_due(split.phase, number) if split else None
                scope.hoist(sweep.roots)
                due = Range(part.start, is_due(split.phase, number).select(part.stop, part.start)) if split else part
                for reduction, total in self._sweep(scope, number, due, state).items():
                    if split:
                        self._exchange(reduction, total, number, split, memory)
                    scope.known[reduction] = total.value.to(reduction.dtype)
            scope.is_needed = None
            if self.totals:
                last = is_due(split.phase, len(self.sweeps)) & split.chunk.eq(0) if split else None
                with nullcontext() if last is None else b.when(last):
                    store_all(scope, self.totals)
        finish_streaming(task.scope, task.maybe(self.large))

    def _row(self, task: Task, scope: Scope, memory: Val, split: _Split | None) -> _Row:
        caches: dict[Expr, Val] = {}
        streaming = task.maybe(self.large)
        for slot, offset in zip(self.slots, self.slot_offsets, strict=True):
            start = memory + task.get(offset)
            if split and slot is self.slots[-1] and (result := self._result_row(slot[0])):
                # A huge row's values wait in the result, so that no other memory has to pass through the caches.
                in_result = scope.at({self.axis: scope.b.constant(0)}).address(result).bitcast(dtypes.u8)
                start = (split.chunks > 1).select(in_result, start)
                streaming = None if streaming is None else streaming & split.chunks.eq(1)
            caches |= {expr: start.bitcast(memory_dtype(expr.dtype)) for expr in slot}
        return _Row(caches, streaming, (scope.dim(size_of(self.kernel.inner)) <= _PREFETCHED_ROW).to(dtypes.i64))

    def _result_row(self, like: Expr) -> Expr | None:
        loaded = {load.detail for load in self.kernel.loads}
        for store in self.sweeps[-1].stores:
            fits = store.place.dtype.itemsize == like.dtype.itemsize and slope(store.offset, self.axis) == 1
            if fits and store.buffer not in loaded:
                return store.place
        return None

    def _exchange(self, reduction: Expr, total: Cell, number: int, split: _Split, memory: Val) -> None:
        """In its own phase a chunk leaves its total, and in later ones it takes in all of them."""
        b = memory.builder
        start = memory + split.partials + 8 * MAX_CHUNKS * self.reductions.index(reduction)
        partials = start.bitcast(total.value.dtype)
        with b.when(split.phase.eq(number)):
            b.store(partials + split.chunk, total.value)
        with b.loop(0, (split.phase > number).select(split.chunks, 0), carry=[total]) as chunk:
            total.value = combine(reduction, total.value, b.load(partials + chunk))

    def _sweep(self, scope: Scope, number: int, part: Range, row: _Row) -> dict[Expr, Cell]:
        b, reductions = scope.b, self.sweeps[number].reductions
        totals = {reduction: Cell(start_value(b, reduction, total_dtype(reduction))) for reduction in reductions}
        carry = list(totals.values())
        with points(scope, self.lines, part, carry) as line:
            line.hoist(self.sweeps[number].roots)
            within = span(line, self.axis.extent) if self.lines else part
            block = _BLOCK_VECTORS * self.lanes
            blocked = any(reduction.detail == "add" for reduction in reductions) and not surely(
                self.axis.extent, "<=", block
            )
            with b.loop(*within, block, carry) if blocked else nullcontext() as start:
                vectors = self._vectors(line, number, within if start is None else within.part(start, block), row)
                for reduction, vector in vectors.items():
                    joined = b.reduce_lanes(vector.value, partial(combine, reduction))
                    totals[reduction].value = combine(reduction, totals[reduction].value, joined)
        return totals

    def _vectors(self, scope: Scope, number: int, within: Range, row: _Row) -> dict[Expr, Cell]:
        b, sweep, read_back = scope.b, self.sweeps[number], self._read_back(number)
        streaming = may_stream(scope, self.kernel, sweep.stores, within.start, row.streaming)

        def step(cells: dict[Expr, Cell], at: Scope) -> None:
            position = at.bound[self.axis]
            self._prefetch(at, number, row)
            for expr in read_back:
                at.known[expr] = b.load(row.caches[expr] + position, at.lanes, at.mask).to(register_dtype(expr.dtype))
            for reduction, cell in cells.items():
                grown = accumulate(at, reduction, cell.value)
                cell.value = grown if at.mask is None else at.mask.select(grown, cell.value)
            for expr in (expr for expr, first in self.cached.items() if first == number):
                b.store(row.caches[expr] + position, at.stored_form(expr), at.mask)
            store_all(at, sweep.stores, streaming)

        wide = widened(b.target, self.lanes, self.axis, self._sweep_cost(number), bool(sweep.reductions))
        cells = {reduction: Cell(start_value(b, reduction, reduction.dtype, wide)) for reduction in sweep.reductions}
        rest = whole_vectors(scope, self.axis, within, wide, partial(step, cells), list(cells.values()))
        for reduction, cell in cells.items():
            while cell.value.lanes > self.lanes:
                cell.value = combine(reduction, *b.halves(cell.value))
        if rest:
            any_vectors(scope, self.axis, rest, self.lanes, partial(step, cells), list(cells.values()))
        return cells

    def _prefetch(self, at: Scope, number: int, row: _Row) -> None:
        """Memory would be idle during the later sweeps, so the longest of them fetches the next row."""
        if len(self.sweeps) == 1:
            for load in self.read_through:
                prefetch(at, load, AHEAD_BYTES)
        elif self.kernel.outer and number == max(range(1, len(self.sweeps)), key=self._sweep_cost):
            for load in self.read_through:
                prefetch(at, load, at.dim(step_bytes(load, self.kernel.outer[-1])) * row.rows_ahead)
