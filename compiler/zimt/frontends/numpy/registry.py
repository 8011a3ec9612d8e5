"""The decorators with which the library implements NumPy's functions on graph values.

An implementation gets the user's arguments as they are, and converts them with the `operands` module. It returns

    a Value                  a new array, or a NumPy scalar at rank 0
    a Tracer                 as it is: a view, or `Tracer(value)` for an array even at rank 0
    a SymDim                 a Python int
    a tuple or a list        of these
    anything else            as it is
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS, name_of
from zimt.frontends.numpy.operands import as_value, broadcast, fitted, leaves, require_cast, ufunc_loop
from zimt.frontends.numpy.scalars import from_dim
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.shapes import SymDim, dtypes

F = TypeVar("F", bound=Callable[..., Any])


def implements(*functions: Any, method: bool = False) -> Callable[[F], F]:
    """Register a function for each of `np.sum`, `np.linalg.norm`, `np.add.reduce` or a name like "ndarray.T".

    With `method`, it is also the array method that is named like the first. The argument `out` is handled here.
    """

    def register(implementation: F) -> F:
        def run(*args: Any, out: Any = None, **kwargs: Any) -> Any:
            if len(args) > 1 and (place := _place_of_out(implementation)) < len(args):
                out, args = args[place], (*args[:place], None, *args[place + 1 :])
            try:
                result = implementation(*args, **kwargs)
            except TypeError:
                _require_known_parameters(implementation, args, kwargs)
                raise
            if out is not None:
                return _store(result, out, kwargs.get("casting", "same_kind"))
            row_major = all(x.has_row_major_order for x in leaves([args, *kwargs.values()]) if isinstance(x, Tracer))
            return _wrap(result, row_major and kwargs.get("order") != "F")

        names = [name_of(function) for function in functions]
        IMPLEMENTATIONS.update(dict.fromkeys(names + [f"ndarray.{names[0]}"] * method, run))
        return implementation

    return register


def elementwise(ufunc: np.ufunc, name: str | None = None) -> Callable[[F], F]:
    """Register a ufunc, as a function of values that are broadcast and have the dtypes of NumPy's loop.

    Its results are cast to the loop's dtypes. `name` is for another package's ufunc that has this one's loops.
    """

    def register(implementation: F) -> F:
        def run(
            *args: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: Any = "same_kind", **others: Any
        ) -> Any:
            if others:
                raise UnsupportedError(f"the keyword {next(iter(others))} is not supported")
            operands, out = args[: ufunc.nin], args[ufunc.nin :] or out
            values, result_dtypes = ufunc_loop(ufunc, operands, dtype, casting)
            results = implementation(*broadcast(*values))
            results = e.cast(results, *result_dtypes) if ufunc.nout == 1 else tuple(map(e.cast, results, result_dtypes))
            if out is not None:
                return _store(results, out, casting, where)
            return _wrap(results, all(x.has_row_major_order for x in operands if isinstance(x, Tracer)))

        IMPLEMENTATIONS[name or ufunc.__name__] = run
        return implementation

    return register


@functools.cache
def _place_of_out(function: Callable[..., Any]) -> int:
    names = list(inspect.signature(function).parameters)
    return names.index("out") if "out" in names else sys.maxsize


def _require_known_parameters(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"these arguments are not supported: {error}") from None


def _wrap(result: Any, row_major: bool) -> Any:
    if isinstance(result, Value):
        return Tracer.result(result, row_major)
    if isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))(_wrap(item, row_major) for item in result)
    return from_dim(result) if isinstance(result, SymDim) else result


def _store(result: Any, out: Any, casting: Any, where: Any = True) -> Any:
    if isinstance(result, tuple):
        return tuple(_store(item, target, casting, where) for item, target in zip(result, out, strict=True))
    (target,) = out if isinstance(out, tuple) else (out,)
    if target is None:
        return _wrap(result, row_major=False)
    if not isinstance(target, Tracer) or target.is_scalar:
        raise UnsupportedError("the array that is written must be an argument, or be made or captured by traced code")
    value = as_value(result)
    require_cast(value.dtype, target.dtype, casting)
    if value.rank > target.ndim:
        raise ShapeError(f"a result of type {value.type} does not fit into {target!r}")
    value = fitted(value, target.value)
    target.assign(value if where is True else e.select(as_value(where, dtypes.boolean), value, target.value))
    return target
