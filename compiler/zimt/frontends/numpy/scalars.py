"""Python numbers whose values are known only at run time. As in NumPy 2, they adopt the dtype of an array."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zimt.errors import ShapeError
from zimt.frontends.numpy.dispatch import Symbolic, call, operation, refusal
from zimt.frontends.numpy.guards import Source
from zimt.graph import Value, constraints
from zimt.ops import arithmetic
from zimt.ops import elementwise as e
from zimt.ops.sources import constant, dim_value
from zimt.shapes import Dim, SymDim, dim_max, dtypes, product, symbols_of
from zimt.shapes.dtypes import DType
from zimt.shapes.proof import Relation

NEEDS_DATA = (
    "Python needs a value here that depends on array data; choose with np.where or zimt.cond, "
    "and loop with zimt.while_loop or zimt.scan"
)


class Number(Symbolic):
    python_type: type

    def as_value(self, dtype: DType) -> Value:
        raise NotImplementedError

    def recompute(self) -> Any:
        """The number, or the source that works it out at each call. Only for one that is `known_to_python`."""
        raise NotImplementedError

    @property
    def known_to_python(self) -> bool:
        raise NotImplementedError

    def concrete(self) -> Any:
        """The value at this call, guarded."""
        if not self.known_to_python:
            raise refusal(f"the value of {self!r}", NEEDS_DATA)
        with operation("the value of", self):
            found = self.recompute()
        return found.pin_value() if isinstance(found, Source) else found

    def __bool__(self) -> bool:
        return bool(_binary("ne", self, 0))

    def __index__(self) -> int:
        return operator.index(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __hash__(self) -> int:
        return hash(self.concrete())

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        return format(self.concrete(), spec) if self.known_to_python else repr(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.concrete(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        return getattr(self.concrete(), name)

    def __deepcopy__(self, memo: Any) -> Number:
        return self

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return _binary("mul", self, -1)

    def __invert__(self) -> Any:
        return _binary("xor", self, -1)

    def __abs__(self) -> Any:
        return compute(abs, e.absolute, self)

    def _whole(self, function: Callable[[Any], int], op: Callable[[Value], Value]) -> Any:
        return self if self.python_type is int else compute(function, lambda x: e.cast(op(x), dtypes.i64), self)

    def __trunc__(self) -> Any:
        return self._whole(math.trunc, e.trunc)

    def __floor__(self) -> Any:
        return self._whole(math.floor, e.floor)

    def __ceil__(self) -> Any:
        return self._whole(math.ceil, e.ceil)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(round, e.round_even) if digits is None else round(self.concrete(), digits)

    def __divmod__(self, other: Any) -> Any:
        return _binary("floordiv", self, other), _binary("mod", self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self


class SymInt(Number):
    """A size or an int argument. Arithmetic keeps it a dim; a question about it is answered and guarded."""

    python_type = int

    def __init__(self, dim: SymDim) -> None:
        self.dim = dim

    def as_value(self, dtype: DType) -> Value:
        return e.cast(dim_value(constraints().resolve(self.dim)), dtype)

    @property
    def known_to_python(self) -> bool:
        return constraints().example(self.dim) is not None

    def recompute(self) -> int:
        return constraints().specialize(self.dim)

    def __abs__(self) -> Any:
        return from_dim(dim_max(self.dim, -self.dim))

    def __repr__(self) -> str:
        return repr(self.dim)


class Weak(Number):
    """A float, or an int that is no dim, held as a scalar of the graph.

    One that follows from the arguments alone has a formula, with which the guards answer Python's questions.
    """

    def __init__(self, value: Value, formula: Callable[[], Any] | None = None) -> None:
        self.python_type = float if value.dtype in dtypes.FLOATS else int
        self.value = e.cast(value, np.dtype(self.python_type))
        self._formula = formula and functools.cache(formula)

    def as_value(self, dtype: DType) -> Value:
        return e.cast(self.value, dtype)

    @property
    def known_to_python(self) -> bool:
        return self._formula is not None

    def recompute(self) -> Any:
        assert self._formula
        return self._formula()

    def __repr__(self) -> str:
        return self.python_type.__name__


def from_dim(dim: Dim) -> int | SymInt:
    """A dim as the user's code sees it."""
    dim = constraints().resolve(dim)
    return SymInt(dim) if isinstance(dim, SymDim) else dim


def is_number(x: Any) -> bool:
    return type(x) in (bool, int, float) or isinstance(x, Number)


def python_type(number: Any) -> type:
    return number.python_type if isinstance(number, Number) else type(number)


def dim_of(x: Any) -> Dim | None:
    return x.dim if isinstance(x, SymInt) else int(x) if type(x) in (bool, int) else None


def _formula(function: Callable[..., Any], operands: tuple[Any, ...]) -> Callable[[], Any] | None:
    def recompute() -> Any:
        found = [x.recompute() if isinstance(x, Number) else x for x in operands]
        source = next((x for x in found if isinstance(x, Source)), None)
        return source.guards.apply(function, *found) if source else function(*found)

    return recompute if all(x.known_to_python for x in operands if isinstance(x, Number)) else None


def _values(operands: tuple[Any, ...], dtype: DType | None) -> list[Value]:
    dtype = dtype or (dtypes.f64 if float in map(python_type, operands) else dtypes.i64)
    return [x.as_value(dtype) if isinstance(x, Number) else constant(x, dtype) for x in operands]


