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
from zimt.schedules.cpu.bitonic import Network
from zimt.schedules.cpu.sweeps import shared_memory
from zimt.schedules.cpu.tasks import (
    Scratch,
    contracted_axes,
    grain_for,
    launch,
    size_of,
    span,
    unflattened,
    vector_loop,
)
from zimt.schedules.cpu.traffic import store_all
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType
from zimt_runtime.signature import Check

_COST = 100
_RUN_VECTORS = 1024  # a power of two
_POSITION_BITS = 32


def _key_dtype(dtype: DType) -> DType:
    return dtypes.i64 if dtype.itemsize == 8 else dtypes.i32


def _flip_negatives(bits: Val) -> Val:
    """Orders floats' bits as integers, and undoes that."""
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


def _to_key(x: Val) -> Val:
    key = _key_dtype(x.dtype)
    if x.dtype.kind == "f":
        return x.ne(x).select(np.iinfo(key).max, _flip_negatives(x.bitcast(key)))
    return x.bitcast(key) ^ np.iinfo(key).min if x.dtype in (dtypes.u32, dtypes.u64) else x.to(key)


def _from_key(key: Val, dtype: DType) -> Val:
    if dtype.kind == "f":
        return _flip_negatives(key).bitcast(dtype)
    return (key ^ np.iinfo(key.dtype).min).bitcast(dtype) if dtype in (dtypes.u32, dtypes.u64) else key.to(dtype)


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
        self.with_positions = self.sort.detail == "argsort"
        self.dtype = dtypes.i64 if self.with_positions else _key_dtype(self.element.dtype)
        # A narrow key has room below it for its position, which then needs no vector of its own.
        self.packed = self.with_positions and self.element.dtype.itemsize < 8
        self.lanes = host.b.target.lanes(self.dtype)

    def emit(self) -> None:
        host, b = self.host, self.host.b
        rows, length = host.dim(size_of(self.kernel.axes)), host.dim(self.along.extent)
        if self.packed:
            with b.when(length > 1 << _POSITION_BITS):
                texts = "argsort: a row has ", " elements, but the limit is ", ""
                host.call.fail(Check(texts, on_sizes=False), length, 1 << _POSITION_BITS)
        layout, count = Scratch(b), length.parts(self.lanes)
        offsets = [layout.reserve(self.dtype, length) for _ in range(1 + (self.with_positions and not self.packed))]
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
        key = _to_key(x + 0 if self.with_positions and x.dtype.kind == "f" else x).to(self.dtype)  # -0 ties with 0
        key = key << _POSITION_BITS | positions if self.packed else key
        items = key if at.mask is None else at.mask.select(key, np.iinfo(self.dtype).max), positions
        for array, vector in zip(self.arrays, items, strict=False):
            at.b.store(array + at.bound[self.along], vector)

    def _drain(self, at: Scope) -> None:
        item = at.b.load(self.arrays[-1] + at.bound[self.along], self.lanes)
        if self.packed:
            item &= (1 << _POSITION_BITS) - 1
        at.known[self.sort] = item if self.with_positions else _from_key(item, self.sort.dtype)
        store_all(at, self.kernel.stores)
