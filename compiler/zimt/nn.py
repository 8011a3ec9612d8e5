"""Neural-network functions on NumPy arrays.

Inside a jitted function they become part of it. Outside one, each compiles itself. A result has the dtype of the
first argument, or float64 for integers, and half precision is computed in float32.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec

import zimt
from zimt.errors import ShapeError
from zimt.frontends.numpy.dispatch import operation
from zimt.frontends.numpy.library.support import as_floats, listed
from zimt.frontends.numpy.operands import as_axes, as_value, leaves
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.graph.builder import is_building
from zimt.ops import convolution, networks, pooling
from zimt.ops import elementwise as e
from zimt.ops.sources import iota
from zimt.ops.views import normalize_axis
from zimt.ops.windows import Slide, slides_of, spatial_shape
from zimt.shapes import dtypes

__all__ = [
    "attention",
    "avg_pool",
    "conv",
    "conv_transpose",
    "elu",
    "erf",
    "gelu",
    "group_norm",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "relu",
    "rms_norm",
    "rotary_embedding",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]

P = ParamSpec("P")


def _on_arrays(build: Callable[P, Value]) -> Callable[P, Any]:
    compiled = functools.cache(lambda: zimt.jit(function))

    @functools.wraps(build)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        if not is_building():
            return compiled()(*args, **kwargs)
        arrays = [x for x in leaves([args, *kwargs.values()]) if isinstance(x, Tracer)]
        with operation(build.__name__, *args):
            return Tracer.result(build(*args, **kwargs), all(x.has_row_major_order for x in arrays))

    return function


def _optional(x: Any) -> Value | None:
    return None if x is None else as_value(x)


def _coefficient(number: Any, x: Value) -> Value:
    return as_value(number, dtypes.accumulator(x.dtype))


@_on_arrays
def relu(x: Any) -> Value:
    """Integers stay integers."""
    return networks.relu(as_value(x))


@_on_arrays
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Value:
    value = as_floats(x)
    return networks.leaky_relu(value, _coefficient(negative_slope, value))


@_on_arrays
def elu(x: Any, alpha: Any = 1.0) -> Value:
    value = as_floats(x)
    return networks.elu(value, _coefficient(alpha, value))


@_on_arrays
def gelu(x: Any, approximate: bool = False) -> Value:
    """With `approximate`, by the tanh formula. torch's "tanh" and "none" are understood too."""
    return networks.gelu(as_floats(x), approximate not in (False, "none"))


@_on_arrays
def silu(x: Any) -> Value:
    return networks.silu(as_floats(x))


@_on_arrays
def sigmoid(x: Any) -> Value:
    return networks.sigmoid(as_floats(x))


@_on_arrays
def softplus(x: Any) -> Value:
    return networks.softplus(as_floats(x))


@_on_arrays
def erf(x: Any) -> Value:
    return e.erf(as_floats(x))


@_on_arrays
def softmax(x: Any, axis: Any = -1) -> Value:
    value = as_floats(x)
    return networks.softmax(value, as_axes(axis, value.rank))


@_on_arrays
def log_softmax(x: Any, axis: Any = -1) -> Value:
    value = as_floats(x)
    return networks.log_softmax(value, as_axes(axis, value.rank))


@_on_arrays
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Value:
    """Like NumPy's reductions, it is over all axes unless some are given."""
    value = as_floats(x)
    return networks.log_sum_exp(value, as_axes(axis, value.rank), keepdims)


@_on_arrays
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5, axis: Any = -1) -> Value:
    value = as_floats(x)
    axes = as_axes(axis, value.rank)
    return networks.layer_norm(value, axes, _coefficient(eps, value), _optional(weight), _optional(bias))


@_on_arrays
def rms_norm(x: Any, weight: Any = None, eps: Any = 1e-6, axis: Any = -1) -> Value:
    value = as_floats(x)
    return networks.rms_norm(value, as_axes(axis, value.rank), _coefficient(eps, value), _optional(weight))


