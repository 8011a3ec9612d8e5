"""The elementwise ops in kernel IR, with NumPy's results at the edges."""

from collections.abc import Callable

from zimt.kernel import math
from zimt.kernel.builder import Cell
from zimt.kernel.ir import Val


def apply(name: str, *operands: Val) -> Val:
    first = operands[0]
    b = first.builder
    if name == "select":
        return first.select(*operands[1:])
    kind = {"f": _ON_FLOATS, "b": _ON_BOOLS}.get(first.dtype.kind, _ON_INTEGERS)
    if name in kind:
        return kind[name](*b.unify(*operands))
    if name in ("eq", "ne", "lt", "le"):
        return b.compare(name, *operands)
    return b.binary(name, *operands) if len(operands) == 2 else first.unary(name)


def _keeping_nan(clamp: Callable[[Val, Val], Val]) -> Callable[[Val, Val], Val]:
    def extreme(a: Val, b: Val) -> Val:
        if a.constant is not None:
            a, b = b, a
        never_nan = b.constant is not None and b.constant == b.constant
        return clamp(a, b) if never_nan else b.ne(b).select(b, clamp(a, b))

    return extreme


def _traps(divisor: Val) -> Val:
    return divisor.eq(0) | divisor.eq(-1) if divisor.dtype.kind == "i" else divisor.eq(0)


def _safe(divisor: Val) -> Val:
    return divisor if divisor.constant not in (None, 0, -1) else _traps(divisor).select(1, divisor)


def _divide(a: Val, b: Val) -> Val:
    quotient = a // _safe(b)
    return quotient if _safe(b) is b else _traps(b).select(a * b, quotient)


def _shift_left(a: Val, count: Val) -> Val:
    width = 8 * a.dtype.itemsize
    return (count & -width).eq(0).select(a << (count & (width - 1)), 0)


def _shift_right(a: Val, count: Val) -> Val:
    width = 8 * a.dtype.itemsize
    emptied = a >> (width - 1) if a.dtype.kind == "i" else 0
    return (count & -width).eq(0).select(a >> (count & (width - 1)), emptied)


def _power(base: Val, exponent: Val) -> Val:
    """By squaring. A negative exponent gives the truncated reciprocal."""
    b = base.builder
    inverted = exponent < 0
    result, square = Cell(b.constant(1, base.type)), Cell(base)
    rest = Cell(inverted.select(exponent & 1, exponent))
    going = Cell(rest.value.ne(0).any())
    with b.loop_while(going, [result, square, rest]):
        result.value = (rest.value & 1).ne(0).select(result.value * square.value, result.value)
        square.value *= square.value
        rest.value >>= 1
        going.value = rest.value.ne(0).any()
    return (inverted & base.ne(1) & base.ne(-1)).select(0, result.value)


_ON_FLOATS: dict[str, Callable[..., Val]] = {
    **math.FUNCTIONS,
    "fma": Val.fma,
    "max": _keeping_nan(Val.at_least),
    "min": _keeping_nan(Val.at_most),
}
_ON_INTEGERS: dict[str, Callable[..., Val]] = {
    "div": _divide,
    "rem": lambda a, b: a % _safe(b),
    "pow": _power,
    "abs": lambda a: a.at_least(-a) if a.dtype.kind == "i" else a,
    "max": Val.at_least,
    "min": Val.at_most,
    "not": Val.__invert__,
    "shl": _shift_left,
    "shr": _shift_right,
}
_ON_BOOLS: dict[str, Callable[..., Val]] = {
    "max": Val.__or__,
    "min": Val.__and__,
    "not": Val.__invert__,
    "eq": lambda a, b: ~(a ^ b),
    "ne": Val.__xor__,
    "lt": lambda a, b: ~a & b,
    "le": lambda a, b: ~a | b,
}


def floor_divide(a: Val, b: Val) -> Val:
    """Python's // on indices, and 0 for a divisor of 0."""
    remainder = apply("rem", a, b)
    return apply("div", a, b) - (remainder.ne(0) & ((remainder ^ b) < 0)).to(a.dtype)
