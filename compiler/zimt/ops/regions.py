"""What detectors do with boxes: pooling the region in each, and dropping those that overlap a better one."""

import functools
import math
from collections.abc import Sequence

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip, copy_sign
from zimt.ops.control import as_dim, require_false, while_loop
from zimt.ops.indexing import gather, scatter, take, take_along_axis, unstack
from zimt.ops.interpolation import LINEAR, Tap, as_index, taps_around, weighted_pixels
from zimt.ops.networks import widened
from zimt.ops.ranking import top_k
from zimt.ops.reductions import reduce, scan
from zimt.ops.searching import search_sorted
from zimt.ops.selection import nonzero
from zimt.ops.sources import iota
from zimt.ops.splices import pad, stack
from zimt.ops.views import expand_dims, narrow, reshape
from zimt.ops.windows import channels_first, channels_last, pad_image, spatial_shape
from zimt.shapes import dtypes

_GROWTH = 4
_SPARE_SAMPLES = 256  # along a bin, beyond one for each pixel of the image


def coordinates(boxes: Value, count: int = 4) -> list[Value]:
    """The columns of a table of boxes."""
    if boxes.rank < 2:
        raise ShapeError("the boxes must have a row each")
    constraints().require(boxes.shape[-1], "==", count, f"a box has {count} numbers")
    return unstack(boxes, -1)


def _cells(heights: Value, widths: Value) -> tuple[Value, Value, Value]:
    """Lists the cells of grids that differ in size: for each cell its grid, its row and its column."""
    areas = e.mul(heights, widths)
    ends, numbers = scan("add", areas, 0), iota(as_dim(reduce("add", areas), "cells"))
    grids = search_sorted(ends, numbers, after_equals=True)
    within, width = e.sub(numbers, take(e.sub(ends, areas), grids, 0)), take(widths, grids, 0)
    return grids, e.div(within, width), e.rem(within, width)


def _require_bins(boxes: Value, bins: Sequence[int]) -> None:
    if boxes.rank != 2:
        raise ShapeError("the regions must be a matrix, with a row for each")
    if len(bins) != 2 or min(bins) < 1:
        raise ShapeError("the result must have a height and a width of at least 1")


@widened
def roi_align(
    x: Value, boxes: Value, images: Value, bins: Sequence[int], scale: float, samples: int, aligned: bool, combine: str
) -> Value:
    """[boxes, channels, *bins], from boxes (x1, y1, x2, y2) and the number of the image that each is in.

    A bin has `samples` along each axis, or else one for each pixel. "add" averages them. "max" takes their largest
    weighted pixel, as ONNX does.
    """
    sizes = spatial_shape(x, 2)
    _require_bins(boxes, bins)
    e.require_same_shape(images.type, boxes.type.with_shape(boxes.shape[:1]))
    left, top, right, bottom = coordinates(e.sub(e.mul(e.cast(boxes, x.dtype), scale), 0.5 * aligned))
    starts, extents = (top, left), (e.sub(bottom, top), e.sub(right, left))
    steps = [e.div(extent if aligned else e.maximum(extent, 1), n) for extent, n in zip(extents, bins, strict=True)]
    counts = [
        e.full(step.shape, samples, dtypes.i64) if samples > 0 else e.maximum(as_index(e.ceil(step)), 0)
        for step in steps
    ]
    for count, size in zip(counts, sizes, strict=True):
        require_false(reduce("max", e.less(size + _SPARE_SAMPLES, count)), "a region is far larger than its image")
    owners, *cell = _cells(*counts)

    def of_owner(per_box: Value) -> Value:
        return expand_dims(take(per_box, owners, 0), [1, 2])

    taps = []
    for axis, size in enumerate(sizes):
        within = e.div(
            e.add(e.cast(expand_dims(cell[axis], [1, 2]), x.dtype), 0.5), of_owner(e.cast(counts[axis], x.dtype))
        )
        number = e.cast(expand_dims(iota(bins[axis]), [1 - axis]), x.dtype)
        position = e.add(e.mul(e.add(number, within), of_owner(steps[axis])), of_owner(starts[axis]))
        is_near = e.bit_and(e.less_equal(-1, position), e.less_equal(position, size))
        around = taps_around(clip(position, 0, size - 1), LINEAR)
        taps.append([Tap(e.select(is_near, place, -1), weight) for place, weight in around])
    terms = weighted_pixels(channels_last(x), [of_owner(images)], taps, "zeros")
    areas = expand_dims(e.cast(e.mul(*counts), x.dtype), [1, 2, 3])
    start = e.full([boxes.shape[0], *bins, x.shape[1]], 0 if combine == "add" else -math.inf, x.dtype)
    pooled = scatter(start, [owners], functools.reduce(e.FUNCTIONS[combine], terms), combine)
    return channels_first(e.select(e.equal(areas, 0), 0, e.div(pooled, areas) if combine == "add" else pooled))


