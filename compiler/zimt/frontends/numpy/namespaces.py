"""What traced code gets in the place of NumPy's functions, `math` and the builtins.

NumPy's dispatch protocols miss calls such as `np.zeros((n, 3))`, `np.float32(x)` and `math.sqrt(n)`.
"""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from types import UnionType
from typing import Any

import numpy as np

from zimt.errors import UnsupportedError
from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS, Symbolic, call, name_of, operation, refusal, refuse_change
from zimt.frontends.numpy.operands import as_value, leaves
from zimt.frontends.numpy.scalars import Number, Weak, compute, dim_of, from_dim, is_number, python_type
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value
from zimt.ops import arithmetic
from zimt.ops import elementwise as e
from zimt.shapes import dim_max, dim_min, dtypes


class StandIn:
    """Something that traced code holds in the place of a function, module or object."""

    __slots__ = ()
    __zimt_real__: Any


def real(obj: Any) -> Any:
    """The function or class that a stand-in is for. Anything else is its own."""
    if type(obj) in (tuple, list):
        return type(obj)(map(real, obj))
    if issubclass(type(obj), type):
        return vars(obj).get("__zimt_real__", obj)
    return obj.__zimt_real__ if type(obj) is NumpyFunction else obj


class NumpyFunction(StandIn):
    def __init__(self, function: Any) -> None:
        self.__zimt_real__ = function

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.__zimt_real__, name)
        return NumpyFunction(member) if callable(member) and not name.startswith("_") else member

    def __eq__(self, other: object) -> bool:
        return bool(self.__zimt_real__ == real(other))

    def __hash__(self) -> int:
        return hash(self.__zimt_real__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__zimt_real__
        args, kwargs = real(args), {key: real(value) for key, value in kwargs.items()}
        if isinstance(function, np.ufunc) and not kwargs and all(isinstance(x, int | float | np.generic) for x in args):
            return function(*args)
        return _call_or_fold(name_of(function), function, args, kwargs)


class NumpyIndexer(StandIn):
    """`np.r_` or the like, which is called by indexing it."""

    def __init__(self, indexer: Any, name: str) -> None:
        self.__zimt_real__, self._name = indexer, name

    def __getitem__(self, key: Any) -> Any:
        return _call_or_fold(self._name, self.__zimt_real__.__getitem__, (key,), {})


def _call_or_fold(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A function that the library lacks can still be worked out now, if it only reads constants and sizes."""
    if name not in IMPLEMENTATIONS:
        try:
            result = function(*map(_concrete, args), **{key: _concrete(value) for key, value in kwargs.items()})
        except (UnsupportedError, ValueError):
            if not any(isinstance(x, Symbolic) for x in leaves([args, *kwargs.values()])):
                raise
        else:
            if all(x.flags.writeable for x in leaves(result) if isinstance(x, np.ndarray)):  # else it is a view
                return _as_constants(result)
    return call(name, *args, **kwargs)


def _concrete(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_concrete, x))
    if isinstance(x, slice):
        return slice(*_concrete((x.start, x.stop, x.step)))
    if isinstance(x, Tracer):
        return x.concrete("constant")[()] if x.is_scalar else x.concrete("constant")
    return x.concrete() if isinstance(x, Number) else x


def _as_constants(result: Any) -> Any:
    """What a function outside the library makes of constants is a constant."""
    if isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))(map(_as_constants, result))
    if isinstance(result, np.ndarray):
        with operation("constant", result):
            return Tracer(as_value(result), result.flags.c_contiguous)
    return result


class TypeStandIn(type):
    """The metaclass of a class that passes for a real one, but makes instances its own way."""

    __zimt_real__: Any
    __zimt_call__: Any
    __zimt_look_up__: Any

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return cls.__zimt_call__(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        return cls.__zimt_look_up__(name)

    def __setattr__(cls, name: str, new: Any) -> None:
        if getattr(cls, name, cls) is not new:
            refuse_change(f"{cls.__name__}.{name}")

    def __getitem__(cls, parameters: Any) -> Any:
        return cls.__zimt_real__[real(parameters)]

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(real_type(instance), cls.__zimt_real__)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(real(subclass), cls.__zimt_real__)

    def __eq__(cls, other: object) -> bool:
        return bool(real(other) == cls.__zimt_real__)

    def __hash__(cls) -> int:
        return hash(cls.__zimt_real__)

    def __repr__(cls) -> str:
        return repr(cls.__zimt_real__)


def type_stand_in(cls: type, construct: Callable[..., Any], look_up: Callable[[str], Any] | None = None) -> type:
    hooks = {"__zimt_call__": construct, "__zimt_look_up__": look_up or functools.partial(getattr, cls)}
    dtype = {"dtype": np.dtype(cls)} if is_scalar_type(cls) else {}
    return TypeStandIn(cls.__name__, (), {"__zimt_real__": cls, **hooks, **dtype})


@functools.cache
def scalar_type(cls: type) -> type:
    """`np.float32`, `float` or the like. NumPy takes the stand-in as a dtype by its `dtype` attribute."""

    def construct(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(x, Symbolic) for x in leaves(args)):
            return _as_constants(cls(*args, **kwargs))
        (x,) = args
        if cls in (int, float):
            number = x.item() if isinstance(x, Tracer) else x
            if isinstance(number, Tracer):
                return Weak(as_value(number, cls))
            if not isinstance(number, Number):
                return cls(number)
            return math.trunc(number) if cls is int else compute(float, lambda value: value, number, dtype=dtypes.f64)
        with operation(cls.__name__, x):
            return Tracer.result(as_value(x, cls), not isinstance(x, Tracer) or x.has_row_major_order)

    return type_stand_in(cls, construct)


def is_scalar_type(cls: type) -> bool:
    return cls in (int, float) or cls in _SCALAR_TYPES


_SCALAR_TYPES = {dtype.type for dtype in dtypes.ALL}


def real_type(obj: Any) -> type:
    """The class of the object that this one stands for."""
    if isinstance(obj, Tracer):
        return obj.dtype.type if obj.is_scalar else np.ndarray
    if isinstance(obj, Number):
        return obj.python_type
    return real(real(obj).__class__)  # type: ignore[no-any-return]


def _real_classes(classes: Any) -> Any:
    classes = classes.__args__ if isinstance(classes, UnionType) else classes
    return tuple(map(_real_classes, classes)) if isinstance(classes, tuple) else real(classes)


def _isinstance(obj: Any, classes: Any) -> bool:
    classes = _real_classes(classes)
    return issubclass(real_type(obj), classes) if isinstance(obj, Symbolic) else isinstance(real(obj), classes)


def _len(obj: Any) -> Any:
    return obj.shape[0] if isinstance(obj, Tracer) and obj.ndim else len(obj)


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """`min` or `max`, without asking which operand wins where both have one type."""

    def pick(a: Any, b: Any) -> Any:
        if not (isinstance(a, Symbolic) or isinstance(b, Symbolic)):
            return builtin(a, b)
        left, right = dim_of(a), dim_of(b)
        if left is not None and right is not None:
            return from_dim((dim_max if builtin is max else dim_min)(left, right))
        if is_number(a) and is_number(b):
            known = all(x.known_to_python for x in (a, b) if isinstance(x, Number))
            if known and python_type(a) is not python_type(b):
                return builtin(a, b)
            wins = arithmetic.greater if builtin is max else e.less
            return compute(builtin, lambda x, y: e.select(wins(y, x), y, x), a, b)
        if any(isinstance(x, Tracer) and x.ndim for x in (a, b)):
            raise refusal(f"{builtin.__name__}({a!r}, {b!r})", f"on arrays, write np.{builtin.__name__}imum")
        return Tracer.result(call("where", beats(b, a), b, a).value)

    def extreme(*args: Any, **kwargs: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        return functools.reduce(pick, items) if items and not kwargs else builtin(items, **kwargs)

    return extreme


def _math_function(function: Callable[..., Any], op: Callable[..., Value] | str) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        numbers = [x.item() if isinstance(x, Tracer | np.generic) else x for x in args]
        if not any(isinstance(x, Number) for x in numbers):
            return function(*numbers)
        on_values = (lambda *values: call(op, *values).value) if isinstance(op, str) else op
        return compute(function, on_values, *numbers, dtype=dtypes.f64)

    return apply


def _rounding(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x.item() if isinstance(x, Tracer) else x)


def _log(x: Value, base: Value | None = None) -> Value:
    return e.log(x) if base is None else e.div(e.log(x), e.log(base))


_MATH: dict[Any, Callable[..., Value] | str] = {
    **{getattr(math, name): e.FUNCTIONS[name] for name in ("sqrt", "exp", "exp2", "expm1", "log2", "log10", "log1p")},
    **{getattr(math, name): e.FUNCTIONS[name] for name in ("sin", "cos", "tan", "atan2", "tanh", "erf", "pow")},
    **{getattr(math, f"a{name}"): f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{getattr(math, name): name for name in ("sinh", "cosh", "cbrt", "radians", "degrees")},
    math.log: _log,
    math.fabs: e.absolute,
    math.fmod: e.rem,
    math.copysign: arithmetic.copy_sign,
}

# By the real function. Those left out, such as `range` and `math.gcd`, ask their operands for guarded values.
REPLACEMENTS: dict[Any, Any] = {
    **{function: _math_function(function, op) for function, op in _MATH.items()},
    **{function: _rounding(function) for function in (math.floor, math.ceil, math.trunc)},
    builtins.isinstance: _isinstance,
    builtins.issubclass: lambda cls, classes: issubclass(real(cls), _real_classes(classes)),
    builtins.len: _len,
    builtins.max: _extreme(max, operator.gt),
    builtins.min: _extreme(min, operator.lt),
}
