"""Convolution and pooling, and the attributes that they share."""

from collections.abc import Sequence
from typing import Any

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import choose, require_count
from zimt.frontends.onnx.registry import op, takes_attributes_of
from zimt.graph import Value, constraints
from zimt.ops import convolution, pooling
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import arange
from zimt.ops.reductions import mean, reduce
from zimt.ops.views import reshape
from zimt.ops.windows import Slide, slides_of, spatial_shape
from zimt.shapes import Dim, Shape, dim_max, product
from zimt.shapes.types import row_major_strides

_IS_SAME = {"NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}


def read_slides(
    x: Value,
    weight: Value | None = None,
    *,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Slide]:
    taps = weight.shape[2:] if weight else tuple(kernel_shape)
    rank, is_same = len(taps), choose("auto_pad", auto_pad, _IS_SAME)
    sizes = spatial_shape(x, rank)
    require_count("axes of kernel_shape", kernel_shape or taps, rank)
    for stated, size in zip(kernel_shape, taps, strict=False):
        constraints().require(size, "==", stated, "the weight does not have the kernel_shape")
    is_explicit = auto_pad == "NOTSET"
    widths = tuple(pads) if pads and is_explicit else (0,) * 2 * rank
    require_count("pads", widths, 2 * rank)
    ones = [1] * rank
    slides = slides_of(
        taps, strides or ones, dilations or ones, widths[:rank], widths[rank:], ceil_mode * is_explicit > 0
    )
    if not is_same:
        return slides
    return [slide.padded_to_cover(size, auto_pad == "SAME_UPPER") for slide, size in zip(slides, sizes, strict=True)]


@op("Conv")
@takes_attributes_of(read_slides)
def conv(x: Value, weight: Value, bias: Value | None = None, *, group: int = 1, **window: Any) -> Value:
    return convolution.conv(x, weight, bias, read_slides(x, weight, **window), group)


@op("ConvTranspose")
@takes_attributes_of(read_slides)
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **window: Any,
) -> Value:
    is_same = choose("auto_pad", auto_pad, _IS_SAME)
    slides = read_slides(x, weight, auto_pad="VALID" if is_same else auto_pad, **window)
    sizes, extra = x.shape[2:], output_padding or [0] * len(slides)
    if not (output_shape or is_same):
        return convolution.conv_transpose(x, weight, bias, convolution.lengthened(slides, extra), group)
    # Exporters also list the batch and the channels.
    wanted: Sequence[Dim] = output_shape[-len(slides) :]
    wanted = wanted or [size * slide.stride for size, slide in zip(sizes, slides, strict=True)]
    require_count("sizes in output_shape", wanted, len(slides))
    unpadded = convolution.lengthened([slide.padded_by(0) for slide in slides], extra)
    padded = [_padded_to_give(*axis, auto_pad == "SAME_UPPER") for axis in zip(unpadded, sizes, wanted, strict=True)]
    return convolution.conv_transpose(x, weight, bias, padded, group)


def _padded_to_give(slide: Slide, size: Dim, wanted: Dim, odd_after: bool) -> Slide:
    """A result that is too short grows at its end."""
    excess = convolution.transposed_size(size, slide) - wanted
    before = slide.padded_by(dim_max(excess, 0), odd_after).before
    return slide._replace(before=before, after=slide.after + excess - before)


@op("MaxPool")
@takes_attributes_of(read_slides)
def max_pool(x: Value, *, storage_order: int = 0, outputs: int, **window: Any) -> list[Value]:
    slides = read_slides(x, **window)
    if outputs == 1:
        return [pooling.max_pool(x, slides)]
    positions, spatial = pooling.max_pool_positions(x, slides), x.shape[2:]
    starts = e.mul(arange(0, product(x.shape[:2]), 1), product(spatial))
    positions = _in_column_major(positions, spatial) if storage_order else positions
    return [pooling.max_pool(x, slides), e.add(positions, reshape(starts, [*x.shape[:2], *[1] * len(spatial)]))]


def _in_column_major(positions: Value, shape: Shape) -> Value:
    result = e.rem(positions, shape[-1])
    for size, stride in zip(shape[-2::-1], row_major_strides(shape)[-2::-1], strict=True):
        result = e.add(e.mul(result, size), e.rem(e.div(positions, stride), size))
    return result


@op("AveragePool")
@takes_attributes_of(read_slides)
def average_pool(x: Value, *, count_include_pad: int = 0, **window: Any) -> Value:
    return pooling.average_pool(x, read_slides(x, **window), bool(count_include_pad))


def _powers(x: Value, p: float) -> Value:
    if p <= 0:
        raise ShapeError(f"p is {p}, but must be positive")
    return e.power(e.absolute(e.widen(x)), p)


def _root(total: Value, p: float) -> Value:
    return e.sqrt(total) if p == 2 else e.power(total, 1 / p)


@op("LpPool")
@takes_attributes_of(read_slides)
def lp_pool(x: Value, *, p: float = 2, **window: Any) -> Value:
    return e.cast(_root(pooling.sum_pool(_powers(x, p), read_slides(x, **window)), p), x.dtype)


@op("GlobalLpPool")
def global_lp_pool(x: Value, p: float = 2) -> Value:
    return e.cast(_root(reduce("add", _powers(x, p), range(2, x.rank), keepdims=True), p), x.dtype)


@op("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce("max", x, range(2, x.rank), keepdims=True)


@op("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return mean(x, range(2, x.rank), keepdims=True)
