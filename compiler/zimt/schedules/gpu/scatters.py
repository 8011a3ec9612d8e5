"""Scatters, in which updates to one place take effect in the order of their indices.

With few indices, or many elements to each, a thread takes all the indices in turn. Otherwise the indices are sorted by
their places, and a thread takes the run of those that share one.
"""

from functools import partial

from zimt.kernel.builder import Cell
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import digits, size_of, unflattened
from zimt.schedules.gpu.maps import store_point
from zimt.schedules.gpu.sorts import Network
from zimt.schedules.gpu.threads import BLOCK, FULL_GPU, launch
from zimt.shapes import dtypes, surely

_FEW_INDICES = 64


def schedule_scatter(kernel: Kernel, host: Scope) -> None:
    if surely(size_of(kernel.inner), "<=", _FEW_INDICES):
        _in_turn(kernel, host)
        return
    indices, elements = (host.dim(size_of(axes)) for axes in (kernel.inner, kernel.outer))
    in_turn = (indices <= _FEW_INDICES) | elements.eq(0) | (elements >= FULL_GPU // 4)
    host.b.branch(in_turn, partial(_in_turn, kernel, host), partial(_by_place, kernel, host))


def _in_turn(kernel: Kernel, host: Scope) -> None:
    elements = host.dim(size_of(kernel.outer))
    with launch(host, elements.parts(BLOCK)) as threads:
        b, element = threads.b, threads.block * BLOCK + threads.thread
        with b.when(element < threads.get(elements)), b.loop(0, threads.scope.dim(size_of(kernel.inner))) as index:
            store_point(unflattened(unflattened(threads.scope, kernel.outer, element), kernel.inner, index), kernel)


def _by_place(kernel: Kernel, host: Scope) -> None:
    (store,) = kernel.stores
    indices, elements = (host.dim(size_of(axes)) for axes in (kernel.inner, kernel.outer))
    network = Network(host, host.b.constant(1), indices, [dtypes.i64] * 2)

    def fill(scope: Scope, zero: Val, index: Val, places: list[Val]) -> None:
        point = unflattened(unflattened(scope, kernel.outer, zero), kernel.inner, index)
        scope.b.store(places[0], point.dim(store.offset))
        scope.b.store(places[1], index)

    network.each_place(fill, pads=True)
    network.sort()
    with launch(host, (indices * elements).parts(BLOCK)) as threads:
        b, count, (places, numbers) = threads.b, threads.get(indices), map(threads.get, network.arrays)
        first, element = digits(threads.block * BLOCK + threads.thread, [threads.get(elements)])
        with b.when(first < count):
            scope, place = unflattened(threads.scope, kernel.outer, element), b.load(places + first)

            def shares_place(other: Val) -> Val:
                return (other >= 0) & (other < count) & b.load(places + other.at_least(0).at_most(count - 1)).eq(place)

            # Where an update replaces the element, only the last of a run matters.
            combines = store.place in kernel.loads
            at, going = Cell(first), Cell(~shares_place(first - 1 if combines else first + 1))
            with b.loop_while(going, [at]):
                store_point(unflattened(scope, kernel.inner, b.load(numbers + at.value)), kernel)
                at.value += 1
                going.value = shares_place(at.value)
