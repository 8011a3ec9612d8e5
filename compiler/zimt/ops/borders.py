"""Composites that continue a tensor past its ends with its own elements."""

from collections.abc import Callable, Sequence

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip, floor_mod
from zimt.ops.indexing import take
from zimt.ops.sources import iota
from zimt.ops.splices import concat
from zimt.ops.views import broadcast_to, narrow, replaced
from zimt.shapes import Dim, dim_max, dim_min, dtypes

_NARROW_BORDER = 4  # is quicker to read an element at a time than to gather


def _wrap(position: Value, size: Dim) -> Value:
    return floor_mod(position, e.scalar(size, dtypes.i64))


def _mirror(position: Value, period: Dim, turn: Dim) -> Value:
    phase = _wrap(position, period)
    return e.minimum(phase, e.sub(turn, phase))


# By mode: the element that stands at a position outside an axis of the given size.
SOURCES: dict[str, Callable[[Value, Dim], Value]] = {
    "edge": lambda position, size: clip(position, 0, size - 1),
    "wrap": _wrap,
    "reflect": lambda position, size: _mirror(position, dim_max(2 * size - 2, 1), dim_max(2 * size - 2, 1)),
    "symmetric": lambda position, size: _mirror(position, 2 * size, 2 * size - 1),
}


def extend(x: Value, widths: Sequence[tuple[Dim, Dim]], mode: str) -> Value:
    """The last two axes that grow are extended piece by piece, which takes one pass and not two."""
    growing = [axis for axis, width in enumerate(widths) if width != (0, 0)]

    def along(axis: int, part: Value) -> Value:
        return concat(_pieces(part, axis, *widths[axis], mode), axis)

    if len(growing) < 2:
        return along(growing[0], x) if growing else x
    *others, outer, inner = growing
    for axis in others:
        x = along(axis, x)
    return concat([along(inner, piece) for piece in _pieces(x, outer, *widths[outer], mode)], outer)


def _pieces(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> list[Value]:
    """Only the borders are gathered, so the inside is read in order."""
    known = constraints()
    known.require(dim_min(before + after, 1), "<=", x.shape[axis], "an empty axis cannot be extended")
    size = x.shape[axis]

    def border(start: Dim, width: Dim, nearest: Dim) -> list[Value]:
        if width == 0:
            return []
        if mode == "edge" and known.prove(size, ">=", 1):
            return [broadcast_to(narrow(x, axis, nearest, 1), replaced(x.shape, axis, width))]
        if mode == "reflect" and known.prove(width, "<", size):
            return [narrow(x, axis, width if nearest == 0 else size - 2, width, -1)]
        if mode == "reflect" and isinstance(width, int) and width <= _NARROW_BORDER:
            period = dim_max(2 * size - 2, 1)
            phases = ((start + step) % period for step in range(width))
            return [concat([narrow(x, axis, dim_min(phase, period - phase), 1) for phase in phases], axis)]
        return [take(x, SOURCES[mode](e.add(iota(width), start), size), axis)]

    return [*border(-before, before, 0), x, *border(size, after, size - 1)]


def roll(x: Value, axis: int, shift: Dim) -> Value:
    if shift == 0:
        return x
    size = x.shape[axis]
    if shift in (1, -1):  # the usual case needs no remainder
        moved = dim_min(size, 1) if shift == 1 else size - dim_min(size, 1)
    else:
        moved = shift % dim_max(size, 1)
    return concat([narrow(x, axis, size - moved, moved), narrow(x, axis, 0, size - moved)], axis)
