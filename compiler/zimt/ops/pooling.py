"""Pooling of [batch, channels, *spatial], as a reduction over the taps of windows."""

from collections.abc import Sequence

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_nan
from zimt.ops.networks import widened
from zimt.ops.reductions import reduce
from zimt.ops.sources import iota
from zimt.ops.views import expand_dims, reshape, strided_slice
from zimt.ops.windows import Slide, channels_first, channels_last, spatial_shape, tap_axes, windows
from zimt.shapes import dtypes, product


def _pool(combine: str, x: Value, slides: Sequence[Slide], fill: float) -> Value:
    spatial_shape(x, len(slides))
    return reduce(combine, windows(channels_last(x), slides, fill), tap_axes(slides))


@widened
def max_pool(x: Value, slides: Sequence[Slide]) -> Value:
    return channels_first(_pool("max", x, slides, dtypes.extremes(x.dtype)[0]))


def max_pool_positions(x: Value, slides: Sequence[Slide]) -> Value:
    """Where in its channel each window's first maximum stands, in row-major order. A NaN beats every number."""
    spatial, taps, nowhere = spatial_shape(x, len(slides)), tap_axes(slides), dtypes.extremes(dtypes.i64)[1]
    elements = windows(channels_last(x), slides)
    hit = e.equal(elements, expand_dims(channels_last(max_pool(x, slides)), taps))
    if x.dtype in dtypes.FLOATS:
        hit = e.bit_or(hit, is_nan(elements))
    positions = windows(reshape(iota(product(spatial)), [*spatial, 1]), slides, nowhere)
    return channels_first(reduce("min", e.select(hit, positions, nowhere), taps))


@widened
def sum_pool(x: Value, slides: Sequence[Slide]) -> Value:
    return channels_first(_pool("add", x, slides, 0))


@widened
def average_pool(x: Value, slides: Sequence[Slide], count_padding: bool) -> Value:
    """What overhangs the padding never counts."""
    counted = spatial_shape(x, len(slides))
    total = sum_pool(x, slides)
    if not any(s.ceil or (not count_padding and (s.before, s.after) != (0, 0)) for s in slides):
        return e.div(total, product(slide.taps for slide in slides))
    if count_padding:
        # The windows are cut back to those of the total, since the padding now counts as image.
        counted = tuple(s.before + size + s.after for s, size in zip(slides, counted, strict=True))
        slides = [slide._replace(before=0, after=0) for slide in slides]
    divisors = sum_pool(e.full([1, 1, *counted], 1, x.dtype), slides)
    return e.div(total, strided_slice(divisors, [0] * x.rank, [1] * x.rank, [1, 1, *total.shape[2:]]))
