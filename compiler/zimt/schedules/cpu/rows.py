"""Reductions along the contiguous axis: several sweeps over one row while it is in cache."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.expr import Axis, Expr, Form
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.cpu.staging import staged_value
from zimt.schedules.cpu.sweeps import (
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
    COLUMN_MULTIPLE,
    Range,
    Scratch,
    Task,
    cost_of,
    grain_for,
    lanes_for,
    launch,
    points,
    size_of,
    span,
    store_all,
    unflattened,
    varying,
    vector_loop,
)
from zimt.shapes import dtypes, surely

W=(4,2)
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
        self.work = work = [expr for sweep in self.sweeps for expr in varying(sweep.roots, self.axis)]
        self.lanes = lanes_for(
            host.b.target, [*work, *self.reductions, *(s.place for s in self.sweeps[-1].stores)], self.axis
        )
        self.cost = sum(self._sweep_cost(number) for number in range(len(self.sweeps)))

    def _read_back(self, number: int) -> list[Expr]:
        earlier = {expr for expr, first in self.cached.items() if first < number}
        return [expr for expr in varying(self.sweeps[number].roots, self.axis, earlier.__contains__) if expr in earlier]

    def _sweep_cost(self, number: int) -> int:
        sweep, read_back = self.sweeps[number], self._read_back(number)
        computed = [expr for expr in varying(sweep.roots, self.axis, read_back.__contains__) if expr not in read_back]
        return cost_of(computed, self.axis) + len(sweep.reductions) + 2 * (len(read_back) + len(sweep.stores))

    def emit(self) -> None:
        host, b = self.host, self.host.b
        rows, length = size_of(self.kernel.outer), size_of(self.kernel.inner)
        # For each row: its cached values, and then a word for each partial total.
        layout = Scratch(b)
        padded = host.dim(self.axis.extent).round_up(COLUMN_MULTIPLE)
        self.cache_offsets = {expr: layout.reserve(expr.dtype, padded) for expr in self.cached}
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
            caches = {
                expr: (memory + task.get(offset)).bitcast(memory_dtype(expr.dtype))
                for expr, offset in self.cache_offsets.items()
            }
            for number, sweep in enumerate(self.sweeps):
                scope.hoist(sweep.roots)
                due = Range(part.start, is_due(split.phase, number).select(part.stop, part.start)) if split else part
                for reduction, total in self._sweep(scope, number, due, caches).items():
                    if split:
                        self._exchange(reduction, total, number, split, memory)
                    scope.known[reduction] = total.value.to(reduction.dtype)
            if self.totals:
                last = is_due(split.phase, len(self.sweeps)) & split.chunk.eq(0) if split else None
                with nullcontext() if last is None else b.when(last):
                    store_all(scope, self.totals)

    def _exchange(self, reduction: Expr, total: Cell, number: int, split: _Split, memory: Val) -> None:
        """In its own phase a chunk leaves its total, and in later ones it takes in all of them."""
        b = memory.builder
        start = memory + split.partials + 8 * MAX_CHUNKS * self.reductions.index(reduction)
        partials = start.bitcast(total.value.dtype)
        with b.when(split.phase.eq(number)):
            b.store(partials + split.chunk, total.value)
        with b.loop(0, (split.phase > number).select(split.chunks, 0), carry=[total]) as chunk:
            total.value = combine(reduction, total.value, b.load(partials + chunk))

    def _sweep(self, scope: Scope, number: int, part: Range, caches: dict[Expr, Val]) -> dict[Expr, Cell]:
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
                vectors = self._vectors(line, number, within if start is None else within.part(start, block), caches)
                for reduction, vector in vectors.items():
                    joined = b.reduce_lanes(vector, partial(combine, reduction))
                    totals[reduction].value = combine(reduction, totals[reduction].value, joined)
        return totals

    def _vectors(self, scope: Scope, number: int, within: Range, caches: dict[Expr, Val]) -> dict[Expr, Val]:
        b, sweep, read_back = scope.b, self.sweeps[number], self._read_back(number)
        work = [*self.work, *self.reductions, *(store.place for store in self.sweeps[-1].stores)]
        lanes = lanes_for(b.target, work, self.axis, W[self._sweep_cost(number) > 12])
        cells = {reduction: Cell(start_value(b, reduction, reduction.dtype, lanes)) for reduction in sweep.reductions}

        def step(at: Scope) -> None:
            position = at.bound[self.axis]
            at.known.update({expr: staged_value(at, caches[expr] + position, expr.dtype) for expr in read_back})
            for reduction, cell in cells.items():
                grown = accumulate(at, reduction, cell.value)
                cell.value = grown if at.mask is None else at.mask.select(grown, cell.value)
            for expr in (expr for expr, first in self.cached.items() if first == number):
                b.store(caches[expr] + position, at.stored_form(expr))
            store_all(at, sweep.stores)

        vector_loop(scope, self.axis, within, lanes, step, list(cells.values()))
        return {reduction: cell.value for reduction, cell in cells.items()}
