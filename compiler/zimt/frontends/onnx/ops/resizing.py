"""Resize, and Upsample before it."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import choose, dims, length_of, require_count
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import clip
from zimt.ops.control import as_dim, require_false
from zimt.ops.indexing import take, unstack
from zimt.ops.interpolation import LINEAR, as_index, cubic, repeat, resample
from zimt.ops.sources import constant, constant_array, iota
from zimt.ops.views import expand_dims, normalize_axes, reshape
from zimt.shapes import Dim, dtypes

_LARGEST_DENOMINATOR = 1000
_OLD_ROUNDING = "simple"  # before opset 11, as in ONNX Runtime: up along an axis that shrinks, and otherwise down


class _Axis(NamedTuple):
    """The scale is `gained / given`. Dividing last keeps a position that is a tie exact."""

    size: Dim
    new_size: Dim
    gained: Value
    given: Value


def _real(number: Dim | float) -> Value:
    return e.scalar(number, dtypes.f64)


def _numbers(axis: _Axis) -> Value:
    return e.cast(iota(axis.new_size), dtypes.f64)


def _unscaled(positions: Value, axis: _Axis) -> Value:
    return e.div(e.mul(positions, axis.given), axis.gained)


def _half_pixel(axis: _Axis) -> Value:
    return e.sub(_unscaled(e.add(_numbers(axis), 0.5), axis), 0.5)


def _half_pixel_symmetric(axis: _Axis) -> Value:
    return e.add(_half_pixel(axis), e.div(e.sub(axis.size, _unscaled(_real(axis.new_size), axis)), 2))


def _align_corners(axis: _Axis) -> Value:
    return e.div(e.mul(_numbers(axis), axis.size - 1), e.maximum(_real(axis.new_size - 1), 1))


def _cropped(axis: _Axis, start: Value, end: Value) -> Value:
    spread = e.select(e.less(1, _real(axis.new_size)), _align_corners(axis), e.div(_real(axis.size - 1), 2))
    return e.add(e.rounded(e.mul(spread, e.sub(end, start))), e.mul(start, axis.size - 1))


# Where in the input each element of the result stands.
_POSITIONS: dict[str, Callable[[_Axis], Value]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda axis: e.select(e.less(1, _real(axis.new_size)), _half_pixel(axis), 0),
    "align_corners": _align_corners,
    "asymmetric": lambda axis: _unscaled(_numbers(axis), axis),
    "tf_half_pixel_for_nn": lambda axis: e.add(_half_pixel(axis), 0.5),
    "tf_crop_and_resize": _align_corners,  # without a region
}
_ROUNDINGS: dict[str, Callable[[Value, _Axis], Value]] = {
    "round_prefer_floor": lambda x, axis: e.ceil(e.sub(x, 0.5)),
    "round_prefer_ceil": lambda x, axis: e.floor(e.add(x, 0.5)),
    "floor": lambda x, axis: e.floor(x),
    "ceil": lambda x, axis: e.ceil(x),
    _OLD_ROUNDING: lambda x, axis: e.select(e.less(axis.gained, axis.given), e.ceil(x), e.floor(x)),
}
# At a whole scale, these give each element so many times.
_REPEATING = {
    ("asymmetric", "floor"),
    ("asymmetric", _OLD_ROUNDING),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}


def _by_scale(size: Dim, scale: Value) -> _Axis:
    known = constant_array(scale)
    if known is None:
        require_false(e.bit_not(e.less(0, scale)), "a scale must be positive")
        new_size = as_dim(as_index(e.mul(scale, size)), "resized")
        return _Axis(size, new_size, e.cast(scale, dtypes.f64), _real(1))
    if not 0 < known < math.inf:
        raise ShapeError(f"a scale is {known}, but must be positive")
    # The float32 nearest to 0.7 is below it, yet 10 elements are meant to become 7.
    exact = Fraction(float(known))
    simple = exact.limit_denominator(_LARGEST_DENOMINATOR)
    gained, given = (simple if np.float32(float(simple)) == known else exact).as_integer_ratio()
    return _Axis(size, size * gained // given, _real(float(gained)), _real(float(given)))


def _by_sizes(sizes: Sequence[Dim], wanted: Sequence[Dim], policy: str) -> list[_Axis]:
    pick = choose(
        "keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": e.minimum, "not_smaller": e.maximum}
    )
    for size in wanted:
        constraints().require(size, ">=", 0, "a size is negative")
    axes = [_Axis(size, new, _real(new), _real(size)) for size, new in zip(sizes, wanted, strict=True)]
    if pick is None:
        return axes
    scale = functools.reduce(pick, (e.div(axis.gained, axis.given) for axis in axes))
    return [_Axis(size, as_dim(as_index(e.add(e.mul(scale, size), 0.5)), "resized"), scale, _real(1)) for size in sizes]


def _whole_scale(axis: _Axis) -> int | None:
    gained, given = constant_array(axis.gained), constant_array(axis.given)
    if gained is None or given is None:
        return 1 if axis.gained is axis.given else None
    return 1 if gained == given else int(gained // given) if given and gained % given == 0 else None


def _elements(vector: Value | None) -> list[Value]:
    return unstack(reshape(vector, [length_of(vector)]), 0) if vector else []


@op("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    transformation = coordinate_transformation_mode
    filter = choose("mode", mode, {"nearest": None, "linear": LINEAR, "cubic": cubic(cubic_coeff_a)})
    locate = choose("coordinate_transformation_mode", transformation, _POSITIONS)
    rounding = choose("nearest_mode", nearest_mode, _ROUNDINGS)
    chosen = normalize_axes(range(x.rank) if axes is None else axes, x.rank)
    plans = _plans([x.shape[axis] for axis in chosen], scales, sizes, keep_aspect_ratio_policy)
    bounds = _elements(roi and e.cast(roi, dtypes.f64)) if transformation == "tf_crop_and_resize" else []
    require_count("bounds in roi", bounds or chosen * 2, 2 * len(chosen))

    result, outside = x if filter is None else _as_float(x), []
    for number in _cheapest_order(chosen, plans, bool(antialias)):
        axis, plan = chosen[number], plans[number]
        times = None if bounds else _whole_scale(plan)
        if times == 1 or (times and filter is None and (transformation, nearest_mode) in _REPEATING):
            result = repeat(result, axis, times)
            continue
        positions = _cropped(plan, bounds[number], bounds[number + len(chosen)]) if bounds else locate(plan)
        if filter is None:
            result = take(result, clip(as_index(rounding(positions, plan)), 0, plan.size - 1), axis)
        else:
            widening = e.div(plan.given, plan.gained) if antialias else None
            result = resample(result, axis, positions, filter, widening, bool(exclude_outside))
        if bounds:
            is_outside = e.bit_or(e.less(positions, 0), e.less(plan.size - 1, positions))
            outside.append(expand_dims(is_outside, range(1, x.rank - axis)))
    result = _stored_as(result, x)
    for mask in outside:
        result = e.select(mask, _stored_as(_real(extrapolation_value), x), result)
    return result


def _plans(shape: Sequence[Dim], scales: Value | None, sizes: Value | None, policy: str) -> list[_Axis]:
    factors, wanted = _elements(scales), dims(sizes) if sizes else []
    if bool(factors) == bool(wanted):
        raise ProgramError("either scales or sizes must be given, and not both")
    require_count("scales" if factors else "sizes", factors or wanted, len(shape))
    return list(map(_by_scale, shape, factors)) if factors else _by_sizes(shape, wanted, policy)


def _cheapest_order(axes: Sequence[int], plans: Sequence[_Axis], antialias: bool) -> list[int]:
    """Inner axes gather single elements, so they go when the tensor is smallest."""
    shrinks = antialias or any(map(_likely_shrinks, plans))
    return sorted(range(len(axes)), key=axes.__getitem__, reverse=not shrinks)


def _likely_shrinks(axis: _Axis) -> bool:
    """An image of any size that becomes one of a fixed size is usually a photo on its way into a network."""
    if isinstance(axis.new_size, int) and not isinstance(axis.size, int):
        return axis.new_size > 1
    return axis.new_size != axis.size and bool(constraints().prove(axis.new_size, "<=", axis.size))


def _as_float(x: Value) -> Value:
    return e.widen(x) if x.dtype in dtypes.FLOATS else e.cast(x, dtypes.f32 if x.dtype.itemsize < 4 else dtypes.f64)


def _stored_as(result: Value, like: Value) -> Value:
    if like.dtype in dtypes.INTEGERS and result.dtype != like.dtype:
        result = clip(e.round_even(result), *dtypes.extremes(like.dtype))
    return e.cast(result, like.dtype)


@op("Upsample")
@op("Resize")
def upsample(x: Value, scales: Any, mode: str = "nearest") -> Value:
    """The scales are an input, or before opset 9 an attribute."""
    scales = scales if isinstance(scales, Value) else constant(scales, dtypes.f32)
    return resize(x, scales=scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=_OLD_ROUNDING)
