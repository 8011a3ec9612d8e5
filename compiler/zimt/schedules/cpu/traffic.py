"""Loads and stores of a vector loop, arranged for the memory system."""

from collections.abc import Iterable, Sequence

from zimt.kernel.expr import Axis, Expr, Form, walk
from zimt.kernel.fused import Kernel, Store
from zimt.kernel.ir import INDEX, Operand, Val
from zimt.kernel.scope import Scope
from zimt.kernel.target import CACHE_LINE
from zimt.shapes import Dim, dtypes, product, surely
from zimt.shapes.dim import slope

_LARGE_BYTES = 48 << 20  # that a kernel moves: past any share of a last-level cache that it can count on
AHEAD_BYTES = 3072


def store_all(scope: Scope, stores: Sequence[Store], streaming: Val | None = None) -> None:
    """All loads come before any store, since a kernel may work in place."""
    b = scope.b
    values = {store.place: scope.stored_form(store.value) for store in stores}
    runs = _contiguous_runs(scope, values) if scope.mask is None else []

    def store_runs(past_the_cache: bool) -> None:
        for address, vector in runs:
            b.store(address, vector, streaming=past_the_cache)

    if streaming is None or not runs:
        store_runs(False)
    else:
        b.branch(streaming, lambda: store_runs(True), lambda: store_runs(False))
    for place, value in values.items():
        scope.store(place, value)


def _contiguous_runs(scope: Scope, values: dict[Expr, Val]) -> list[tuple[Val, Val]]:
    """Takes out the stores that fill memory without gaps, alone or interleaved with their neighbours."""
    b, lanes, runs = scope.b, scope.lanes, []
    for group in interleaved(values, scope.vector) if scope.vector else ():
        vectors = [values.pop(place) for place in group]
        for part in range(len(group)):
            elements = (divmod(part * lanes + lane, len(group)) for lane in range(lanes))
            runs.append(
                (scope.address(group[0]) + part * lanes, b.pick([(vectors[which], at) for at, which in elements]))
            )
    return runs


def interleaved(places: Iterable[Expr], axis: Axis) -> list[list[Expr]]:
    """Groups of places that lie side by side, and together cover each step along the axis."""
    by_offset = {(place.detail, place.dims[0]): place for place in places}
    groups = []
    for buffer, offset in list(by_offset):
        step = slope(offset, axis)
        if isinstance(step, int) and step > 0 and all((buffer, offset + at) in by_offset for at in range(step)):
            groups.append([by_offset.pop((buffer, offset + at)) for at in range(step)])
    return groups


def is_past_the_caches(kernel: Kernel, host: Scope) -> Val | None:
    """None if it never is."""
    whole = {x.detail: x.dtype.itemsize for x in kernel.accesses if x.leaves.issuperset(kernel.axes)}
    moved = product(axis.extent for axis in kernel.axes) * sum(whole.values())
    return None if surely(moved, "<", _LARGE_BYTES) else host.dim(moved) >= _LARGE_BYTES


def may_stream(scope: Scope, kernel: Kernel, stores: Sequence[Store], start: Val, large: Val | None) -> Val | None:
    """A store past the caches saves reading each line first. It must be aligned, from `start` on the last axis."""
    axis, loaded = kernel.axes[-1], {load.detail for load in kernel.loads}
    groups = interleaved((store.place for store in stores), axis)
    if large is None or not groups or not scope.b.target.x86 or any(store.buffer in loaded for store in stores):
        return None
    first, misaligned = scope.at({axis: start}), scope.b.constant(0)
    for group in groups:
        misaligned |= scope.b.pure("address_bits", INDEX, first.address(group[0]))
    return large & (misaligned & (CACHE_LINE - 1)).eq(0)


def finish_streaming(scope: Scope, large: Val | None) -> None:
    if large is not None:
        with scope.b.when(large):
            scope.b.statement("fence")


def streams(roots: Iterable[Expr], axes: Sequence[Axis]) -> list[Expr]:
    """A load for each tensor that is read right through, along the last of the axes."""
    loads = (expr for expr in walk(roots, lambda expr: expr.form is Form.GUARD) if expr.form is Form.LOAD)
    whole = (
        load
        for load in loads
        if load.leaves.issuperset(axes) and all(slope(load.dims[0], axis) is not None for axis in axes)
    )
    return list({load.detail: load for load in whole if slope(load.dims[0], axes[-1]) == 1}.values())


def prefetch(scope: Scope, load: Expr, bytes_ahead: Operand) -> None:
    prefetch_lines(scope, scope.address(load), bytes_ahead)


def prefetch_lines(scope: Scope, vector: Val, bytes_ahead: Operand) -> None:
    """The lines that far past a vector. A ragged end goes without."""
    if scope.mask is None:
        for line in range(0, scope.lanes * vector.dtype.itemsize, CACHE_LINE):
            scope.b.prefetch(vector.bitcast(dtypes.u8) + bytes_ahead + line)


def step_bytes(load: Expr, axis: Axis) -> Dim:
    step = slope(load.dims[0], axis)
    assert step is not None
    return step * load.dtype.itemsize
