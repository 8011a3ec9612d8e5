"""Normalisation across channels, groups or chosen axes."""

from collections.abc import Sequence

from zimt.errors import ShapeError
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import networks
from zimt.ops.arithmetic import square
from zimt.ops.interpolation import repeat
from zimt.ops.networks import widened
from zimt.ops.reductions import mean, reduce, variance
from zimt.ops.views import reshape
from zimt.ops.windows import Slide, windows
from zimt.shapes import product

_LEAST_DEVIATION = 1e-9


@op("GroupNormalization", since=21)
def group_norm(
    x: Value, scale: Value, bias: Value, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return networks.group_norm(x, num_groups, epsilon, scale, bias)


@op("GroupNormalization")
def group_norm_with_group_weights(x: Value, scale: Value, bias: Value, num_groups: int, epsilon: float = 1e-5) -> Value:
    if x.rank < 2 or num_groups < 1:
        raise ShapeError("the input must have a channel axis, and there must be a group")
    scale, bias = (repeat(reshape(part, [num_groups]), 0, x.shape[1] // num_groups) for part in (scale, bias))
    return group_norm(x, scale, bias, num_groups, epsilon)


@op("MeanVarianceNormalization")
@widened
def standardize(x: Value, axes: Sequence[int] = (0, 2, 3), epsilon: float = _LEAST_DEVIATION) -> Value:
    """The op's own function body takes the variance as a difference of means, which cancels."""
    chosen = axes or range(x.rank)
    deviation = e.sqrt(variance(x, chosen, keepdims=True))
    return e.div(e.sub(x, mean(x, chosen, keepdims=True)), e.add(deviation, epsilon))


@op("LpNormalization")
@widened
def lp_norm(x: Value, axis: int = -1, p: int = 2) -> Value:
    if p not in (1, 2):
        raise ShapeError(f"p is {p}, but must be 1 or 2")
    total = reduce("add", e.absolute(x) if p == 1 else square(x), [axis], keepdims=True)
    return e.select(e.equal(total, 0), 0, e.div(x, total if p == 1 else e.sqrt(total)))


@op("LRN")
@widened
def local_response_norm(x: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    if x.rank < 2:
        raise ShapeError("the input must have a batch axis and a channel axis")
    constraints().require(size, ">=", 1, "a window is empty")
    planes = reshape(x, [*x.shape[:2], product(x.shape[2:])])
    sums = reduce("add", square(windows(planes, [Slide(size).padded_by(size - 1)])), [2])
    base = e.add(e.mul(reshape(sums, x.shape), alpha / size), bias)
    if beta == 0.75:  # as in every published model
        return e.div(x, e.mul(e.sqrt(base), e.sqrt(e.sqrt(base))))
    return e.div(x, e.power(base, beta))
