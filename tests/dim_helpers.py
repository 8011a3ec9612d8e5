"""Random integer expressions that can be computed on dims and on plain integers alike."""

import contextlib
import itertools
import operator

from zimt.shapes import dim_max, dim_min
from zimt.shapes.piecewise import floor_div

RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ON_INTEGERS = _RING | {"//": operator.floordiv, "%": operator.mod, "min": min, "max": max}
_ON_DIMS = _RING | {"//": floor_div, "%": lambda a, b: a - floor_div(a, b) * b, "min": dim_min, "max": dim_max}


def random_expression(rng, names, depth):
    """An int, a name, or (operator, left, right)."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names) if rng.random() < 0.65 else rng.randint(-3, 8)
    name = rng.choice(list(_ON_DIMS))
    by_constant = name in ("*", "//", "%") and rng.random() < 0.6
    right = rng.choice([-2, 2, 3, 4, 6]) if by_constant else random_expression(rng, names, depth - 1)
    return name, random_expression(rng, names, depth - 1), right


def _compute(expression, values, operators):
    if isinstance(expression, tuple):
        name, *operands = expression
        return operators[name](*(_compute(operand, values, operators) for operand in operands))
    return values.get(expression, expression)


def as_integer(expression, sizes):
    return _compute(expression, sizes, _ON_INTEGERS)


def defined(grid, *expressions):
    """The assignments that divide by no zero. Dims cancel n*m//n, so they promise nothing for the others."""
    kept = []
    for sizes in grid:
        with contextlib.suppress(ZeroDivisionError):
            for expression in expressions:
                as_integer(expression, sizes)
            kept.append(sizes)
    return kept


def as_dim(expression, symbols):
    return _compute(expression, symbols, _ON_DIMS)


def assignments(**ranges):
    return [dict(zip(ranges, sizes, strict=True)) for sizes in itertools.product(*ranges.values())]
