"""Convolution as a product of windows and weights. The windows are a view, so they are never stored whole.

Inputs and results are [batch, channels, *spatial]. The work is done with the channels last, and a pass removes the
transposes between one layer and the next.
"""

import functools
from collections.abc import Sequence

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.networks import widened
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.splices import update_slice
from zimt.ops.views import broadcast_to, expand_dims, flip, move_axes, narrow, replaced, reshape, squeeze, transpose
from zimt.ops.windows import Slide, channels_first, channels_last, pad_image, spatial_shape, windows
from zimt.shapes import Dim, Shape, dim_max, product


@widened
def conv(x: Value, weight: Value, bias: Value | None, slides: Sequence[Slide], groups: int = 1) -> Value:
    """The weight is [outputs, channels / groups, *taps]."""
    spatial_shape(x, len(slides))
    outputs, inputs, *taps = weight.shape
    by_group = reshape(e.cast(weight, x.dtype), [groups, _share(outputs, groups, "outputs"), inputs, *taps])
    constraints().require(x.shape[1], "==", inputs * groups, "the input's channels do not suit the weight")
    return _finished(_convolve(channels_last(x), move_axes(by_group, [1, 2], [-1, -2]), slides), bias)


@widened
def conv_transpose(x: Value, weight: Value, bias: Value | None, slides: Sequence[Slide], groups: int = 1) -> Value:
    """The weight is [channels, outputs / groups, *taps]. Padding is cut off the result; negative padding adds to it."""
    spatial_shape(x, len(slides))
    channels, outputs, *taps = weight.shape
    by_group = reshape(e.cast(weight, x.dtype), [groups, _share(channels, groups, "channels"), outputs, *taps])
    constraints().require(x.shape[1], "==", channels, "the input's channels do not suit the weight")
    phases_are_alike = all(s.stride == 1 or (s.dilation == 1 and s.taps % s.stride == 0) for s in slides)
    image = (_by_phase if phases_are_alike else _by_tap)(channels_last(x), by_group, slides)
    image = pad_image(image, [(dim_max(-s.before, 0), dim_max(-s.after, 0)) for s in slides])
    for axis, slide in enumerate(slides, 1):
        size = transposed_size(x.shape[axis + 1], slide)
        constraints().require(size, ">=", 0, "the padding is so large that a size is negative")
        image = narrow(image, axis, dim_max(slide.before, 0), size)
    return _finished(image, bias)


def transposed_size(size: Dim, slide: Slide) -> Dim:
    return (size - 1) * slide.stride + slide.span - slide.before - slide.after


def lengthened(slides: Sequence[Slide], output_padding: Sequence[int]) -> list[Slide]:
    """For a transposed convolution whose result goes on for so much more."""
    if len(output_padding) != len(slides) or min(output_padding) < 0:
        raise ShapeError(f"the output padding must be {len(slides)} sizes, none of them negative")
    return [slide._replace(after=slide.after - more) for slide, more in zip(slides, output_padding, strict=True)]


def _share(count: Dim, groups: int, what: str) -> Dim:
    if groups < 1:
        raise ShapeError("there must be a group")
    constraints().require(count % groups, "==", 0, f"the groups must divide the {what}")
    return constraints().resolve(count) // groups


def _finished(image: Value, bias: Value | None) -> Value:
    if bias is not None:
        if bias.rank != 1:
            raise ShapeError("the bias must be a vector")
        constraints().require(bias.shape[0], "==", image.shape[-1], "the bias must have an element for each output")
        image = e.add(image, e.cast(bias, image.dtype))
    return channels_first(image)


def _convolve(image: Value, weight: Value, slides: Sequence[Slide]) -> Value:
    """The weight is [groups, *taps, inputs, outputs], and the result [batch, *counts, groups * outputs]."""
    groups, *taps, inputs, outputs = weight.shape
    if groups == 1:
        return _times_windows(image, squeeze(weight, [0]), slides)
    if inputs == 1:  # depthwise: there is no matrix to share, so vectors run along the channels
        in_order = reshape(move_axes(weight, [0], [-2]), [weight.type.size])  # which lays a constant out afresh
        factors = reshape(in_order, [*taps, groups, outputs])
        terms = e.mul(expand_dims(windows(image, slides), [-1]), factors)
        result = reduce("add", terms, range(-2 - len(taps), -2))
    else:
        apart = move_axes(reshape(image, [*image.shape[:-1], groups, inputs]), [-2], [0])
        result = move_axes(_times_windows(apart, weight, slides), [0], [-2])
    return reshape(result, [*result.shape[:-2], groups * outputs])


