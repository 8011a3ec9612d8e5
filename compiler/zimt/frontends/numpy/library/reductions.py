"""The `reduce`, `accumulate` and `at` of ufuncs, and the functions that are names for them."""

from functools import partial
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.support import along, as_mask, require_none, require_rank, written
from zimt.frontends.numpy.library.ufuncs import OPS
from zimt.frontends.numpy.operands import as_axes, as_axis, as_dtype, as_value, require_cast, result_type
from zimt.frontends.numpy.registry import implements
from zimt.graph import Value, constraints
from zimt.kernel.expr import identity
from zimt.ops import control, indexing, networks, reductions, splices, views
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_nan
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

_ON_NUMBERS: dict[np.ufunc, str] = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_ON_BOOLS: dict[np.ufunc, str] = {
    **dict.fromkeys([np.add, np.maximum, np.logical_or, np.bitwise_or], "max"),
    **dict.fromkeys([np.multiply, np.minimum, np.logical_and, np.bitwise_and], "min"),
}
_SKIPPING_NAN: dict[np.ufunc, str] = {np.fmax: "max", np.fmin: "min"}
_ASSOCIATIVE: list[np.ufunc] = [
    *_ON_BOOLS,
    *_SKIPPING_NAN,
    *(np.logical_xor, np.bitwise_xor, np.logaddexp, np.logaddexp2, np.hypot, np.gcd),
]


def _primitive_for(ufunc: np.ufunc, dtype: DType) -> str | None:
    return (_ON_BOOLS if dtype == dtypes.boolean else _ON_NUMBERS).get(ufunc)


def _operand(ufunc: np.ufunc, a: Any, dtype: Any) -> Value:
    """In the dtype that NumPy reduces it in."""
    x = as_value(a)
    try:
        sample = ufunc.reduce(np.ones(1, x.dtype), dtype=None if dtype is None else as_dtype(dtype))
    except TypeError as error:
        raise ShapeError(str(error)) from None
    return e.cast(x, as_dtype(sample.dtype))


def _neutral(ufunc: np.ufunc, dtype: DType) -> Value:
    if ufunc in _SKIPPING_NAN and dtype in dtypes.FLOATS:
        return e.scalar(np.nan, dtype)
    combine = _primitive_for(ufunc, dtype) or _SKIPPING_NAN.get(ufunc)
    return e.cast(as_value(ufunc.identity), dtype) if combine is None else e.scalar(identity(combine, dtype), dtype)


def _scan(ufunc: np.ufunc, x: Value, axis: int) -> Value:
    if combine := _primitive_for(ufunc, x.dtype):
        return reductions.scan(combine, x, axis)

    def double(state: list[Value]) -> list[Value]:
        """Each element sums up the `reach` elements that end with it."""
        reach, partials = state
        source = e.sub(indexing.axis_iota(x.shape, axis), reach)
        earlier = indexing.take(partials, views.reshape(e.maximum(source, 0), [x.shape[axis]]), axis)
        return [e.add(reach, reach), e.select(e.less(source, 0), partials, OPS[ufunc](earlier, partials))]

    start = [e.scalar(1, dtypes.i64), e.widen(x)]
    return e.cast(control.while_loop(lambda state: e.less(state[0], x.shape[axis]), double, start)[1], x.dtype)


def _reduce(ufunc: np.ufunc, x: Value, axes: tuple[int, ...]) -> Value:
    """The axes stay, with size 1."""
    if combine := _primitive_for(ufunc, x.dtype):
        return reductions.reduce(combine, x, axes, keepdims=True)
    if combine := _SKIPPING_NAN.get(ufunc):
        extreme = reductions.reduce(combine, replacing_nan(x, identity(combine, x.dtype)), axes, keepdims=True)
        only_nan = reductions.reduce("min", is_nan(x), axes, keepdims=True)
        return e.select(only_nan, np.nan, extreme) if x.dtype in dtypes.FLOATS else extreme
    if ufunc is np.logaddexp:
        return networks.log_sum_exp(x, axes, keepdims=True)
    for axis in axes:
        x = views.narrow(_scan(ufunc, _after_neutral(ufunc, x, axis), axis), axis, x.shape[axis], 1)
    return x


def _after_neutral(ufunc: np.ufunc, x: Value, axis: int) -> Value:
    return splices.pad(x, [(int(other == axis), 0) for other in range(x.rank)], _neutral(ufunc, x.dtype))


