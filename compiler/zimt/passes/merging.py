"""Merges two kernels into one loop nest.

An access that both make proposes how their axes correspond. The merge stands if each value that passes
between them is then read at the very point that computes it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from zimt.kernel.expr import Axis, Expr, Form
from zimt.kernel.fused import Kernel, Store, Style, memory_order, new_axes
from zimt.shapes import Dim, exact_quotient, surely
from zimt.shapes.dim import slope

_MAX_STORES = 64
_MAX_HEIGHT = 100
_SHORT_ROW = 8
_TAKES_NEIGHBOURS = (Style.MAP, Style.REDUCE, Style.MATMUL, Style.ATTENTION)


class _Piece(NamedTuple):
    """An axis of the merged kernel: a factor of an axis of the first kernel, the second, or both."""

    extent: Dim
    owners: tuple[Axis | None, Axis | None]


def merge(first: Kernel, second: Kernel, first_offset: Dim, second_offset: Dim) -> Kernel | None:
    """One kernel that does the work of both, or None. The offsets are into one buffer."""
    style = _merged_style(first.style, second.style)
    pieces = _correspond(first, second, first_offset, second_offset) if style else None
    if style is None or pieces is None or len(first.stores) + len(second.stores) > _MAX_STORES:
        return None
    inner = [_is_inner(piece, first, second) for piece in pieces]
    if None in inner:
        return None
    axes = new_axes([(piece.extent, bool(flag)) for piece, flag in zip(pieces, inner, strict=True)])
    first, second = (
        kernel.rewritten(axes, _indices(pieces, axes, side)) for side, kernel in enumerate((first, second))
    )
    if not _meet_in_step(first, second) or (style is Style.REDUCE and _run_across(first, second)):
        return None
    if style is Style.MAP and _turns_gathered_rows(first, second):
        return None
    computed = {store.place: store.value for store in first.stores}
    stores = _reading_from(second, computed)
    if max(store.value.height for store in stores) > _MAX_HEIGHT:
        return None
    return Kernel(style, axes, first.stores + stores)


def _merged_style(first: Style, second: Style) -> Style | None:
    if first not in _TAKES_NEIGHBOURS or second not in _TAKES_NEIGHBOURS:
        return None
    if Style.MAP in (first, second):
        return second if first is Style.MAP else first
    return first if first is second is Style.REDUCE else None


def _correspond(first: Kernel, second: Kernel, first_offset: Dim, second_offset: Dim) -> list[_Piece] | None:
    used = memory_order(first.axes, first_offset), memory_order(second.axes, second_offset)
    first_rest, second_rest = ([a for a in k.axes if a not in u] for k, u in zip((first, second), used, strict=True))
    shared = _common_factors(*used)
    if first_rest and second_rest:
        rest = _common_factors(first_rest, second_rest)
    else:
        rest = [_Piece(a.extent, (a, None)) for a in first_rest] + [_Piece(a.extent, (None, a)) for a in second_rest]
    if shared is None or rest is None:
        return None
    # In the order of the first kernel's axes, so that it usually needs no rewriting.
    position = {axis: at for at, axis in enumerate((*first.axes, None))}
    return sorted(shared + rest, key=lambda piece: position[piece.owners[0]])


def _common_factors(left: Sequence[Axis], right: Sequence[Axis]) -> list[_Piece] | None:
    """Cuts two ways of counting the same elements into the pieces that they share, slowest first."""
    lefts, rights = ([(axis, axis.extent) for axis in axes] for axes in (left, right))
    pieces = []
    while lefts and rights:
        (a, a_extent), (b, b_extent) = lefts.pop(), rights.pop()
        if a_extent == b_extent:
            pieces.append(_Piece(a_extent, (a, b)))
        elif (rest := exact_quotient(a_extent, b_extent)) is not None:
            pieces.append(_Piece(b_extent, (a, b)))
            lefts.append((a, rest))
        elif (rest := exact_quotient(b_extent, a_extent)) is not None:
            pieces.append(_Piece(a_extent, (a, b)))
            rights.append((b, rest))
        else:
            return None
    return None if lefts or rights else pieces[::-1]


def _is_inner(piece: _Piece, *kernels: Kernel) -> bool | None:
    """None if the kernels disagree. A map follows the other kernel, and may sit out only all of its inner axes."""
    owners = list(zip(piece.owners, kernels, strict=True))
    votes = {axis.inner for axis, kernel in owners if axis and kernel.style is not Style.MAP}
    if None in piece.owners:
        absent = next(kernel for axis, kernel in owners if axis is None)
        return True if votes == {True} and absent.style is Style.MAP else None
    return None if len(votes) > 1 else True in votes


def _indices(pieces: Sequence[_Piece], axes: Sequence[Axis], side: int) -> dict[Axis, Dim]:
    indices: dict[Axis, Dim] = {}
    for piece, axis in zip(pieces, axes, strict=True):
        if owner := piece.owners[side]:
            indices[owner] = indices.get(owner, 0) * piece.extent + axis.dim
    return indices


def _meet_in_step(first: Kernel, second: Kernel) -> bool:
    """Whether all that one kernel touches of a buffer that the other stores is the element being stored."""
    inner = set(first.inner)
    for store in (*first.stores, *second.stores):
        covered = inner & store.place.leaves
        if covered and covered != inner:
            return False
    return _only_at_stores(first.stores, second.accesses) and _only_at_stores(second.stores, first.accesses)


def _run_across(*kernels: Kernel) -> bool:
    """Whether the kernels read and write along different axes, so that together one would have to gather."""
    contiguous = [
        {axis for x in k.accesses if x.leaves.issuperset(k.axes) for axis in k.axes if slope(x.dims[0], axis) == 1}
        for k in kernels
    ]
    return all(contiguous) and not set.intersection(*contiguous)


def _turns_gathered_rows(first: Kernel, second: Kernel) -> bool:
    """A map transposes its loads in tiles, but it cannot do that to rows whose places come from data."""
    along = {axis for axis in first.axes for load in first.loads if load.children and slope(load.dims[0], axis) == 1}
    kept, turned = ({a for a in along for store in k.stores if slope(store.offset, a) == 1} for k in (first, second))
    return any(not surely(axis.extent, "<=", _SHORT_ROW) for axis in kept) and not turned


def _only_at_stores(stores: Sequence[Store], accesses: Sequence[Expr]) -> bool:
    buffers, places = {store.buffer for store in stores}, {store.place for store in stores}
    return all(access in places for access in accesses if access.detail in buffers)


def _reading_from(kernel: Kernel, computed: dict[Expr, Expr]) -> tuple[Store, ...]:
    """The kernel's stores, with loads of what is computed at the same point replaced by its value."""
    places = [store.place for store in kernel.stores]
    swapped = kernel.rewritten(swap=lambda old: computed.get(old, old) if old.form is Form.LOAD else old)
    return tuple(Store(place, store.value) for place, store in zip(places, swapped.stores, strict=True))
