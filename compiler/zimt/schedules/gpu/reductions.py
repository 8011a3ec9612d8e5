"""Reductions. A team of threads shares a row, or a few columns, and joins its totals by shuffles.

A row that fits its team's registers is read once. Anything else is swept in a loop, and where that gives too few
teams, in chunks: each sweep is then a launch that leaves partial totals, which later launches join in a fixed order.
"""

import itertools
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

from zimt.kernel.builder import Cell
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.expr import Expr
from zimt.kernel.fused import Kernel, Store
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import digits, size_of, unflattened
from zimt.schedules.gpu.host import services
from zimt.schedules.gpu.maps import store_point, vectors_for
from zimt.schedules.gpu.strips import Strip
from zimt.schedules.gpu.threads import BLOCK, FULL_GPU, WARP, Group, by_index_width, launch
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

_LARGEST_TEAM = 1024
_HELD = 8  # elements of a row that one thread keeps in registers
_LEAST_ITEMS = 4  # that a thread takes, before more threads or chunks are worth their totals
_LEAST_CHUNKED_ITEMS = 16
_WIDE_ENOUGH = 16  # threads along the columns, which read whole lines


def schedule_reduce(kernel: Kernel, host: Scope) -> None:
    def emit(index_bytes: int) -> None:
        swept = (_Rows if kernel.axes[-1].inner else _Columns)(kernel, host, index_bytes)
        length = kernel.axes[-1].extent
        gains = len(swept.sweeps) > 1 and kernel.inner == [kernel.axes[-1]] and index_bytes == 4
        if not gains or surely(length, ">", _LARGEST_TEAM * _HELD):
            swept.emit()
        else:
            fits = host.dim(length - 1).bitcast(dtypes.u64) < _LARGEST_TEAM * _HELD
            if surely(length, ">=", 1) and surely(length, "<=", _LARGEST_TEAM * _HELD):
                fits = host.b.constant(True, fits.type)
            host.b.branch(fits, partial(_rows_in_registers, swept), swept.emit)

    by_index_width(kernel, host, emit)


def _total_of(strips: list[Strip], reduction: Expr, points: slice = slice(None)) -> Val:
    total = start_value(strips[0].start.b, reduction, reduction.dtype)
    for strip in strips:
        for point, is_valid in zip(strip.points[points], strip.valid[points], strict=True):
            total = is_valid.select(accumulate(point, reduction, total), total)
    return total


def _store_totals(scope: Scope, kernel: Kernel, stores: list[Store], is_mine: Val) -> None:
    if stores:
        with scope.b.when(is_mine):
            store_point(scope.at({}), replace(kernel, stores=tuple(stores)))


