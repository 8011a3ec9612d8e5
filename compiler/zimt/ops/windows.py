"""Sliding windows over an image, which convolution and pooling are written on.

An image is [..., *spatial, channels]. With the channels last, each tap of a window is a contiguous run.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Graph, Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel.expr import Expr
from zimt.ops.sources import uniform_value
from zimt.ops.splices import UpdateSlice, pad
from zimt.ops.views import Broadcast, Reshape, concrete, move_axes
from zimt.shapes import Dim, Shape, TensorType, ceil_div, dim_max, dim_min, symbol
from zimt.shapes.dtypes import Array

_n = symbol("n")


@primitive(Kind.VIEW)
class Windows(Primitive):
    """[..., *spatial, channels] as [..., *counts, *taps, channels]. All the elements that it reads must exist."""

    counts: Shape
    taps: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    samples = (
        Sample("f32[2*n + 4, m]", counts=(_n,), taps=(3,), strides=(2,), dilations=(2,)),
        Sample("i8[m, n + 1, 7, 3]", counts=(_n, 2), taps=(2, 3), strides=(1, 3), dilations=(1, 1)),
    )

    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape((*x.shape[: -1 - len(self.taps)], *self.counts, *self.taps, x.shape[-1]))

    def reference(self, x: Array) -> Array:
        grids = np.indices(concrete(self.counts + self.taps), sparse=True)
        return x[(..., *self._positions(grids), slice(None))]  # type: ignore[arg-type]

    def element(self, index: Shape, x: Operand) -> Expr:
        leading = -1 - 2 * len(self.taps)
        return x[(*index[:leading], *self._positions(index[leading:-1]), index[-1])]

    def _positions(self, index: Shape) -> Shape:
        axes = zip(index, index[len(self.taps) :], self.strides, self.dilations, strict=False)
        return tuple(window * stride + tap * dilation for window, tap, stride, dilation in axes)


class Slide(NamedTuple):
    """How a window moves along one spatial axis."""

    taps: Dim
    stride: int = 1
    dilation: int = 1
    before: Dim = 0  # padding
    after: Dim = 0
    ceil: bool = False  # the last window may overhang the padding, if it starts before the padding does

    @property
    def span(self) -> Dim:
        return (self.taps - 1) * self.dilation + 1

    def windows_in(self, size: Dim) -> Dim:
        reach = self.after - self.span + self.stride
        if self.ceil:
            return ceil_div(self.before + size + dim_min(reach, 0), self.stride)
        return (self.before + size + reach) // self.stride

    def padded_to_cover(self, size: Dim, odd_after: bool = True) -> "Slide":
        """With the "same" padding, which gives a window for each stride of the size."""
        total = dim_max((ceil_div(size, self.stride) - 1) * self.stride + self.span - size, 0)
        return self.padded_by(total, odd_after)

    def padded_by(self, total: Dim, odd_after: bool = True) -> "Slide":
        before = total // 2 if odd_after else total - total // 2
        return self._replace(before=before, after=total - before)


def slides_of(
    taps: Shape, strides: Sequence[int], dilations: Sequence[int], before: Shape, after: Shape, ceil: bool = False
) -> list[Slide]:
    """Checks a user's settings, which have one entry for each spatial axis."""
    for what, items in ("strides", strides), ("dilations", dilations), ("paddings", before), ("paddings", after):
        if len(items) != len(taps):
            raise ShapeError(f"the number of {what} is {len(items)}, but the window has {len(taps)} axes")
    if min((*strides, *dilations), default=1) < 1:
        raise ShapeError("strides and dilations must be at least 1")
    for size in taps:
        constraints().require(size, ">=", 1, "a window is empty")
    for width in *before, *after:
        constraints().require(width, ">=", 0, "a padding is negative")
    return [Slide(*axis, ceil=ceil) for axis in zip(taps, strides, dilations, before, after, strict=True)]


def spatial_shape(x: Value, rank: int) -> Shape:
    """Of [batch, channels, *spatial], which is how every front end spells an image."""
    if rank < 1 or x.rank != rank + 2:
        raise ShapeError(f"a window of {rank} axes does not suit an input of a batch, channels and {x.rank - 2} more")
    return x.shape[2:]


def channels_last(x: Value) -> Value:
    return move_axes(x, [1], [-1])


def channels_first(x: Value) -> Value:
    return move_axes(x, [-1], [1])


def pad_image(image: Value, widths: Sequence[tuple[Dim, Dim]], fill: Value | float = 0) -> Value:
    if all(width == (0, 0) for width in widths):
        return image
    return pad(image, [*[(0, 0)] * (image.rank - len(widths) - 1), *widths, (0, 0)], fill)


def padding_of(value: Value) -> Any:
    """The constant that the value puts around an image, or None. It costs one test for all the channels of a pixel."""
    if not isinstance(value.op, UpdateSlice):
        return None
    base, image = value.operands
    return uniform_value(base) if set(value.op.steps) == {1} and base.shape[-1] == image.shape[-1] else None


def without_zero_padding(value: Value) -> tuple[Value, list[tuple[Dim, Dim]]]:
    """An image of the same batch, and the widths that pad each of its axes to give the value."""
    if not isinstance(value.op, UpdateSlice) or padding_of(value) != 0 or value.shape[0] != value.operands[1].shape[0]:
        return value, [(0, 0)] * value.rank
    axes = zip(value.op.starts, value.operands[1].shape, value.shape, strict=True)
    return value.operands[1], [(start, whole - size - start) for start, size, whole in axes]


def windows(image: Value, slides: Sequence[Slide], fill: Value | float = 0) -> Value:
    """[..., *counts, *taps, channels], with `fill` wherever a window leaves the image."""
    counts = tuple(
        slide.windows_in(size) for slide, size in zip(slides, image.shape[-1 - len(slides) : -1], strict=True)
    )
    for count in counts:
        constraints().require(count, ">=", 0, "the window is so much larger than the input that a size is negative")
    padded = pad_image(image, [(s.before, s.after + (s.stride - 1) * s.ceil) for s in slides], fill)
    taps, strides, dilations = zip(*((s.taps, s.stride, s.dilation) for s in slides), strict=True)
    return emit(Windows(counts, taps, strides, dilations), padded)


def tap_axes(slides: Sequence[Slide]) -> range:
    """Of what `windows` gives."""
    return range(-1 - len(slides), -1)


def has_windows(graph: Graph) -> bool:
    bodies = (body for node in graph.nodes for body in vars(node.op).values() if isinstance(body, Graph))
    return any(isinstance(node.op, Windows) for node in graph.nodes) or any(map(has_windows, bodies))


def windows_under(factor: Value) -> Value | None:
    """The windows that an operand of a product lists, if the product is a convolution's."""
    while isinstance(factor.op, Broadcast | Reshape):
        (factor,) = factor.operands
    return factor if isinstance(factor.op, Windows) else None


def has_groups(factor: Value) -> bool:
    """Whether it lists windows with an axis of groups before the batch."""
    patches = windows_under(factor)
    return bool(patches and isinstance(patches.op, Windows) and patches.rank > 2 * len(patches.op.taps) + 2)
