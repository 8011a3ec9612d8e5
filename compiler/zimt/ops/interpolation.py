"""Values between the elements of a tensor: resizing an axis, and sampling an image at given points."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip, square
from zimt.ops.borders import SOURCES
from zimt.ops.control import as_dim
from zimt.ops.indexing import axis_iota, gather, take, unstack
from zimt.ops.networks import widened
from zimt.ops.reductions import reduce
from zimt.ops.sources import iota
from zimt.ops.views import broadcast_to, expand_dims, replaced, reshape
from zimt.ops.windows import channels_first, channels_last, pad_image, spatial_shape
from zimt.shapes import Dim, dtypes

_FARTHEST = 2.0**40  # positions are held to this, so that they fit an integer


class Filter(NamedTuple):
    """How much an element weighs, by its distance from a position."""

    radius: int
    weight: Callable[[Value], Value]


LINEAR = Filter(1, lambda distance: e.maximum(e.sub(1, distance), 0))


def cubic(slope: float = -0.75) -> Filter:
    """Keys' filter, with the given slope at a distance of 1."""

    def weight(distance: Value) -> Value:
        near = e.add(e.mul(e.sub(e.mul(distance, slope + 2), slope + 3), square(distance)), 1)
        far = e.mul(e.mul(e.sub(distance, 1), square(e.minimum(e.sub(distance, 2), 0))), slope)
        return e.select(e.less_equal(distance, 1), near, far)

    return Filter(2, weight)


def as_index(whole: Value) -> Value:
    return e.cast(clip(whole, -_FARTHEST, _FARTHEST), dtypes.i64)


def repeat(x: Value, axis: int, times: Dim) -> Value:
    """Each element along the axis, so many times in a row."""
    if times == 1:
        return x
    spread = broadcast_to(expand_dims(x, [axis + 1]), replaced(x.shape, axis, x.shape[axis], times))
    return reshape(spread, replaced(x.shape, axis, x.shape[axis] * times))


def resample(
    x: Value, axis: int, positions: Value, filter: Filter, widening: Value | None = None, inside_only: bool = False
) -> Value:
    """The float tensor at a vector of positions along one axis.

    A scalar `widening` stretches the filter, against aliasing. The edges go on for ever, unless `inside_only`.
    """
    size = x.shape[axis]
    reach: Dim = filter.radius
    if widening:
        widening = clip(widening, 1, 2 * size + 1)  # with more, the result has no elements
        reach = as_dim(e.maximum(as_index(e.ceil(e.mul(widening, filter.radius))), 1), "reach", low=1)
    taps = e.add(expand_dims(e.sub(iota(2 * reach), reach - 1), [1]), as_index(e.floor(positions)))
    distances = e.absolute(e.sub(e.cast(taps, positions.dtype), positions))
    weights, inside = filter.weight(e.div(distances, widening) if widening else distances), clip(taps, 0, size - 1)
    if inside_only:
        weights = e.select(e.equal(taps, inside), weights, 0)
    if widening or inside_only:
        total = reduce("add", weights, [0])
        weights = e.div(weights, e.select(e.equal(total, 0), 1, total))
    aligned = expand_dims(e.cast(weights, x.dtype), range(2, x.rank - axis + 1))
    return reduce("add", e.mul(take(x, inside, axis), aligned), [axis])


class Tap(NamedTuple):
    place: Value
    weight: Value


def taps_around(positions: Value, filter: Filter | None) -> list[Tap]:
    """The elements that each position reads along an endless axis. Without a filter, that is the nearest."""
    if filter is None:
        return [Tap(as_index(e.round_even(positions)), e.scalar(1, positions.dtype))]
    positions = clip(positions, -_FARTHEST, _FARTHEST)
    below = e.floor(positions)
    fraction, index = e.sub(positions, below), e.cast(below, dtypes.i64)
    steps = range(1 - filter.radius, filter.radius + 1)
    return [Tap(e.add(index, step), filter.weight(e.absolute(e.sub(fraction, step)))) for step in steps]


def weighted_pixels(
    image: Value, leading: Sequence[Value], taps: Sequence[Sequence[Tap]], border: str
) -> Iterator[Value]:
    """The terms of an interpolation in [*leading, *spatial, channels], each [*points, channels].

    The border is "zeros", or a mode of `borders`.
    """
    if border == "zeros":  # a frame, since a weight of 0 would not hide a NaN
        image, border = pad_image(image, [(1, 1)] * len(taps)), "edge"
        taps = [[tap._replace(place=e.add(tap.place, 1)) for tap in axis] for axis in taps]
    sizes = image.shape[len(leading) : -1]
    for corner in itertools.product(*taps):
        indices = [SOURCES[border](tap.place, size) for tap, size in zip(corner, sizes, strict=True)]
        weight = functools.reduce(e.mul, (tap.weight for tap in corner))
        yield e.mul(gather(image, [*leading, *indices]), expand_dims(e.cast(weight, image.dtype), [-1]))


def interpolate(image: Value, leading: Sequence[Value], taps: Sequence[Sequence[Tap]], border: str) -> Value:
    return functools.reduce(e.add, weighted_pixels(image, leading, taps, border))


@widened
def grid_sample(x: Value, grid: Value, filter: Filter | None, border: str, align_corners: bool) -> Value:
    """The grid is [batch, *points, axes], with the last spatial axis first, and the image spans -1 to 1."""
    sizes = spatial_shape(x, grid.rank - 2)
    constraints().require(grid.shape[0], "==", x.shape[0], "the batch sizes differ")
    constraints().require(grid.shape[-1], "==", len(sizes), "the grid must have a coordinate for each spatial axis")
    taps = []
    for size, coordinate in zip(sizes, reversed(unstack(e.widen(grid), -1)), strict=True):
        doubled = e.add(coordinate, 1)
        doubled = e.mul(doubled, size - 1) if align_corners else e.sub(e.mul(doubled, size), 1)
        taps.append(taps_around(e.mul(doubled, 0.5), filter))
    return channels_first(interpolate(channels_last(x), [axis_iota(grid.shape[:-1], 0)], taps, border))


@widened
def affine_grid(theta: Value, sizes: Sequence[Dim], align_corners: bool) -> Value:
    """The grid that samples an image through [batch, axes, axes + 1] matrices."""
    rank = len(sizes)
    matrices = broadcast_to(theta, [*theta.shape[:1], rank, rank + 1])
    *factors, grid = (expand_dims(column, range(1, rank + 1)) for column in unstack(matrices, -1))
    for axis, (size, factor) in enumerate(zip(sizes, reversed(factors), strict=True)):
        doubled = e.cast(e.mul(axis_iota((*sizes, 1), axis), 2), theta.dtype)
        span = e.maximum(e.scalar(size - align_corners, theta.dtype), 1)
        grid = e.add(grid, e.mul(factor, e.sub(e.div(e.add(doubled, not align_corners), span), 1)))
    return grid