@_on_arrays
def group_norm(x: Any, groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Value:
    """`x` is [batch, channels, ...], and `weight` and `bias` are [channels]."""
    value = as_floats(x)
    return networks.group_norm(value, int(groups), _coefficient(eps, value), _optional(weight), _optional(bias))


@_on_arrays
def rotary_embedding(x: Any, positions: Any = None, base: Any = 10000.0, interleaved: bool = False) -> Value:
    """`x` is [..., seq, features]. `positions` broadcasts to [..., seq], and counts from 0 if it is left out.

    Feature i is paired with feature i + features / 2, or with its neighbour if `interleaved`.
    """
    value = as_floats(x)
    places = iota(value.shape[normalize_axis(-2, value.rank)]) if positions is None else as_value(positions)
    return networks.rotary_embedding(value, places, as_value(base), interleaved)


@_on_arrays
def attention(q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False, scale: Any = None) -> Value:
    """softmax(q @ k.mT * scale + mask) @ v, on [..., seq, features]. `scale` is 1 / sqrt(features) by default.

    A bool mask is True where a query may see a key. `causal` lines the last query up with the last key, as decoding
    with a cache needs. A query that sees no key gives NaN.
    """
    return networks.attention(as_floats(q), as_value(k), as_value(v), _optional(mask), causal, _optional(scale))


def _per_axis(setting: Any, x: Value) -> tuple[int, ...]:
    """One integer for all the spatial axes, or one for each. The code is compiled for these."""
    numbers = tuple(map(operator.index, listed(setting)))
    return numbers * (x.rank - 2) if len(numbers) == 1 else numbers


def _slides(x: Value, taps: Any, stride: Any, padding: Any, dilation: Any, ceil: bool = False) -> list[Slide]:
    if isinstance(padding, str) and padding not in ("valid", "same"):
        raise ShapeError(f'padding is {padding!r}, but must be "valid", "same" or integers')
    widths = _per_axis(0 if isinstance(padding, str) else padding, x)
    sizes = spatial_shape(x, len(taps))
    slides = slides_of(taps, _per_axis(stride, x), _per_axis(dilation, x), widths, widths, ceil)
    is_same = isinstance(padding, str) and padding == "same"
    return list(map(Slide.padded_to_cover, slides, sizes)) if is_same else slides


def _taps_of(weight: Value) -> tuple[int, ...]:
    return tuple(map(constraints().specialize, weight.shape[2:]))


def _groups(groups: Any, x: Value, weight: Value) -> int:
    """A depthwise convolution has a schedule of its own, which needs the number of outputs too."""
    count, known = operator.index(groups), constraints()
    if count > 1 and known.decide(x.shape[1], "==", count):
        for size in weight.shape[:2]:
            known.specialize(size)
    return count


@_on_arrays
def conv(
    x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
) -> Value:
    """As torch's conv1d to conv3d: `x` is [batch, channels, ...], and `weight` [outputs, channels / groups, ...]."""
    image, factors = as_floats(x), as_value(weight)
    slides = _slides(image, _taps_of(factors), stride, padding, dilation)
    return convolution.conv(image, factors, _optional(bias), slides, _groups(groups, image, factors))


@_on_arrays
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Value:
    """As torch's conv_transpose1d to conv_transpose3d: `weight` is [channels, outputs / groups, ...]."""
    image, factors = as_floats(x), as_value(weight)
    slides = _slides(image, _taps_of(factors), stride, _per_axis(padding, image), dilation)
    slides = convolution.lengthened(slides, _per_axis(output_padding, image))
    return convolution.conv_transpose(image, factors, _optional(bias), slides, _groups(groups, image, factors))


@_on_arrays
def max_pool(
    x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Value:
    """Of [batch, channels, ...]. The stride is the kernel size by default. Integers stay integers."""
    image = as_value(x)
    taps = _per_axis(kernel_size, image)
    return pooling.max_pool(
        image, _slides(image, taps, taps if stride is None else stride, padding, dilation, ceil_mode)
    )


@_on_arrays
def avg_pool(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Value:
    """Of [batch, channels, ...]. The stride is the kernel size by default."""
    image = as_floats(x)
    taps = _per_axis(kernel_size, image)
    slides = _slides(image, taps, taps if stride is None else stride, padding, 1, ceil_mode)
    return pooling.average_pool(image, slides, count_include_pad)
