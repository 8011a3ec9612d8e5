"""Reductions and running sums."""

from collections.abc import Callable, Sequence
from functools import partial

from zimt.frontends.onnx.arguments import Integers, fixed, require_count
from zimt.frontends.onnx.ops.elementwise import as_float
from zimt.frontends.onnx.registry import Converter, register_all
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import square
from zimt.ops.networks import log_sum_exp
from zimt.ops.reductions import arg_extreme, mean, reduce, scan
from zimt.ops.splices import pad
from zimt.ops.views import flip, narrow, normalize_axis


def _reduction(function: Callable[[Value, Sequence[int], bool], Value]) -> Converter:
    def convert(x: Value, axes: Integers | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        chosen = fixed(axes, "axes") or range(0 if noop_with_empty_axes else x.rank)
        return e.cast(function(e.widen(x), chosen, bool(keepdims)), x.dtype)

    return convert


register_all(
    ReduceSum=_reduction(partial(reduce, "add")),
    ReduceProd=_reduction(partial(reduce, "mul")),
    ReduceMax=_reduction(partial(reduce, "max")),
    ReduceMin=_reduction(partial(reduce, "min")),
    ReduceMean=_reduction(mean),
    ReduceSumSquare=_reduction(lambda x, axes, keep: reduce("add", square(x), axes, keep)),
    ReduceL1=_reduction(lambda x, axes, keep: reduce("add", e.absolute(x), axes, keep)),
    ReduceL2=_reduction(lambda x, axes, keep: e.sqrt(reduce("add", square(as_float(x)), axes, keep))),
    ReduceLogSum=_reduction(lambda x, axes, keep: e.log(reduce("add", as_float(x), axes, keep))),
    ReduceLogSumExp=_reduction(lambda x, axes, keep: log_sum_exp(as_float(x), axes, keep)),
)


def _position_of(combine: str, x: Value, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
    return arg_extreme(combine, x, axis, bool(keepdims), bool(select_last_index))


register_all(ArgMax=partial(_position_of, "max"), ArgMin=partial(_position_of, "min"))


def _running(combine: str, neutral: int, x: Value, axis: Value, exclusive: int = 0, reverse: int = 0) -> Value:
    axes = fixed(axis, "axis")
    require_count("axes", axes, 1)
    along = normalize_axis(axes[0], x.rank)
    flipped = axes if reverse else []
    x = flip(x, flipped)
    if exclusive:
        shifted = pad(x, [(int(other == along), 0) for other in range(x.rank)], neutral)
        x = narrow(shifted, along, 0, x.shape[along])
    return flip(scan(combine, x, along), flipped)


register_all(CumSum=partial(_running, "add", 0), CumProd=partial(_running, "mul", 1))