def replacing_nan(a: Any, number: float) -> Value:
    x = as_value(a)
    return e.select(is_nan(x), number, x) if x.dtype in dtypes.FLOATS else x


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    x = _operand(ufunc, array, dtype)
    axes = () if x.rank == 0 and axis in (0, -1) else as_axes(axis, x.rank)
    if ufunc.identity is None and initial is None:
        if where is not True:
            raise ShapeError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        for reduced in axes:
            constraints().require(x.shape[reduced], ">=", 1, f"an empty axis has no {ufunc.__name__}")
    if where is not True:
        x = e.select(views.broadcast_to(as_mask(where), x.shape), x, _neutral(ufunc, x.dtype))
    result = _reduce(ufunc, x, axes)
    result = result if initial is None else OPS[ufunc](as_value(initial, x.dtype), result)
    return result if keepdims else views.squeeze(result, axes)


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Value:
    x = _operand(ufunc, array, dtype)
    return _scan(ufunc, x, as_axis(axis, x.rank))


def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    a = written(a)
    if ufunc is np.subtract:
        return at(np.add, a, indices, e.neg(as_value(b, result_type(a, b))))
    if (combine := _primitive_for(ufunc, a.dtype)) is None:
        raise UnsupportedError(f"{ufunc.__name__}.at is not supported for {a.dtype}")
    wraps_alike = combine in ("add", "mul") and {a.dtype, result_type(a, b)} <= dtypes.INTEGERS
    if not wraps_alike:
        require_cast(result_type(a, b), a.dtype, "same_kind" if a.dtype in dtypes.FLOATS else "safe")
    call("ndarray.setitem", a, indices, b, combine)
    return None


for _ufunc in _ASSOCIATIVE:
    implements(_ufunc.reduce)(partial(reduce, _ufunc))
    implements(_ufunc.accumulate)(partial(accumulate, _ufunc))
for _ufunc in (*_ON_BOOLS, np.subtract):
    implements(_ufunc.at)(partial(at, _ufunc))


def _total(
    ufunc: np.ufunc,
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    return reduce(
        ufunc, replacing_nan(a, ufunc.identity) if skips_nan else a, axis, dtype, out, keepdims, initial, where
    )


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _running(ufunc: np.ufunc, skips_nan: bool, a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Value:
    return accumulate(ufunc, *along(replacing_nan(a, ufunc.identity) if skips_nan else a, axis), dtype)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Value:
    if axis is None:
        require_rank(as_value(x), [0, 1])
    value, axis = along(x, axis)
    result = accumulate(ufunc, value, axis, dtype)
    return _after_neutral(ufunc, result, axis) if include_initial else result


def _position(
    combine: str, skips_nan: bool, a: Any, axis: Any = None, out: None = None, *, keepdims: bool = False
) -> Value:
    x, chosen = along(a, axis)
    if skips_nan and x.dtype in dtypes.FLOATS:
        require_none(reductions.reduce("min", is_nan(x), [chosen]), "a slice holds only NaN")
        x = replacing_nan(x, identity(combine, x.dtype))
    position = reductions.arg_extreme(combine, x, chosen, bool(keepdims))
    return views.reshape(position, [1] * as_value(a).rank) if keepdims and axis is None else position


implements(np.sum, method=True)(partial(_total, np.add, False))
implements(np.prod, method=True)(partial(_total, np.multiply, False))
implements(np.nansum)(partial(_total, np.add, True))
implements(np.nanprod)(partial(_total, np.multiply, True))
implements(np.max, np.amax, method=True)(partial(_extreme, np.maximum))
implements(np.min, np.amin, method=True)(partial(_extreme, np.minimum))
implements(np.nanmax)(partial(_extreme, np.fmax))
implements(np.nanmin)(partial(_extreme, np.fmin))
implements(np.any, method=True)(partial(_extreme, np.logical_or))
implements(np.all, method=True)(partial(_extreme, np.logical_and))
implements(np.cumsum, method=True)(partial(_running, np.add, False))
implements(np.cumprod, method=True)(partial(_running, np.multiply, False))
implements(np.nancumsum)(partial(_running, np.add, True))
implements(np.nancumprod)(partial(_running, np.multiply, True))
implements(np.cumulative_sum)(partial(_cumulative, np.add))
implements(np.cumulative_prod)(partial(_cumulative, np.multiply))
implements(np.argmax, method=True)(partial(_position, "max", False))
implements(np.argmin, method=True)(partial(_position, "min", False))
implements(np.nanargmax)(partial(_position, "max", True))
implements(np.nanargmin)(partial(_position, "min", True))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Value:
    return e.sub(_extreme(np.maximum, a, axis, out, keepdims), _extreme(np.minimum, a, axis, out, keepdims))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return reduce(np.add, as_mask(a), axis, keepdims=keepdims)
