"""Patches of an image that convolution does not cover: moved ones, and ones that are added back up."""

from collections.abc import Sequence

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.convolution import conv, overlap_add
from zimt.ops.indexing import axis_iota, unstack
from zimt.ops.interpolation import LINEAR, interpolate, taps_around
from zimt.ops.networks import widened
from zimt.ops.splices import pad
from zimt.ops.views import move_axes, narrow, reshape
from zimt.ops.windows import Slide, channels_first, spatial_shape
from zimt.shapes import Dim, Shape, dim_max, product


def _counts(slides: Sequence[Slide], sizes: Sequence[Dim]) -> Shape:
    counts = tuple(slide.windows_in(size) for slide, size in zip(slides, sizes, strict=True))
    for count in counts:
        constraints().require(count, ">=", 0, "the window is so much larger than the image that a size is negative")
    return counts


def _share(size: Dim, parts: Dim, complaint: str) -> Dim:
    constraints().require(parts, ">=", 1, complaint)
    constraints().require(size % parts, "==", 0, complaint)
    return constraints().resolve(size) // parts


@widened
def fold(columns: Value, sizes: Sequence[Dim], slides: Sequence[Slide]) -> Value:
    """Adds [batch, channels * taps, windows] up into an image of the given sizes."""
    (batch, rows, windows), rank = columns.shape, len(slides)
    taps, counts = [slide.taps for slide in slides], _counts(slides, sizes)
    constraints().require(windows, "==", product(counts), "the columns must be as many as the image has windows")
    channels = _share(rows, product(taps), "the taps of a window must divide the rows")
    image = move_axes(reshape(columns, [batch, channels, *taps, *counts]), range(2, rank + 2), range(rank))
    for axis, (slide, size) in enumerate(zip(slides, sizes, strict=True), -rank):
        image = overlap_add(move_axes(image, [0], [-1]), image.rank + axis - 1, image.rank - 1, slide)
        widths: list[tuple[Dim, Dim]] = [(0, 0)] * image.rank
        widths[axis] = (0, dim_max(slide.before + size - image.shape[axis], 0))
        image = narrow(pad(image, widths), axis, slide.before, size)
    return image


@widened
def deformable_conv(
    x: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None,
    mask: Value | None,
    slides: Sequence[Slide],
    groups: int,
    offset_groups: int,
) -> Value:
    """Each tap is moved by [batch, offset groups * taps * axes, *windows], and scaled by a mask without the axes."""
    rank, (batch, channels, *_) = len(slides), x.shape
    counts, taps = _counts(slides, spatial_shape(x, rank)), [slide.taps for slide in slides]
    points = (batch, *counts, *taps, offset_groups)

    def at_points(table: Value, per_point: int) -> Value:
        e.require_same_shape(table.type, x.type.with_shape([batch, offset_groups * product(taps) * per_point, *counts]))
        split = reshape(e.cast(table, x.dtype), [batch, offset_groups, *taps, per_point, *counts])
        return move_axes(split, [*range(2, rank + 2), 1, rank + 2], range(-rank - 2, 0))

    around = []
    for axis, slide in enumerate(slides):
        window, tap = axis_iota(points, 1 + axis), axis_iota(points, 1 + rank + axis)
        unmoved = e.sub(e.add(e.mul(window, slide.stride), e.mul(tap, slide.dilation)), slide.before)
        moved = e.add(e.cast(unmoved, x.dtype), unstack(at_points(offsets, rank), -1)[axis])
        around.append(taps_around(moved, LINEAR))
    per_offset = _share(channels, offset_groups, "the offset groups must divide the channels")
    image = move_axes(reshape(x, [batch, offset_groups, per_offset, *x.shape[2:]]), [2], [-1])
    samples = interpolate(image, [axis_iota(points, 0), axis_iota(points, len(points) - 1)], around, "zeros")
    samples = e.mul(samples, at_points(mask, 1)) if mask else samples
    # The taps become channels of a pointwise convolution.
    per_group = _share(channels, groups, "the groups must divide the channels")
    by_group = move_axes(reshape(samples, [batch, *counts, product(taps), groups, per_group]), [-2], [-3])
    columns = channels_first(reshape(by_group, [batch, *counts, product(taps) * channels]))
    flat = reshape(move_axes(weight, [1], [-1]), [weight.shape[0], product(weight.shape[1:]), *[1] * rank])
    return conv(columns, flat, bias, [Slide(1)] * rank, groups)