def _rows_in_registers(plan: "_Swept") -> None:
    kernel, host, vectors = plan.kernel, plan.host, plan.vectors
    count, rows = max(_HELD // vectors.points, 1), host.dim(size_of(kernel.outer))
    team = Group.covering(vectors.count.parts(count), _LARGEST_TEAM)
    size = team.size.at_least(BLOCK // 2)
    most = _LARGEST_TEAM if size.constant is None else size.constant
    with launch(host, (rows * team.size).parts(size), 4, size, most) as threads:
        b, group, last = threads.b, team.within(threads), threads.get(rows) - 1
        row, member = group.split(threads.block * threads.get(size) + threads.thread)
        scope = unflattened(threads.scope, kernel.outer, row.at_most(last))
        scope.is_needed = row <= last
        strips = [vectors.strip(threads, scope, b.constant(n), member, group.size, row <= last) for n in range(count)]
        for sweep in plan.sweeps:
            scope.hoist(sweep.roots)
            for strip in strips:
                strip.learn(scope.known)
                strip.load(sweep.roots)
            for reduction in sweep.reductions:
                mine = _total_of(strips, reduction).to(memory_dtype(reduction.dtype))
                total = threads.total(mine, partial(combine, reduction), b.constant(1), group.size)
                scope.known[reduction] = total.to(reduction.dtype)
            for strip in strips:
                strip.store(sweep.stores)
        _store_totals(scope, kernel, plan.final_stores, (row <= last) & member.eq(0))


class _Swept(ABC):
    """A unit's threads stand `across` along the last axis, and `down` along the items that a sweep steps through."""

    across: Group
    down: Group
    units: Val
    items: Val
    sharers: Val  # the threads that join their totals
    slots: int  # the totals that a thread has of each reduction

    def __init__(self, kernel: Kernel, host: Scope, index_bytes: int) -> None:
        self.kernel, self.host, self.index_bytes = kernel, host, index_bytes
        self.sweeps, self.final_stores = plan_sweeps(kernel)
        self.reductions = [reduction for sweep in self.sweeps for reduction in sweep.reductions]
        self.vectors = vectors_for(kernel, host, kernel.axes[-1], index_bytes)

    @abstractmethod
    def lay_out(self) -> None:
        """On the host: sets the fields above."""

    @abstractmethod
    def enter(self, unit: Val, is_valid: Val) -> list[tuple[Scope, Val]]:
        """For each slot: where its totals are known, and whether it exists."""

    @abstractmethod
    def strip(self, item: Val) -> Strip: ...

    def emit(self) -> None:
        self.lay_out()
        host, team = self.host, self.across.size * self.down.size
        affordable = self.items.unsigned_div(self.down.size * _LEAST_CHUNKED_ITEMS).at_most(self.sharers * 4 + 60)
        chunks = host.b.index(FULL_GPU).unsigned_div((self.units * team).at_least(1)).at_most(affordable).at_least(1)
        totals = self.units * chunks * team.unsigned_div(self.sharers) * self.slots  # of each reduction
        memory = services(host).scratch((chunks > 1).select(totals * (8 * len(self.reductions)), 0))
        with phases(host, chunks, len(self.sweeps) + bool(self.final_stores)) as phase:
            active = phase.eq(len(self.sweeps)).select(1, chunks)
            with launch(host, (self.units * active * team).parts(BLOCK), self.index_bytes) as self.threads:
                self.phase, self.chunks, self.memory, self.totals = map(
                    self.threads.get, (phase, chunks, memory, totals)
                )
                self._unit(self.threads.get(active))

    def _unit(self, active: Val) -> None:
        threads, b = self.threads, self.threads.b
        across, down, last = self.across.within(threads), self.down.within(threads), threads.get(self.units) - 1
        number, member = Group(across.bits + down.bits).split(threads.block * BLOCK + threads.thread)
        self.y, self.x = across.split(member)
        unit, chunk = digits(number, [active])
        self.group, span, sharers = across.size, across.size * down.size, threads.get(self.sharers)
        stride = span.unsigned_div(sharers)
        sharer, owner = digits(member, [stride])
        homes = self.enter(unit.at_most(last), unit <= last)
        part = chunk_range(threads.get(self.items), self.chunks, chunk, 1)
        for number_of_sweep, sweep in enumerate(self.sweeps):
            for scope, exists in homes:
                scope.is_needed = exists & is_due(self.phase, number_of_sweep)
                scope.hoist(sweep.roots)
            due = is_due(self.phase, number_of_sweep).select(part.stop, part.start)
            for (reduction, slot), cell in self._sweep(sweep, part.start + self.y, due, down.size).items():
                words = self.memory.bitcast(dtypes.i64) + self.totals * self.reductions.index(reduction)
                first = words + ((unit.at_most(last) * stride + owner) * self.slots + slot) * self.chunks
                with b.loop(sharer, (self.phase > number_of_sweep).select(self.chunks, 0), sharers, [cell]) as other:
                    cell.value = combine(reduction, cell.value, b.load((first + other).bitcast(cell.value.dtype)))
                total = threads.total(cell.value, partial(combine, reduction), stride, span)
                with b.when(self.phase.eq(number_of_sweep) & sharer.eq(0) & (unit <= last)):
                    b.store((first + chunk).bitcast(total.dtype), total)
                homes[slot][0].known[reduction] = total.to(reduction.dtype)
        for scope, exists in homes:
            scope.is_needed = None
            _store_totals(
                scope, self.kernel, self.final_stores, exists & sharer.eq(0) & is_due(self.phase, len(self.sweeps))
            )

    def _sweep(self, sweep: Sweep, start: Val, stop: Val, step: Val) -> dict[tuple[Expr, int], Cell]:
        b = self.threads.b
        keys = itertools.product(sweep.reductions, range(self.slots))
        cells = {(r, slot): Cell(start_value(b, r, total_dtype(r))) for r, slot in keys}
        with b.loop(start, stop, step, list(cells.values())) as item:
            strip = self.strip(item)
            strip.load(sweep.roots)
            for (reduction, slot), cell in cells.items():
                points = slice(None) if self.slots == 1 else slice(slot, slot + 1)
                cell.value = combine(reduction, cell.value, _total_of([strip], reduction, points))
            strip.store(sweep.stores)
        return cells


class _Rows(_Swept):
    """The last axis is reduced. A unit is a row, and an item is a piece of it that a warp reads at once."""

    def lay_out(self) -> None:
        self.across, self.slots = Group.covering(self.vectors.count, WARP), 1
        self.pieces = self.vectors.count.parts(self.across.size)
        self.units = self.host.dim(size_of(self.kernel.outer))
        self.items = self.host.dim(size_of(self.kernel.inner[:-1])) * self.pieces
        self.down = Group.covering(self.items.parts(_LEAST_ITEMS), self.across.rest_of_block)
        self.sharers = self.across.size * self.down.size

    def enter(self, unit: Val, is_valid: Val) -> list[tuple[Scope, Val]]:
        self.row, self.is_valid = unflattened(self.threads.scope, self.kernel.outer, unit), is_valid
        return [(self.row, is_valid)]

    def strip(self, item: Val) -> Strip:
        lines = self.kernel.inner[:-1]
        line, piece = digits(item, [self.threads.get(self.pieces)]) if lines else (item, item)
        scope = unflattened(self.row, lines, line)
        return self.vectors.strip(self.threads, scope, piece, self.x, self.group, self.is_valid)


class _Columns(_Swept):
    """The last axis is kept. A unit is a piece of it, and an item is a point of the reduced axes."""

    def lay_out(self) -> None:
        count, self.slots = self.vectors.count, self.vectors.points
        self.items = self.host.dim(size_of(self.kernel.inner))
        self.down = Group.covering(
            self.items.parts(2 * _LEAST_ITEMS), Group.covering(count, _WIDE_ENOUGH).rest_of_block
        )
        self.across = Group.covering(count, self.down.rest_of_block)
        self.pieces, self.sharers = count.parts(self.across.size), self.down.size
        self.units = self.host.dim(size_of(self.kernel.outer[:-1])) * self.pieces

    def enter(self, unit: Val, is_valid: Val) -> list[tuple[Scope, Val]]:
        plane, piece = digits(unit, [self.threads.get(self.pieces)])
        scope = unflattened(self.threads.scope, self.kernel.outer[:-1], plane)
        self.columns = self.vectors.strip(self.threads, scope, piece, self.x, self.group, is_valid)
        return list(zip(self.columns.points, self.columns.valid, strict=True))

    def strip(self, item: Val) -> Strip:
        inner, first = self.kernel.inner, self.columns.points[0]
        strip = self.columns.at(dict(zip(inner, digits(item, [first.dim(x.extent) for x in inner[1:]]), strict=False)))
        # An index from data may need a total that is the same in all the columns.
        strip.start.known |= {x: value for x, value in first.known.items() if self.kernel.axes[-1] not in x.leaves}
        return strip
