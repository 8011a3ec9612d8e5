"""Elementwise primitives, one table row each.

Calling a row broadcasts its operands. A Python number or a dim takes the dtype of the other operands;
promotion between dtypes is the front end's business.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops.sources import constant, dim_value
from zimt.ops.views import broadcast_to, broadcast_together
from zimt.shapes import Dim, Shape, SymDim, TensorType, dim_max, dim_min, dtypes
from zimt.shapes.dtypes import ALL, BITS, FLOATS, INTEGERS, NAMES, NUMBERS, Array, DType
from zimt.shapes.piecewise import floor_div
from zimt.shapes.proof import Relation

Argument: TypeAlias = Value | SymDim | float


@dataclass(frozen=True)
class Function:
    name: str
    arity: int
    accepts: frozenset[DType]
    reference: Callable[..., Any]
    on_dims: Callable[..., Dim | None] | None = None  # the same on known contents; None where it cannot tell
    cost: int = 1  # roughly, in vector instructions
    compares: bool = False

    def __post_init__(self) -> None:
        FUNCTIONS[self.name] = self

    def __call__(self, *arguments: Argument) -> Value:
        return emit(Elementwise(self.name), *broadcast_together(*as_values(*arguments)))


FUNCTIONS: dict[str, Function] = {}


def _remainder(a: Array, b: Array) -> Any:
    return np.fmod(a, b if a.dtype in FLOATS else np.where((b == 0) | (b == -1), 1, b).astype(b.dtype))


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype in FLOATS else (a - _remainder(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    if a.dtype in FLOATS:
        return np.power(a, b)
    return np.where(b >= 0, np.power(a, np.maximum(b, 0)), np.where(abs(a) == 1, np.power(a, b & 1), 0))


def _dim_quotient(a: Dim, b: Dim) -> Dim | None:
    known = constraints()
    return floor_div(a, b) if b != 0 and known.prove(a, ">=", 0) and known.prove(b, ">=", 0) else None


def _dim_remainder(a: Dim, b: Dim) -> Dim | None:
    quotient = _dim_quotient(a, b)
    return None if quotient is None else a - quotient * b


def _proved(relation: Relation) -> Callable[[Dim, Dim], bool | None]:
    return lambda a, b: constraints().prove(a, relation, b)


add = Function("add", 2, NUMBERS, np.add, operator.add)
sub = Function("sub", 2, NUMBERS, np.subtract, operator.sub)
mul = Function("mul", 2, NUMBERS, np.multiply, operator.mul)
# On integers, div and rem truncate, and give 0 for a divisor of 0.
div = Function("div", 2, NUMBERS, _divide, _dim_quotient, cost=6)
rem = Function("rem", 2, NUMBERS, _remainder, _dim_remainder, cost=30)
power = Function("pow", 2, NUMBERS, _power, cost=60)
neg = Function("neg", 1, NUMBERS, np.negative, operator.neg)
absolute = Function("abs", 1, NUMBERS, np.abs, lambda a: dim_max(a, -a))
maximum = Function("max", 2, ALL, np.maximum, dim_max)  # NaN wins
minimum = Function("min", 2, ALL, np.minimum, dim_min)
bit_and = Function("and", 2, BITS, np.bitwise_and)
bit_or = Function("or", 2, BITS, np.bitwise_or)
bit_xor = Function("xor", 2, BITS, np.bitwise_xor)
bit_not = Function("not", 1, BITS, np.invert)
shift_left = Function("shl", 2, INTEGERS, np.left_shift)  # a count past the width shifts every bit out
shift_right = Function("shr", 2, INTEGERS, np.right_shift)
equal = Function("eq", 2, ALL, np.equal, _proved("=="), compares=True)
not_equal = Function("ne", 2, ALL, np.not_equal, _proved("!="), compares=True)
less = Function("lt", 2, ALL, np.less, _proved("<"), compares=True)
less_equal = Function("le", 2, ALL, np.less_equal, _proved("<="), compares=True)
floor = Function("floor", 1, FLOATS, np.floor)
ceil = Function("ceil", 1, FLOATS, np.ceil)
trunc = Function("trunc", 1, FLOATS, np.trunc)
round_even = Function("round", 1, FLOATS, np.rint)
sqrt = Function("sqrt", 1, FLOATS, np.sqrt, cost=8)
exp = Function("exp", 1, FLOATS, np.exp, cost=12)
exp2 = Function("exp2", 1, FLOATS, np.exp2, cost=12)
expm1 = Function("expm1", 1, FLOATS, np.expm1, cost=18)
log = Function("log", 1, FLOATS, np.log, cost=20)
log2 = Function("log2", 1, FLOATS, np.log2, cost=20)
log10 = Function("log10", 1, FLOATS, np.log10, cost=20)
log1p = Function("log1p", 1, FLOATS, np.log1p, cost=28)
sin = Function("sin", 1, FLOATS, np.sin, cost=25)
cos = Function("cos", 1, FLOATS, np.cos, cost=25)
tan = Function("tan", 1, FLOATS, np.tan, cost=35)
atan2 = Function("atan2", 2, FLOATS, np.arctan2, cost=35)
tanh = Function("tanh", 1, FLOATS, np.tanh, cost=20)
erf = Function("erf", 1, FLOATS, np.vectorize(math.erf, otypes=[float]), cost=20)


def require_same_shape(*types: TensorType) -> None:
    for other in types[1:]:
        if other.rank != types[0].rank:
            raise ShapeError(f"the ranks differ: {types[0].rank} and {other.rank}")
        for a, b in zip(types[0].shape, other.shape, strict=True):
            constraints().require(a, "==", b, "the sizes differ")


def require_same_dtype(*types: TensorType) -> None:
    for other in types[1:]:
        if other.dtype != types[0].dtype:
            raise ShapeError(f"the dtypes differ: {NAMES[types[0].dtype]} and {NAMES[other.dtype]}")


@primitive(Kind.ELEMENTWISE)
class Elementwise(Primitive):
    function: str
    samples = tuple(
        Sample(*[f"{NAMES[dtype]}[n, 3]"] * row.arity, function=row.name)
        for row in FUNCTIONS.values()
        for dtype in (dtypes.f32, dtypes.f64, dtypes.f16, dtypes.i32, dtypes.u8, dtypes.boolean)
        if dtype in row.accepts
    )

    @property
    def name(self) -> str:
        return self.function

    @property
    def row(self) -> Function:
        return FUNCTIONS[self.function]

    def attributes(self) -> dict[str, Any]:
        return {}

    def _result_dtype(self, operand: DType) -> DType:
        return dtypes.boolean if self.row.compares else operand

    def infer(self, *operands: TensorType) -> TensorType:
        require_same_dtype(*operands)
        require_same_shape(*operands)
        if operands[0].dtype not in self.row.accepts:
            raise ShapeError(f"{self.function} is not defined for {NAMES[operands[0].dtype]}")
        return operands[0].with_dtype(self._result_dtype(operands[0].dtype))

    def reference(self, *operands: Array) -> Array:
        wide = (x.astype(dtypes.accumulator(x.dtype), copy=False) for x in operands)
        return np.asarray(self.row.reference(*wide)).astype(self._result_dtype(operands[0].dtype), copy=False)

    def element(self, index: Shape, *operands: Operand) -> Expr:
        return expr.apply(self.function, self._result_dtype(operands[0].dtype), *(x[index] for x in operands))


@primitive(Kind.ELEMENTWISE)
class Select(Primitive):
    samples = (Sample("bool[n]", "f32[n]", "f32[n]"), Sample("bool[n]", "bf16[n]", "bf16[n]"))

    def infer(self, condition: TensorType, chosen: TensorType, otherwise: TensorType) -> TensorType:
        if condition.dtype != dtypes.boolean:
            raise ShapeError(f"the condition must be bool, not {NAMES[condition.dtype]}")
        require_same_dtype(chosen, otherwise)
        require_same_shape(condition, chosen, otherwise)
        return chosen

    def reference(self, condition: Array, chosen: Array, otherwise: Array) -> Array:
        return np.where(condition, chosen, otherwise)

    def element(self, index: Shape, *operands: Operand) -> Expr:
        return expr.apply("select", operands[1].dtype, *(x[index] for x in operands))


@primitive(Kind.ELEMENTWISE)
class Cast(Primitive):
    """As NumPy's astype. A float outside an integer type's range gives some value of that type."""

    dtype: DType
    samples = tuple(Sample(f"{NAMES[a]}[n]", dtype=b) for a in NAMES for b in NAMES if a in BITS or b.kind != "u")

    def infer(self, x: TensorType) -> TensorType:
        return x.with_dtype(self.dtype)

    def reference(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def element(self, index: Shape, x: Operand) -> Expr:
        return expr.cast(x[index], self.dtype)


@primitive(Kind.ELEMENTWISE)
class Bitcast(Primitive):
    dtype: DType
    samples = (Sample("f32[n]", dtype=dtypes.i32), Sample("bf16[n]", dtype=dtypes.u16))

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype.itemsize != self.dtype.itemsize or dtypes.boolean in (x.dtype, self.dtype):
            raise ShapeError(f"the bits of {NAMES[x.dtype]} cannot be read as {NAMES[self.dtype]}")
        return x.with_dtype(self.dtype)

    def reference(self, x: Array) -> Array:
        return x.view(self.dtype)

    def element(self, index: Shape, x: Operand) -> Expr:
        return expr.apply("bitcast", self.dtype, x[index])


def scalar(number: SymDim | float, dtype: DType) -> Value:
    return cast(dim_value(number), dtype) if isinstance(number, SymDim) else constant(number, dtype)


def as_values(*arguments: Argument) -> list[Value]:
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, Value))
    return [argument if isinstance(argument, Value) else scalar(argument, dtype) for argument in arguments]


def full(shape: Iterable[Dim], number: SymDim | float, dtype: DType) -> Value:
    return broadcast_to(scalar(number, dtype), shape)


def select(condition: Value, chosen: Argument, otherwise: Argument) -> Value:
    """At least one of the choices is a value."""
    return emit(Select(), *broadcast_together(condition, *as_values(chosen, otherwise)))


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else emit(Cast(dtype), x)


def bitcast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else emit(Bitcast(dtype), x)


def rounded(x: Value) -> Value:
    """The same float, but a product is rounded here and not contracted with the sum that follows."""
    return bitcast(bitcast(x, np.dtype(f"i{x.dtype.itemsize}")), x.dtype)


def widen(x: Value) -> Value:
    """Half precision as float32, and anything else as it is."""
    return cast(x, dtypes.accumulator(x.dtype))
