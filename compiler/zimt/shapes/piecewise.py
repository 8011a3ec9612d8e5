"""The two atoms that are not polynomial: the floor quotient and the positive part.

Remainder, min and max are spelled with them, which gives each one normal form.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from zimt.shapes.dim import (
    Atom,
    Dim,
    Monomial,
    Replace,
    SymDim,
    atoms_of,
    depth_of,
    from_terms,
    interval,
    leaves_of,
    split_linear,
    terms_of,
)
from zimt.shapes.proof import surely


class Quotient(Atom):
    """dividend // divisor as in Python, except that dividing by 0 gives 0."""

    def __init__(self, dividend: Dim, divisor: Dim) -> None:
        self.parts = self.dividend, self.divisor = dividend, divisor
        self.leaves = leaves_of(dividend) | leaves_of(divisor)
        self.depth = depth_of(dividend, divisor) + 1
        low, high = interval(dividend)
        if low < 0 and surely(dividend, ">=", 0):
            low = 0
        if isinstance(divisor, int):
            self.low, self.high = (bound if math.isinf(bound) else bound // divisor for bound in (low, high))
        elif surely(divisor, ">=", 0):
            self.low, self.high = min(low, 0), max(high, 0)
        else:
            self.low, self.high = -math.inf, math.inf

    def rebuild(self, replace: Replace) -> Dim:
        return floor_div(replace(self.dividend), replace(self.divisor))

    def floors(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        if isinstance(self.divisor, int):
            yield self.divisor, (factor * (self.dividend - self.divisor + 1),)
        yield from super().floors(factor)

    def ceilings(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        if isinstance(self.divisor, int):
            yield self.divisor, (factor * self.dividend,)
        elif self.low >= 0:
            multiple = exact_quotient(factor, self.divisor)
            yield 1, ((factor if multiple is None else multiple) * self.dividend,)
        yield from super().ceilings(factor)


class PositivePart(Atom):
    """max(inner, 0)."""

    def __init__(self, inner: Dim) -> None:
        self.inner = inner
        self.parts = (inner,)
        self.leaves = leaves_of(inner)
        self.depth = depth_of(inner) + 1
        self.low, self.high = 0, interval(inner)[1]

    def rebuild(self, replace: Replace) -> Dim:
        return positive_part(replace(self.inner))

    def floors(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        return (1, (0,)), (1, (factor * self.inner,))

    def ceilings(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        return ((1, (0, factor * self.inner)),)


def positive_part(dim: Dim) -> Dim:
    if surely(dim, ">=", 0):
        return dim
    if surely(dim, "<=", 0):
        return 0
    for atom in atoms_of(dim):
        if isinstance(atom, PositivePart) and split_linear(dim, atom)[0] == 1 and surely(dim - atom.dim, "<=", 0):
            return positive_part(dim - atom.dim + atom.inner)
    if _leading_term(dim)[1] < 0:
        return dim + positive_part(-dim)
    return PositivePart.of(dim).dim


def dim_max(a: Dim, b: Dim) -> Dim:
    return b + positive_part(a - b)


def dim_min(a: Dim, b: Dim) -> Dim:
    return a - positive_part(a - b)


def ceil_div(dividend: Dim, divisor: Dim) -> Dim:
    return floor_div(dividend + divisor - 1, divisor)


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial q with dividend == q * divisor, if there is one."""
    if divisor == 0:
        return None
    quotient, remainder = _long_division(dividend, divisor)
    return quotient if remainder == 0 else None


@lru_cache(maxsize=1 << 14)
def floor_div(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(divisor, int):
        if divisor <= 0:
            return divisor and floor_div(-dividend, -divisor)
        if isinstance(dividend, int):
            return dividend // divisor
    whole, rest = _long_division(dividend, divisor)
    if isinstance(divisor, int):
        carry = terms_of(rest).get((), 0) // divisor
        whole, rest = whole + carry, rest - carry * divisor
    if rest == 0 or _is_digit(rest, divisor):
        return whole
    if len(terms_of(divisor)) > 1 or not surely(divisor, ">=", 0):
        return Quotient.of(dividend, divisor).dim
    return whole + _reduced_quotient(rest, divisor)


def _is_digit(dim: Dim, base: Dim) -> bool:
    return surely(dim, ">=", 0) and surely(dim, "<", base)


def _reduced_quotient(dividend: Dim, divisor: Dim) -> Dim:
    """The quotient by a single term that divides no term of the dividend."""
    ((divisor_atoms, divisor_coefficient),) = terms_of(divisor).items()
    for monomial, coefficient in terms_of(dividend).items():
        # (g*x + r) // (g*d) is x // d when r is a digit below g.
        shared = tuple((Counter(divisor_atoms) & Counter(monomial)).elements())
        common = from_terms({shared: math.gcd(coefficient, divisor_coefficient)})
        if monomial and common != 1:
            upper, lower = _long_division(dividend, common)
            if lower == 0 or _is_digit(lower, common):
                return floor_div(upper, _long_division(divisor, common)[0])
    for atom in atoms_of(dividend):
        if isinstance(atom, Quotient) and isinstance(atom.divisor, int):
            factor, rest = split_linear(dividend, atom)
            if factor == 1 and isinstance(rest, int):
                return floor_div(atom.dividend + rest * atom.divisor, atom.divisor * divisor)
    return Quotient.of(dividend, divisor).dim


def _graded_order(monomial: Monomial) -> tuple[int, list[int]]:
    return len(monomial), [atom.serial for atom in monomial]


def _leading_term(dim: Dim) -> tuple[Monomial, int]:
    return max(terms_of(dim).items(), key=lambda term: _graded_order(term[0]))


def _long_division(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """(quotient, remainder), where the divisor's leading term divides no term of the remainder."""
    if isinstance(divisor, int):
        terms = terms_of(dividend).items()
        whole = from_terms({monomial: c // divisor for monomial, c in terms if c % divisor == 0})
        return whole, from_terms({monomial: c for monomial, c in terms if c % divisor})
    lead, lead_coefficient = _leading_term(divisor)
    needed = Counter(lead)
    quotient: Dim = 0
    while isinstance(dividend, SymDim):
        step = from_terms(
            {
                tuple((Counter(monomial) - needed).elements()): coefficient // lead_coefficient
                for monomial, coefficient in dividend.terms.items()
                if coefficient % lead_coefficient == 0 and lead[0] in monomial and needed <= Counter(monomial)
            }
        )
        if step == 0:
            break
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient, dividend
