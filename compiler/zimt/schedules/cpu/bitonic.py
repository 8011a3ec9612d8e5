"""A bitonic sorting network on vectors of integer keys, in steps that threads can share.

Every exchange puts the lesser key first, so one with a vector past the end of the row can be left out, and
a row needs padding only to a whole vector.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import INDEX, Operand, Type, Val
from zimt.schedules.sorting import Items, ordered
from zimt.shapes import dtypes

_CACHED_VECTORS = 256


class Network:
    """Positions and distances count vectors. Distances are powers of two, and a run starts at a multiple of them."""

    def __init__(self, arrays: Sequence[Val]) -> None:
        self.b, self.arrays = arrays[0].builder, arrays
        self.lanes = self.b.target.lanes(arrays[0].dtype)
        self.lane_distances = [self.lanes >> power for power in range(1, self.lanes.bit_length())]

    def sort(self, start: Val, stop: Val) -> None:
        b, sizes = self.b, self.lane_distances
        self._within_vectors(
            start, stop, [mask for n in sizes[::-1] for mask in (2 * n - 1, *sizes[sizes.index(n) + 1 :])]
        )
        half = Cell(b.constant(1))
        going = Cell(half.value < stop - start)
        with b.loop_while(going, [half]):
            self.exchange(start, stop, stop, half.value, mirrored=1)
            self.finish(start, stop, half.value >> 1)
            half.value *= 2
            going.value = half.value < stop - start

    def exchange(self, start: Val, stop: Val, count: Val, distance: Val, mirrored: Operand) -> None:
        """This run's share of one step over `count` vectors. A merge begins with a mirrored one."""
        self._call("_exchange", start, stop, count, distance, mirrored)

    def finish(self, start: Val, stop: Val, distance: Val) -> None:
        """The steps of a merge from a distance down."""
        self._call("_finish", start, stop, distance)

    def _call(self, method: str, *arguments: Operand) -> None:
        def build(b: FunctionBuilder, *params: Val) -> None:
            getattr(Network(params[len(arguments) :]), method)(*params[: len(arguments)])

        name = f"bitonic{method}_{dtypes.NAMES[self.arrays[0].dtype]}_{len(self.arrays)}"
        params = [INDEX] * len(arguments) + [array.type for array in self.arrays]
        self.b.call(self.b.helper(name, params, build), *arguments, *self.arrays)

    @contextmanager
    def _halving(self, first: Val, least: int) -> Iterator[Val]:
        distance, going = Cell(first), Cell(first >= least)
        with self.b.loop_while(going, [distance]):
            yield distance.value
            distance.value >>= 1
            going.value = distance.value >= least

    def _finish(self, start: Val, stop: Val, distance: Val) -> None:
        with self._halving(distance, _CACHED_VECTORS) as far:
            self.exchange(start, stop, stop, far, mirrored=0)
        with self.b.loop(start, stop, _CACHED_VECTORS) as first:
            last = (first + _CACHED_VECTORS).at_most(stop)
            with self._halving(distance.at_most(_CACHED_VECTORS // 2), 1) as near:
                self.exchange(first, last, last, near, mirrored=0)
            self._within_vectors(first, last, self.lane_distances)

    def _exchange(self, start: Val, stop: Val, count: Val, distance: Val, mirrored: Val) -> None:
        whole = count & -2 * distance
        pairs = (whole >> 1) + (count - whole - distance).at_least(0)

        def run(turned: bool) -> None:
            turn = partial(self._partners, mask=self.lanes - 1) if turned else list
            with self.b.loop(start >> 1, (stop >> 1).at_most(pairs)) as pair:
                upper = pair + (pair & -distance) + distance
                lower = upper ^ (2 * distance - 1 if turned else distance)
                less, greater = ordered(self._read(lower), turn(self._read(upper)))
                self._write(lower, less)
                self._write(upper, turn(greater))

        self.b.branch(mirrored.ne(0), partial(run, True), partial(run, False))

    def _read(self, vector: Val) -> Items:
        return [self.b.load(array + vector * self.lanes, self.lanes) for array in self.arrays]

    def _write(self, vector: Val, items: Items) -> None:
        for array, item in zip(self.arrays, items, strict=True):
            self.b.store(array + vector * self.lanes, item)

    def _partners(self, items: Items, mask: int) -> Items:
        return [self.b.shuffle(item, item, [lane ^ mask for lane in range(self.lanes)]) for item in items]

    def _within_vectors(self, start: Val, stop: Val, masks: list[int]) -> None:
        """Exchanges between the lanes whose numbers differ by each mask in turn."""
        with self.b.loop(start, stop) as vector:
            items = self._read(vector)
            for mask in masks:
                is_lower = tuple(lane < lane ^ mask for lane in range(self.lanes))
                keeps_less = self.b.constant(is_lower, Type(dtypes.boolean, self.lanes))
                items = list(map(keeps_less.select, *ordered(items, self._partners(items, mask))))
            self._write(vector, items)
