"""Sorting rows as integer keys, by a bitonic network. Its near steps run in shared memory, a tile at a time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from zimt.kernel.builder import Cell
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes, digits, size_of, unflattened
from zimt.schedules.gpu.host import services
from zimt.schedules.gpu.maps import store_point
from zimt.schedules.gpu.threads import BLOCK, launch
from zimt.schedules.sorting import Keys, ordered
from zimt.shapes.dtypes import DType

_TILE = 2048


class Network:
    """Rows in scratch memory, each padded to a power of two. `arrays` hold keys, and perhaps what breaks their ties."""

    def __init__(self, host: Scope, rows: Val, length: Val, dtypes: Sequence[DType]) -> None:
        b, self.host, self.length = host.b, host, length
        padded, going = Cell(b.constant(1)), Cell(length > 1)
        with b.loop_while(going, [padded]):
            padded.value *= 2
            going.value = padded.value < length
        self.padded, self.total = padded.value, length.eq(0).select(0, rows * padded.value)
        room = self.total.round_up(32) * 8
        memory = services(host).scratch(room * len(dtypes))
        self.arrays = [(memory + room * number).bitcast(dtype) for number, dtype in enumerate(dtypes)]

    def each_place(self, visit: Callable[[Scope, Val, Val, list[Val]], None], pads: bool = False) -> None:
        """`visit` takes a row, a position in it, and the addresses of that place. `pads` fills the rows' spare ends."""
        with launch(self.host, self.total.parts(BLOCK)) as threads:
            b, number = threads.b, threads.block * BLOCK + threads.thread
            row, position = digits(number, [threads.get(self.padded)])
            places = [threads.get(array) + number for array in self.arrays]

            def pad() -> None:
                for place in places if pads else ():
                    b.store(place, b.constant(np.iinfo(place.dtype).max, place.type._replace(pointer=False)))

            with b.when(number < threads.get(self.total)):
                b.branch(position < threads.get(self.length), partial(visit, threads.scope, row, position, places), pad)

    def sort(self) -> None:
        """Each merge joins sorted runs of length `half`. Those that fit a tile all run in the first launch."""
        b, tile_half = self.host.b, _TILE // 2
        half, going = Cell(b.constant(tile_half)), Cell(self.padded > 1)
        with b.loop_while(going, [half]):
            distance, is_far = Cell(half.value), Cell(half.value > tile_half)
            with b.loop_while(is_far, [distance]):
                self._far_step(half.value, distance.value)
                distance.value >>= 1
                is_far.value = distance.value > tile_half
            self._near_steps(half.value.eq(tile_half).select(1, half.value), half.value.at_most(self.padded >> 1))
            half.value *= 2
            going.value = half.value < self.padded

    def _far_step(self, half: Val, distance: Val) -> None:
        with launch(self.host, self.total.unsigned_div(2 * BLOCK)) as threads:
            arrays = list(map(threads.get, self.arrays))
            _exchange(arrays, threads.block * BLOCK + threads.thread, threads.get(half), threads.get(distance))

    def _near_steps(self, first_half: Val, last_half: Val) -> None:
        with launch(self.host, self.total.parts(_TILE)) as threads:
            b, start = threads.b, threads.block * _TILE
            count = (threads.get(self.total) - start).at_most(_TILE)
            tiles = [b.local(array.dtype, _TILE, "shared") for array in self.arrays]
            origins = [threads.get(array) + start for array in self.arrays]

            def copy(sources: list[Val], destinations: list[Val]) -> None:
                with b.loop(threads.thread, count, BLOCK) as at:
                    for source, destination in zip(sources, destinations, strict=True):
                        b.store(destination + at, b.load(source + at))

            copy(origins, tiles)
            threads.barrier()
            half = Cell(threads.get(first_half))
            distance, going = Cell(half.value.at_most(_TILE // 2)), Cell(half.value > 0)
            with b.loop_while(going, [half, distance]):
                with b.loop(threads.thread, count >> 1, BLOCK) as pair:
                    _exchange(tiles, pair, half.value, distance.value)
                threads.barrier()
                merged = distance.value.eq(1)
                half.value = merged.select(2 * half.value, half.value)
                distance.value = merged.select(half.value, distance.value >> 1)
                going.value = half.value <= threads.get(last_half)
            copy(tiles, origins)


def _exchange(arrays: Sequence[Val], pair: Val, half: Val, distance: Val) -> None:
    """A merge begins with a mirrored step, so that every exchange puts the lesser first."""
    b, upper = pair.builder, pair + (pair & -distance) + distance
    places = upper ^ distance.eq(half).select(2 * distance - 1, distance), upper
    for place, items in zip(places, ordered(*([b.load(x + place) for x in arrays] for place in places)), strict=True):
        for array, item in zip(arrays, items, strict=True):
            b.store(array + place, item)


def schedule_sort(kernel: Kernel, host: Scope) -> None:
    (along,), keys = contracted_axes(kernel.anchor), Keys(kernel.anchor)
    keys.check_length(host, host.dim(along.extent))
    network = Network(host, host.dim(size_of(kernel.axes)), host.dim(along.extent), [keys.dtype] * keys.count)

    def fill(scope: Scope, row: Val, position: Val, places: list[Val]) -> None:
        point = unflattened(scope, kernel.axes, row).at({along: position})
        for place, item in zip(places, keys.items(point.value(kernel.anchor.args[0]), position), strict=True):
            scope.b.store(place, item)

    def drain(scope: Scope, row: Val, position: Val, places: list[Val]) -> None:
        point = unflattened(scope, kernel.axes, row).at({along: position})
        point.known[kernel.anchor] = keys.result(scope.b.load(places[-1]))
        store_point(point, kernel)

    network.each_place(fill, pads=True)
    network.sort()
    network.each_place(drain)
