"""`x[key]` and `x[key] = new`. A basic index makes a view; index arrays gather from that view, or scatter into it."""

import copy
import math
import operator
from dataclasses import dataclass
from typing import Any

from zimt.errors import ShapeError
from zimt.frontends.numpy.aliasing import Region, Sliced, Taken
from zimt.frontends.numpy.operands import as_dim, as_tracer, as_value, broadcast, fitted
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import SymInt, Weak
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import indexing, selection, views
from zimt.ops.sources import contents
from zimt.shapes import Dim, Shape, SymDim, dtypes


@dataclass
class _Selection:
    """A key, applied as far as views go."""

    view: Tracer  # with the axes that the arrays index moved to the front
    arrays: list[Value]  # of integers, or masks
    position: int  # where the axes of the index arrays stand in the result

    def indices(self) -> list[Value]:
        parts = [selection.nonzero(x) if x.dtype == dtypes.boolean else [x] for x in self.arrays]
        return broadcast(*(index for part in parts for index in part))

    @property
    def only_mask(self) -> Value | None:
        return self.arrays[0] if len(self.arrays) == 1 and self.arrays[0].dtype == dtypes.boolean else None


@dataclass
class _Position:
    """One integer that comes from data."""

    value: Value


def _entry(item: Any) -> Any:
    """One part of a key, as None, Ellipsis, a slice, a dim, a position or an index array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if type(item) is int or isinstance(item, SymInt | SymDim):
        dim = as_dim(item)
        return _Position(as_value(dim)) if constraints().depends_on_data(dim) else dim
    value = as_value(item, dtypes.i64 if isinstance(item, list | tuple) and not item else None)
    if value.dtype not in dtypes.BITS:
        raise ShapeError(f"an index must be an integer, a slice or an array of integers or bools, not {value.type}")
    if value.rank or value.dtype == dtypes.boolean:
        return value
    known = contents(value)
    return _Position(value) if known is None or isinstance(item, Weak) else _entry(known.item())


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Value) and entry.dtype == dtypes.boolean:
        return entry.rank
    return int(entry is not None and entry is not Ellipsis)


def _within_reach(bound: Dim) -> Dim:
    """Past any size, all bounds mean the same, and sums of this one still fit in 64 bits."""
    return max(-(1 << 61), min(bound, 1 << 61)) if isinstance(bound, int) else bound


def _bounds(entry: slice, size: Dim) -> tuple[Dim, int, Dim]:
    step = 1 if entry.step is None else operator.index(entry.step)
    start, stop = (None if at is None else _within_reach(as_dim(at, -math.inf)) for at in (entry.start, entry.stop))
    if start is None and stop is None and step == 1:
        return 0, 1, size
    first, count = views.slice_bounds(size, start, stop, step)
    return first, step, count


def _select(x: Tracer, key: Any) -> _Selection:
    entries = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(map(_axes_used, entries))
    if used > x.ndim:
        raise ShapeError(f"{used} axes are indexed, but there are only {x.ndim}")
    ellipses = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    if len(ellipses) > 1:
        raise ShapeError("an index can have only one ellipsis")
    # Beside an index array, integers count as arrays too when NumPy asks whether those are adjacent.
    advanced = [place for place, entry in enumerate(entries) if isinstance(entry, Value | _Position | int | SymDim)]
    adjacent = bool(advanced) and advanced[-1] - advanced[0] < len(advanced)
    gap = ellipses[0] if ellipses else len(entries)
    entries[gap : gap + 1] = [slice(None)] * (x.ndim - used)

    sizes = iter(x.value.shape)
    region: list[tuple[Dim, int, Dim]] = []
    shape: list[Dim] = []
    taken: list[Taken] = []
    indexed: list[int] = []
    for entry in entries:
        axis = len(shape) - len(taken)
        if entry is None:
            shape.append(1)
        elif isinstance(entry, int | SymDim):
            region.append((indexing.checked_position(entry, next(sizes)), 1, 1))
        elif isinstance(entry, Value) and entry.rank == 0:
            indexed.append(axis)
            shape.append(1)
        else:
            for offset in range(_axes_used(entry)):
                region.append(_bounds(entry if isinstance(entry, slice) else slice(None), next(sizes)))
                shape.append(region[-1][2])
                if isinstance(entry, _Position):
                    taken.append(Taken(axis, entry.value))
                elif isinstance(entry, Value):
                    indexed.append(axis + offset)
                    if entry.dtype == dtypes.boolean:
                        constraints().require(
                            entry.shape[offset], "==", shape[-1], "a mask must match the indexed axes"
                        )

    view = as_tracer(x).view_by(Sliced(Region.of(region))).reshaped(shape)
    for step in taken:
        view = view.view_by(step)
    arrays = [entry if entry.rank else views.reshape(entry, [1]) for entry in entries if isinstance(entry, Value)]
    view = view.transposed([*indexed, *(axis for axis in range(view.ndim) if axis not in indexed)])
    return _Selection(view, arrays, indexed[0] if indexed and adjacent else 0)


@implements("ndarray.getitem")
def get_item(x: Tracer, key: Any) -> Tracer | Value:
    chosen = _select(x, key)
    if not chosen.arrays:
        items = key if isinstance(key, tuple) else (key,)
        if chosen.view.ndim == 0 and not any(item is Ellipsis for item in items):
            return chosen.view.value
        by_array = any(isinstance(item, Tracer) and not item.is_scalar for item in items)  # of rank 0, which copies
        return copy.copy(chosen.view) if by_array else chosen.view
    data, mask = chosen.view.value, chosen.only_mask
    gathered = indexing.gather(data, chosen.indices()) if mask is None else selection.compress(data, mask)
    rank = gathered.rank - chosen.view.ndim + sum(map(_axes_used, chosen.arrays))
    result = views.move_axes(gathered, range(rank), range(chosen.position, chosen.position + rank))
    return Tracer(result, chosen.position == 0 and chosen.view.has_row_major_order and rank == 1)


@implements("ndarray.setitem")
def set_item(x: Tracer, key: Any, new: Any, combine: str | None = None) -> None:
    """With `combine`, one of add, mul, max and min, this is a ufunc's `at`."""
    if x.is_scalar:
        raise ShapeError("a NumPy scalar cannot be assigned to")
    chosen = _select(x, key)
    view, data = chosen.view, chosen.view.value
    if not chosen.arrays:
        value = fitted(new, data)
        view.assign(e.FUNCTIONS[combine](data, value) if combine else value)
        return
    value, mask = as_value(new, x.dtype), chosen.only_mask
    if mask is not None and combine is None and (spread := _spread(value, mask, chosen)) is not None:
        view.assign(e.select(views.expand_dims(mask, range(mask.rank, data.rank)), spread, data))
        return
    indices = chosen.indices()
    rank = indices[0].rank
    front, placed = range(rank), range(chosen.position, chosen.position + rank)
    slots = views.move_axes(e.full(indices[0].shape + data.shape[len(indices) :], 0, x.dtype), front, placed)
    view.assign(indexing.scatter(data, indices, views.move_axes(fitted(value, slots), placed, front), combine))


def _spread(value: Value, mask: Value, chosen: _Selection) -> Value | None:
    """What `x[mask] = value` would store everywhere if the whole mask were true, where that needs no counting."""
    data = chosen.view.value
    rest: Shape = data.shape[mask.rank :]
    if value.rank <= len(rest) - chosen.position:
        return fitted(value, data)
    if chosen.position or value.rank != len(rest) + 1 or not constraints().depends_on_data(value.shape[0]):
        return None
    return selection.uncompressed(value, mask) if value.shape[1:] == rest else None