@widened
def roi_max_pool(x: Value, boxes: Value, bins: Sequence[int], scale: float) -> Value:
    """[boxes, channels, *bins], from boxes (image, x1, y1, x2, y2) that are rounded to pixels. An empty bin gives 0."""
    sizes = spatial_shape(x, 2)
    _require_bins(boxes, bins)
    images, *corners = (expand_dims(column, [1, 2]) for column in coordinates(e.cast(boxes, x.dtype), 5))
    left, top, right, bottom = (_rounded_away(e.mul(corner, scale)) for corner in corners)
    shape = (boxes.shape[0], *bins)

    def per_bin(whole: Value) -> Value:
        return reshape(e.add(as_index(whole), e.full(shape, 0, dtypes.i64)), [shape[0] * math.prod(bins)])

    firsts, counts = [], []
    for axis, (start, end) in enumerate([(top, bottom), (left, right)]):
        step = e.div(e.maximum(e.add(e.sub(end, start), 1), 1), bins[axis])
        number = e.cast(expand_dims(iota(bins[axis]), [1 - axis]), x.dtype)
        edges = e.floor(e.mul(number, step)), e.ceil(e.mul(e.add(number, 1), step))
        first, stop = (clip(per_bin(e.add(edge, start)), 0, sizes[axis]) for edge in edges)
        firsts.append(first)
        counts.append(e.maximum(e.sub(stop, first), 0))
    owners, *cell = _cells(*counts)
    pixels = [e.add(take(first, owners, 0), step) for first, step in zip(firsts, cell, strict=True)]
    framed = pad_image(channels_last(x), [(0, 1), (0, 0)])  # which also copies it into that order
    values = gather(framed, [take(per_bin(images), owners, 0), *pixels])
    pooled = scatter(e.full([counts[0].shape[0], x.shape[1]], -math.inf, x.dtype), [owners], values, "max")
    pooled = e.select(expand_dims(e.equal(e.mul(*counts), 0), [1]), 0, pooled)
    return channels_first(reshape(pooled, [*shape, x.shape[1]]))


def _rounded_away(x: Value) -> Value:
    """Halves go away from zero."""
    return e.trunc(e.add(x, copy_sign(e.full(x.shape, 0.5, x.dtype), x)))


def suppress_overlaps(edges: Sequence[Value], scores: Value, eligible: Value, limit: Value, overlap: Value) -> Value:
    """Greedy non-maximum suppression, as rows of (batch, class, box) with the best of each class first.

    The edges are the lower two and then the upper two, each [batch, boxes]. Scores are [batch, classes, boxes], and the
    eligible ones are the best.
    """
    counts = reduce("add", e.cast(eligible, dtypes.i64), [-1], keepdims=True)
    most = as_dim(e.maximum(reduce("max", counts), 0), "candidates")
    _, order = top_k(e.select(eligible, scores, -math.inf), most, -1)
    ranked = [gather(edge, [expand_dims(iota(scores.shape[0]), [1, 2]), order]) for edge in edges]
    limit = clip(limit, 0, most)

    def falls_short(state: list[Value]) -> Value:
        tried, kept = state
        has_room = e.less(reduce("add", e.cast(kept, dtypes.i64), [-1], keepdims=True), limit)
        return reduce("max", e.bit_and(has_room, e.less(tried, counts)))

    def try_more(state: list[Value]) -> list[Value]:
        """The best few candidates usually reach the limit, so the others are compared only if they do not."""
        tried = e.minimum(e.mul(e.maximum(state[0], limit), _GROWTH), most)
        width = as_dim(tried, "tried")
        boxes = [narrow(edge, -1, 0, width) for edge in ranked]
        kept = _keep_greedily(boxes, e.cast(e.minimum(counts, tried), dtypes.i32), limit, overlap)
        return [tried, pad(kept, [(0, 0), (0, 0), (0, most - width)], False)]

    start = [e.scalar(0, dtypes.i64), e.full(order.shape, False, dtypes.boolean)]
    images, classes, ranks = nonzero(while_loop(falls_short, try_more, start)[1])
    return stack([images, classes, gather(order, [images, classes, ranks])], -1)


def _keep_greedily(edges: Sequence[Value], counts: Value, limit: Value, overlap: Value) -> Value:
    """Which of the ranked boxes stay. Each round keeps the best one left in every class, so memory is linear."""
    most = edges[0].shape[-1]
    # A spare place at the end stands for a class that has no box left.
    boxes = [pad(edge, [(0, 0), (0, 0), (0, 1)]) for edge in edges]
    places = e.cast(iota(most + 1), dtypes.i32)

    def first_of(waiting: Value) -> Value:
        return reduce("min", e.select(waiting, places, most), [-1], keepdims=True)

    def goes_on(state: list[Value]) -> Value:
        rounds, leaders, *_ = state
        return e.bit_and(e.less(rounds, limit), reduce("max", e.less(leaders, most)))

    def keep_leaders(state: list[Value]) -> list[Value]:
        rounds, leaders, standing = state
        shared = _intersection_over_union([take_along_axis(edge, leaders, -1) for edge in boxes], boxes)
        follows = e.less(leaders, places)
        standing = e.bit_and(standing, e.bit_not(e.bit_and(follows, e.less(overlap, shared))))
        return [e.add(rounds, 1), first_of(e.bit_and(standing, follows)), standing]

    standing = e.less(places, counts)
    _, leaders, standing = while_loop(goes_on, keep_leaders, [e.scalar(0, dtypes.i64), first_of(standing), standing])
    return narrow(e.bit_and(standing, e.less(places, leaders)), -1, 0, most)


def _intersection_over_union(a: Sequence[Value], b: Sequence[Value]) -> Value:
    def area(edges: Sequence[Value]) -> Value:
        return e.mul(*(e.maximum(e.sub(edges[axis + 2], edges[axis]), 0) for axis in (0, 1)))

    common = area([*map(e.maximum, a[:2], b[:2]), *map(e.minimum, a[2:], b[2:])])
    return e.div(common, e.sub(e.add(e.rounded(area(a)), e.rounded(area(b))), e.rounded(common)))
