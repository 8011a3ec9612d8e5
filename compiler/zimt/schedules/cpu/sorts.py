"""Sorting rows as integer keys. A few long rows are cut into runs, which are sorted apart and merged in phases."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes, size_of, span, unflattened
from zimt.schedules.cpu.bitonic import Network
from zimt.schedules.cpu.tasks import Scratch, grain_for, launch, shared_memory, vector_loop
from zimt.schedules.cpu.traffic import store_all
from zimt.schedules.sorting import Keys
from zimt.shapes import dtypes

_COST = 100
_RUN_VECTORS = 1024  # a power of two


@contextmanager
def _merge_phases(run: Val, count: Val) -> Iterator[tuple[Val, Val]]:
    """The length of the runs being merged, 0 at first, and the distance to exchange over."""
    b = run.builder
    half, distance, going = Cell(b.constant(0)), Cell(b.constant(0)), Cell(count > 0)
    with b.loop_while(going, [half, distance]):
        yield half.value, distance.value
        merged = distance.value < run
        half.value = merged.select((2 * half.value).at_least(run), half.value)
        distance.value = merged.select(half.value, distance.value >> 1)
        going.value = half.value < count


def schedule_sort(kernel: Kernel, host: Scope) -> None:
    _Sort(kernel, host).emit()


class _Sort:
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        self.kernel, self.host, self.sort = kernel, host, kernel.anchor
        (self.along,), (self.element,) = contracted_axes(self.sort), self.sort.args
        self.keys = Keys(self.sort)
        self.dtype = self.keys.dtype
        self.lanes = host.b.target.lanes(self.dtype)

    def emit(self) -> None:
        host, b = self.host, self.host.b
        rows, length = host.dim(size_of(self.kernel.axes)), host.dim(self.along.extent)
        self.keys.check_length(host, length)
        layout, count = Scratch(b), length.parts(self.lanes)
        offsets = [layout.reserve(self.dtype, length) for _ in range(self.keys.count)]
        split = (rows < host.call.threads()) & (count > _RUN_VECTORS)
        run = split.select(_RUN_VECTORS, count.at_least(1))
        grain = b.index(grain_for(_COST)).parts(run * self.lanes)
        with (
            shared_memory(host, split, rows * layout.size) as shared,
            _merge_phases(run, count) as phase,
            launch(host, Grid(rows, count.parts(run), 1, grain, split.select(0, layout.size))) as task,
            task.scope.b.loop(*task.rows) as row,
            task.scope.b.loop(*task.columns) as number,
        ):
            memory = task.get(split).select(task.get(shared) + row * task.get(layout.size), task.scratch)
            self.arrays = [(memory + task.get(offset)).bitcast(self.dtype) for offset in offsets]
            scope = unflattened(task.scope, self.kernel.axes, row)
            self._step(scope, number * task.get(run), *map(task.get, (run, count, *phase)))

    def _step(self, scope: Scope, start: Val, run: Val, count: Val, half: Val, distance: Val) -> None:
        b, network, stop = scope.b, Network(self.arrays), (start + run).at_most(count)
        elements = span(scope, self.along.extent).part(start * self.lanes, run * self.lanes)

        def sort() -> None:
            vector_loop(scope, self.along, elements, self.lanes, self._fill)
            network.sort(start, stop)

        def within_run() -> None:
            b.branch(half.eq(0), sort, partial(network.finish, start, stop, distance))
            with b.when((2 * half).at_least(run) >= count):
                vector_loop(scope, self.along, elements, self.lanes, self._drain)

        mirrored = distance.eq(half).to(dtypes.i64)
        b.branch(distance < run, within_run, partial(network.exchange, start, stop, count, distance, mirrored))

    def _fill(self, at: Scope) -> None:
        x, positions = at.b.splat(at.value(self.element), self.lanes), at.dim(self.along.dim, every_lane=True)
        key, *ties = self.keys.items(x, positions)
        items = key if at.mask is None else at.mask.select(key, np.iinfo(self.dtype).max), *ties
        for array, vector in zip(self.arrays, items, strict=True):
            at.b.store(array + at.bound[self.along], vector)

    def _drain(self, at: Scope) -> None:
        at.known[self.sort] = self.keys.result(at.b.load(self.arrays[-1] + at.bound[self.along], self.lanes))
        store_all(at, self.kernel.stores)
