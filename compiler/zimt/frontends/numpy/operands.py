"""Turns what the user passes to a NumPy function into values, dims and dtypes, by NumPy 2's rules."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.arrays import as_array
from zimt.frontends.numpy.dispatch import Symbolic
from zimt.frontends.numpy.scalars import Number, SymInt, Weak, is_number, python_type
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import control, splices, views
from zimt.ops import elementwise as e
from zimt.ops.selection import stretch_together
from zimt.ops.sources import constant, contents
from zimt.shapes import Dim, Shape, SymDim, dtypes
from zimt.shapes.dtypes import Array, DType

# Is told of each real array that becomes a constant.
on_freeze: ContextVar[Callable[[Array], None]] = ContextVar("on_freeze")


def leaves(x: Any) -> Iterator[Any]:
    """What nested lists and tuples hold."""
    if isinstance(x, list | tuple):
        for item in x:
            yield from leaves(item)
    else:
        yield x


def as_dtype(spec: Any) -> DType:
    return dtypes.as_dtype(spec)


def as_value(x: Any, dtype: Any = None) -> Value:
    """`np.asarray(x, dtype)`, for tracers, numbers, dims, values, real arrays and nested sequences of them."""
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(x, Tracer):
        value = x.value
    elif isinstance(x, Value):
        value = x
    elif isinstance(x, SymDim):
        return as_value(SymInt(x), wanted)
    elif isinstance(x, Number):
        if isinstance(x, SymInt) and wanted in dtypes.INTEGERS - {dtypes.i64}:
            _require_fit(x.dim, as_dtype(wanted))
        return x.as_value(wanted or np.dtype(x.python_type))
    elif isinstance(x, list | tuple) and any(isinstance(leaf, Symbolic | Value | SymDim) for leaf in leaves(x)):
        parts = [as_value(item, wanted) for item in x]
        value = splices.stack(promote(*parts), 0)
    else:
        return _frozen(x, wanted)
    return e.cast(value, wanted or value.dtype)


def _frozen(x: Any, dtype: DType | None) -> Value:
    for leaf in leaves(x):
        if isinstance(leaf, np.ndarray):
            on_freeze.get(id)(leaf)
    try:
        with np.errstate(all="ignore"):
            return constant(np.array(as_array(x) if isinstance(x, np.ndarray) else x, dtype, order="C"))
    except (OverflowError, TypeError, ValueError) as error:
        raise ShapeError(str(error)) from None


def _require_fit(dim: Dim, dtype: DType) -> None:
    least, greatest = map(int, dtypes.extremes(dtype))
    constraints().require(dim, ">=", least, f"a Python integer is too small for {dtype}")
    if dtype != dtypes.u64:
        constraints().require(dim, "<=", greatest, f"a Python integer is too large for {dtype}")


def as_tracer(x: Any) -> Tracer:
    """The array itself, for a function that returns a view of it or writes to it."""
    return x if isinstance(x, Tracer) and not x.is_scalar else Tracer(as_value(x))


def as_dim(x: Any, low: float = 0) -> Dim:
    """An integer, kept symbolic. One that comes from data gets a new symbol, which is at least `low`."""
    if isinstance(x, SymInt | SymDim):
        return constraints().resolve(x.dim if isinstance(x, SymInt) else x)
    if isinstance(x, Weak) and x.known_to_python:
        return operator.index(x)
    if isinstance(x, Weak | Tracer | Value):
        value = as_value(x)
        if value.dtype not in dtypes.INTEGERS or value.rank:
            raise ShapeError(f"an integer is needed, not {value.type}")
        return control.as_dim(value, low=low)
    if not hasattr(x, "__index__"):
        raise ShapeError(f"an integer is needed, not {x!r}")
    return operator.index(x)


def as_shape(shape: Any) -> Shape:
    """One size, or a sequence of them."""
    if isinstance(shape, Tracer) and shape.ndim and (known := contents(shape.value)) is not None:
        return tuple(known)
    return tuple(map(as_dim, shape if _is_sequence(shape) else [shape]))


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """One axis, a sequence of them, or None for all; counted from the start."""
    if axis is None:
        return tuple(range(rank))
    return views.normalize_axes(map(operator.index, axis if _is_sequence(axis) else [axis]), rank)


def as_axis(axis: Any, rank: int) -> int:
    return views.normalize_axis(operator.index(axis), rank)


def _is_sequence(x: Any) -> bool:
    return isinstance(x, list | tuple | range) or (isinstance(x, Tracer | np.ndarray) and x.ndim > 0)


def _typed(operands: Sequence[Any]) -> list[Any]:
    """Python numbers as they are, since they are weak, and everything else as values."""
    return [SymInt(x) if isinstance(x, SymDim) else x if is_number(x) else as_value(x) for x in operands]


def result_type(*operands: Any) -> DType:
    try:
        return as_dtype(
            np.result_type(*(x.dtype if isinstance(x, Value) else python_type(x)() for x in _typed(operands)))
        )
    except TypeError as error:
        raise ShapeError(str(error)) from None


def promote(*operands: Any) -> list[Value]:
    """The operands in their common dtype."""
    typed = _typed(operands)
    dtype = result_type(*typed)
    return [as_value(x, dtype) for x in typed]


def broadcast(*values: Value) -> list[Value]:
    """By NumPy's rule, under which a size that comes from data stretches if it turns out to be 1."""
    return stretch_together(*values)


def require_cast(source: DType, target: DType, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        raise ShapeError(f"{source} does not cast to {target} under the rule {casting!r}")


_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def ufunc_loop(
    ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, casting: Any = "same_kind"
) -> tuple[list[Value], tuple[DType, ...]]:
    """The operands in the dtypes of the loop that NumPy picks, and the dtypes of that loop's results."""
    if len(operands) != ufunc.nin:
        raise UnsupportedError(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(operands)}")
    typed = _typed(operands)
    kinds: list[Any] = [x.dtype if isinstance(x, Value) else python_type(x) for x in typed]
    kinds = [dtypes.boolean if kind is bool else kind for kind in kinds]
    if not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    elif ufunc in _COMPARISONS and kinds[0] is not kinds[1]:
        # NumPy compares an integer array with any Python int, even one that its dtype cannot hold.
        for position, other in (0, kinds[1]), (1, kinds[0]):
            if kinds[position] is int and other in dtypes.INTEGERS and not _surely_fits(typed[position], other):
                kinds[position] = dtypes.i64
    options = {} if dtype is None else {"signature": (None,) * ufunc.nin + (as_dtype(dtype),) * ufunc.nout}
    try:
        loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), casting=casting, **options)  # type: ignore[arg-type]
    except TypeError as error:
        raise ShapeError(str(error)) from None
    return [as_value(x, wanted) for x, wanted in zip(typed, loop, strict=False)], loop[ufunc.nin :]


def _surely_fits(number: Any, dtype: DType) -> bool:
    least, greatest = dtypes.extremes(dtype)
    return isinstance(number, int) and least <= number <= greatest


def fitted(new: Any, target: Value) -> Value:
    """What is assigned to an array, in that array's dtype and shape."""
    value = as_value(new, target.dtype)
    value = views.squeeze(value, range(value.rank - target.rank))
    return views.broadcast_to(broadcast(value, target)[0], target.shape)
