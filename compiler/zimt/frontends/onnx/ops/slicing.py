"""Ops that cut tensors apart, join them or pad them."""

import itertools
import math
from collections.abc import Sequence

from zimt.errors import ProgramError
from zimt.frontends.onnx.arguments import Integers, choose, dims, fixed, known_dims, require_count, scalar
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import borders, splices
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip
from zimt.ops.views import from_start, narrow, normalize_axes, normalize_axis, slice_axis
from zimt.shapes import Dim, ceil_div, dim_max, dtypes

_PAST_ANY_END = 1 << 61  # exporters write "to the end" as a number near the limits of int64


@op("Slice")
def slice_(
    x: Value, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Value | None = None
) -> Value:
    firsts, stops = _positions(starts), _positions(ends)
    chosen = normalize_axes(range(len(firsts)) if axes is None else fixed(axes, "axes"), x.rank)
    strides = [1] * len(firsts) if steps is None else fixed(steps, "steps")
    for what, items in ("ends", stops), ("axes", chosen), ("steps", strides):
        require_count(what, items, len(firsts))
    for axis, start, stop, step in zip(chosen, firsts, stops, strides, strict=True):
        size = x.shape[axis]
        start, stop = (_without_sentinel(position, size) for position in (start, stop))
        if step < 0:
            start = dim_max(from_start(start, size), 0)  # ONNX keeps the first element, where Python keeps none
        x = slice_axis(x, axis, start, stop, step)
    return x


def _positions(integers: Integers) -> list[Dim]:
    if isinstance(integers, Value) and known_dims(integers) is None:
        integers = clip(e.cast(integers, dtypes.i64), -_PAST_ANY_END, _PAST_ANY_END)  # so that sums cannot overflow
    return dims(integers, low=-math.inf)


def _without_sentinel(position: Dim, size: Dim) -> Dim:
    if isinstance(position, int) and abs(position) >= _PAST_ANY_END:
        return size if position > 0 else -size - 1
    return position


@op("Split")
def split(
    x: Value, split: Integers | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> list[Value]:
    size = x.shape[normalize_axis(axis, x.rank)]
    if split is not None:
        lengths = dims(split)
    elif num_outputs is None:
        lengths = [size // outputs] * outputs
    elif num_outputs == outputs:
        lengths = [ceil_div(size, outputs)] * (outputs - 1)
        lengths.append(size - sum(lengths))
    else:
        raise ProgramError(f"num_outputs is {num_outputs}, but the node has {outputs} outputs")
    require_count("parts", lengths, outputs)
    for length in lengths:
        constraints().require(length, ">=", 0, "the size of a part is negative")
    constraints().require(sum(lengths), "==", size, "the parts must add up to the size of the axis")
    ends = itertools.accumulate(lengths)
    return [narrow(x, axis, end - length, length) for length, end in zip(lengths, ends, strict=True)]


@op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return splices.concat(parts, axis)


@op("Pad")
def pad(
    x: Value, pads: Integers, value: Value | float | None = None, axes: Value | None = None, mode: str = "constant"
) -> Value:
    """A negative amount removes elements."""
    from_inside = choose("mode", mode, {"constant": False, "edge": True, "reflect": True, "wrap": True})
    chosen = normalize_axes(range(x.rank) if axes is None else fixed(axes, "axes"), x.rank)
    amounts = dims(pads, low=-math.inf)
    require_count("pads", amounts, 2 * len(chosen))
    added: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    removed = added.copy()
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        added[axis], removed[axis] = (dim_max(before, 0), dim_max(after, 0)), (dim_max(-before, 0), dim_max(-after, 0))
    if not from_inside:
        return _cropped(splices.pad(x, added, scalar(value) if isinstance(value, Value) else value or 0), removed)
    return borders.extend(_cropped(x, removed), added, mode)


def _cropped(x: Value, widths: Sequence[tuple[Dim, Dim]]) -> Value:
    for axis, (before, after) in enumerate(widths):
        constraints().require(before + after, "<=", x.shape[axis], "negative pads remove more elements than there are")
        x = narrow(x, axis, before, x.shape[axis] - before - after)
    return x
