"""Sorting rows by a bitonic network on vectors of integer keys.

Every exchange puts the lesser key first, so one with a vector past the end of the row can be left out, and
a row needs padding only to a whole vector.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import INDEX, Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.cpu.tasks import (
    Scratch,
    contracted_axes,
    grain_for,
    launch,
    points,
    size_of,
    span,
    vector_loop,
)
from zimt.schedules.cpu.traffic import (
    store_all,
)
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

_COST = 100
_CACHED_VECTORS = 256

Items = list[Val]  # a vector of keys, and for an argsort one of their positions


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


def schedule_sort(kernel: Kernel, host: Scope) -> None:
    sort = kernel.anchor
    (along,), (element,) = contracted_axes(sort), sort.args
    with_positions = sort.detail == "argsort"
    dtype = dtypes.i64 if with_positions else _key_dtype(element.dtype)
    # A narrow key has room below it for its position, which then needs no vector of its own.
    packed = with_positions and element.dtype.itemsize < 8
    lanes = host.b.target.lanes(dtype)
    scratch = Scratch(host.b)
    offsets = [scratch.reserve(dtype, host.dim(along.extent)) for _ in range(1 + (with_positions and not packed))]
    grain = host.b.index(grain_for(_COST)).parts(host.dim(along.extent) + lanes)
    grid = Grid(host.dim(size_of(kernel.axes)), 1, 1, grain, scratch.size)
    with launch(host, grid) as task, points(task.scope, kernel.axes, task.rows) as scope:
        b, row = scope.b, span(scope, along.extent)
        arrays = [task.memory(offset, dtype) for offset in offsets]

        def fill(at: Scope) -> None:
            x, positions = b.splat(at.value(element), lanes), at.dim(along.dim, every_lane=True)
            key = _to_key(x + 0 if with_positions and x.dtype.kind == "f" else x).to(dtype)  # -0 ties with 0
            key = key << 32 | positions if packed else key
            items = key if at.mask is None else at.mask.select(key, np.iinfo(dtype).max), positions
            for array, vector in zip(arrays, items, strict=False):
                b.store(array + at.bound[along], vector)

        def drain(at: Scope) -> None:
            item = b.load(arrays[-1] + at.bound[along], lanes)
            at.known[sort] = item & 0xFFFFFFFF if packed else item if with_positions else _from_key(item, sort.dtype)
            store_all(at, kernel.stores)

        vector_loop(scope, along, row, lanes, fill)
        name, params = f"sort_{dtypes.NAMES[dtype]}_{len(arrays)}", [INDEX, *(array.type for array in arrays)]
        b.call(b.helper(name, params, _Network), row.stop.parts(lanes), *arrays)
        vector_loop(scope, along, row, lanes, drain)


def _precedes(a: Items, b: Items) -> Val:
    return a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | (a[0].eq(b[0]) & (a[1] < b[1]))


def _ordered(a: Items, b: Items) -> tuple[Items, Items]:
    first, pairs = _precedes(a, b), list(zip(a, b, strict=True))
    return [first.select(x, y) for x, y in pairs], [first.select(y, x) for x, y in pairs]


class _Network:
    def __init__(self, b: FunctionBuilder, count: Val, *arrays: Val) -> None:
        self.b, self.count, self.arrays = b, count, arrays
        self.lanes = b.target.lanes(arrays[0].dtype)
        halvings = [self.lanes >> power for power in range(1, self.lanes.bit_length())]
        whole = [
            mask for size in halvings[::-1] for mask in (2 * size - 1, *(half for half in halvings if half < size))
        ]
        self._each_vector(b.constant(0), count, whole)
        self._doubling(count, partial(self._merge, halvings))

    def _doubling(self, limit: Val, body: Callable[[Val], None]) -> None:
        size = Cell(self.b.constant(1))
        going = Cell(size.value < limit)
        with self.b.loop_while(going, [size]):
            body(size.value)
            size.value *= 2
            going.value = size.value < limit

    def _merge(self, halvings: list[int], half: Val) -> None:
        """Joins sorted runs of `half` vectors in pairs. The short exchanges go a cached block at a time."""
        b, zero = self.b, self.b.constant(0)
        self._exchange(zero, self.count, half, mirrored=True)
        self._doubling(
            half.unsigned_div(_CACHED_VECTORS), lambda part: self._exchange(zero, self.count, half // part >> 1)
        )
        near = half.at_most(_CACHED_VECTORS)
        with b.loop(0, self.count, _CACHED_VECTORS) as start:
            stop = (start + _CACHED_VECTORS).at_most(self.count)
            self._doubling(near, lambda part: self._exchange(start, stop, near // part >> 1))
            self._each_vector(start, stop, halvings)

    def _read(self, vector: Val) -> Items:
        return [self.b.load(array + vector * self.lanes, self.lanes) for array in self.arrays]

    def _write(self, vector: Val, items: Items) -> None:
        for array, item in zip(self.arrays, items, strict=True):
            self.b.store(array + vector * self.lanes, item)

    def _partners(self, items: Items, mask: int) -> Items:
        return [self.b.shuffle(item, item, [lane ^ mask for lane in range(self.lanes)]) for item in items]

    def _exchange(self, start: Val, stop: Val, distance: Val, mirrored: bool = False) -> None:
        turn = partial(self._partners, mask=self.lanes - 1) if mirrored else list
        with (
            self.b.loop(start + distance, stop, 2 * distance) as middle,
            self.b.loop(middle, (middle + distance).at_most(stop)) as upper,
        ):
            lower = 2 * middle - 1 - upper if mirrored else upper - distance
            less, greater = _ordered(self._read(lower), turn(self._read(upper)))
            self._write(lower, less)
            self._write(upper, turn(greater))

    def _each_vector(self, start: Val, stop: Val, masks: list[int]) -> None:
        """Exchanges between the lanes whose numbers differ by each mask in turn."""
        with self.b.loop(start, stop) as vector:
            items = self._read(vector)
            for mask in masks:
                is_lower = tuple(lane < lane ^ mask for lane in range(self.lanes))
                keeps_less = self.b.constant(is_lower, Type(dtypes.boolean, self.lanes))
                items = list(map(keeps_less.select, *_ordered(items, self._partners(items, mask))))
            self._write(vector, items)