def compute(function: Callable[..., Any], op: Callable[..., Value], *operands: Any, dtype: DType | None = None) -> Weak:
    """A Python function of numbers, which `op` carries out in the graph."""
    with operation(function.__name__, *operands):
        return Weak(op(*_values(operands, dtype)), _formula(function, operands))


# By name in `operator`: the ufunc, the op on values, and the relation between dims for one that compares.
OPERATORS: dict[str, tuple[str, Callable[..., Value], Relation | None]] = {
    "add": ("add", e.add, None),
    "sub": ("subtract", e.sub, None),
    "mul": ("multiply", e.mul, None),
    "truediv": ("divide", e.div, None),
    "floordiv": ("floor_divide", arithmetic.floor_divide, None),
    "mod": ("remainder", arithmetic.floor_mod, None),
    "pow": ("power", e.power, None),
    "and": ("bitwise_and", e.bit_and, None),
    "or": ("bitwise_or", e.bit_or, None),
    "xor": ("bitwise_xor", e.bit_xor, None),
    "lshift": ("left_shift", e.shift_left, None),
    "rshift": ("right_shift", e.shift_right, None),
    "eq": ("equal", e.equal, "=="),
    "ne": ("not_equal", e.not_equal, "!="),
    "lt": ("less", e.less, "<"),
    "le": ("less_equal", e.less_equal, "<="),
    "gt": ("greater", arithmetic.greater, ">"),
    "ge": ("greater_equal", arithmetic.greater_equal, ">="),
}
_LARGEST_DIM_POWER = 4
_LARGEST_DIM = (1 << 63) - 1


def _binary(name: str, a: Any, b: Any) -> Any:
    ufunc, op, relation = OPERATORS[name]
    function = getattr(operator, f"__{name}__")
    if isinstance(a, np.generic | np.ndarray) or isinstance(b, np.generic | np.ndarray):
        return call(ufunc, a, b)
    if not (is_number(a) and is_number(b)):
        return NotImplemented
    with operation(ufunc, a, b):
        left, right = dim_of(a), dim_of(b)
        if relation:
            if left is not None and right is not None:
                known = constraints()
                if known.prove(left, relation, right) is not None or _formula(function, (a, b)):
                    return known.decide(left, relation, right)
            formula = _formula(function, (a, b))
            if formula is None:
                return call(ufunc, a, b)
            return answer.pin_value() if isinstance(answer := formula(), Source) else answer
        grows = name in ("pow", "lshift") and float not in (python_type(a), python_type(b))
        if left is not None and right is not None:
            if _formula(function, (a, b)) and _leaves_64_bits(name, left, right):
                grows = True
            elif (dim := _on_dims(name, function, left, right)) is not None:
                return from_dim(dim)
        if grows and _formula(function, (a, b)):
            # Python's ints grow past 64 bits, and a negative power of one is a float.
            return function(*(x.concrete() if isinstance(x, Number) else x for x in (a, b)))
        return compute(function, op, a, b, dtype=dtypes.f64 if name == "truediv" else None)


def _leaves_64_bits(name: str, a: Dim, b: Dim) -> bool:
    """At this call, guarded. The guard divides, since the product itself may wrap round."""
    if any(isinstance(x, int) and abs(x) > _LARGEST_DIM for x in (a, b)):
        return True
    if name in ("add", "sub"):
        # Sizes are far too small to overflow a sum, so only the terms with an int argument in them are asked.
        terms = [x for x in (a, b) if isinstance(x, int) or any(leaf.high > 0 > leaf.low for leaf in symbols_of(x))]
        return any(not constraints().decide(dim_max(x, -x) // (1 << 62), "==", 0) for x in terms)
    if name == "mul":
        factors = [a, b]
    elif name == "pow" and isinstance(b, int) and 2 <= b <= _LARGEST_DIM_POWER:
        factors = [a] * b
    elif name == "lshift" and isinstance(b, int):
        factors = [a, 1 << b]
    else:
        return False
    first, *others = sorted((dim_max(x, -x) for x in factors), key=lambda x: isinstance(x, int))
    room: Dim = _LARGEST_DIM
    for factor in others:
        room //= dim_max(factor, 1)
    return room != _LARGEST_DIM and not constraints().decide(first // dim_max(room, 1), "==", 0)


def _on_dims(name: str, function: Callable[[Dim, Dim], Dim], a: Dim, b: Dim) -> Dim | None:
    if name in ("floordiv", "mod"):
        if not constraints().may_hold(b, "!=", 0):
            raise ShapeError("an integer is divided by zero")
        constraints().require(b, "!=", 0, "an integer is divided by zero")
    if name in ("add", "sub", "mul", "floordiv", "mod"):
        return function(constraints().resolve(a), constraints().resolve(b))
    if name == "pow" and isinstance(b, int) and 0 <= b <= _LARGEST_DIM_POWER:
        return product([a] * b)
    if name in ("lshift", "rshift") and isinstance(b, int):
        return a * (1 << b) if name == "lshift" else a // (1 << b)
    return None


def _define_operator(name: str, compares: bool) -> None:
    setattr(Number, f"__{name}__", lambda self, other: _binary(name, self, other))
    if not compares:
        setattr(Number, f"__r{name}__", lambda self, other: _binary(name, other, self))


for _name, (_ufunc, _op, _relation) in OPERATORS.items():
    _define_operator(_name, compares=_relation is not None)