def _times_windows(image: Value, weight: Value, slides: Sequence[Slide]) -> Value:
    return matmul(*as_matrices(windows(image, slides), weight, slides))


def as_matrices(patches: Value, weight: Value, slides: Sequence[Slide]) -> tuple[Value, Value]:
    """Windows, and a weight of [*taps, inputs, outputs]. Any axes before its taps match the image's first."""
    first_tap = -2 - len(slides)
    depth = product(weight.shape[first_tap:-1])
    matrix = reshape(weight, [*weight.shape[:first_tap], *[1] * len(slides), depth, weight.shape[-1]])
    return reshape(patches, [*patches.shape[: first_tap + 1], depth]), matrix


def _by_phase(image: Value, weight: Value, slides: Sequence[Slide]) -> Value:
    """The outputs within one stride use different taps on the same inputs, so they are columns of one convolution."""
    rank, (groups, inputs, outputs) = len(slides), weight.shape[:3]
    taps, phases = [s.taps // s.stride for s in slides], [s.stride for s in slides]
    split = reshape(weight, [groups, inputs, outputs, *_interleaved(taps, phases)])
    tap_axes, phase_axes = range(3, split.rank, 2), range(4, split.rank, 2)
    ordered = transpose(flip(split, tap_axes), [0, *tap_axes, 1, *phase_axes, 2])
    full = [Slide(count, dilation=s.dilation) for count, s in zip(taps, slides, strict=True)]
    full = [slide._replace(before=slide.span - 1, after=slide.span - 1) for slide in full]
    result = _convolve(image, reshape(ordered, [groups, *taps, inputs, product(phases) * outputs]), full)
    batch, *counts, _ = result.shape
    columns = reshape(result, [batch, *counts, groups, *phases, outputs])
    pixels = move_axes(columns, range(rank + 2, 2 * rank + 2), range(2, 2 * rank + 1, 2))
    return reshape(pixels, [batch, *map(product, zip(counts, phases, strict=True)), groups * outputs])


def _interleaved(first: Sequence[Dim], second: Sequence[Dim]) -> Shape:
    return tuple(size for pair in zip(first, second, strict=True) for size in pair)


def _by_tap(image: Value, weight: Value, slides: Sequence[Slide]) -> Value:
    """Each input is multiplied by every tap, and then each output gathers the products that land on it."""
    rank, (groups, inputs, outputs, *taps) = len(slides), weight.shape
    pointwise = reshape(move_axes(weight, [2], [-1]), [groups, *[1] * rank, inputs, product(taps) * outputs])
    result = _convolve(image, pointwise, [Slide(1)] * rank)
    result = move_axes(reshape(result, [*image.shape[:-1], groups, *taps, outputs]), [rank + 1], [-2])
    for axis, slide in enumerate(slides, 1):
        result = overlap_add(result, axis, rank + 1, slide)
    return reshape(result, [*result.shape[:-2], groups * outputs])


def overlap_add(products: Value, axis: int, tap_axis: int, slide: Slide) -> Value:
    shape = replaced(products.shape, tap_axis)
    size = dim_max((shape[axis] - 1) * slide.stride + slide.span, 0)
    zeros = broadcast_to(e.scalar(0, products.dtype), replaced(shape, axis, size))
    steps = [slide.stride if other == axis else 1 for other in range(len(shape))]

    def placed(tap: int) -> Value:
        own = squeeze(narrow(products, tap_axis, tap, 1), [tap_axis])
        return update_slice(zeros, own, replaced([0] * len(shape), axis, tap * slide.dilation), steps)

    return functools.reduce(e.add, map(placed, range(constraints().specialize(slide.taps))))
