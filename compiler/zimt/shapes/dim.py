"""Dims: integers, or polynomials with integer coefficients over interned atoms.

Sizes and the index arithmetic of kernels are both dims. The form is normal, so `==` is structural.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Self, TypeAlias, cast
from weakref import WeakValueDictionary

_atoms: WeakValueDictionary[Hashable, Atom] = WeakValueDictionary()
_interning = threading.RLock()
_serials = itertools.count()
_by_serial = attrgetter("serial")


class Atom:
    """A factor that polynomial arithmetic cannot open. Equal atoms are one object."""

    serial: int
    low: float
    high: float
    depth = 0  # an atom's bounds mention only shallower atoms, so proofs end
    leaves: frozenset[Atom]
    parts: tuple[Dim, ...] = ()  # the dims inside it

    @classmethod
    def of(cls, *fields: Hashable) -> Self:
        key = (cls, *fields)
        with _interning:
            atom = _atoms.get(key)
            if atom is None:
                atom = _atoms[key] = cls(*fields)
                atom.serial = next(_serials)
        return cast(Self, atom)

    @property
    def dim(self) -> SymDim:
        return SymDim({(self,): 1})

    def rebuild(self, replace: Replace) -> Dim:
        """This atom with `replace` applied to the dims inside it."""
        return self.dim

    def floors(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        """Ways to bound `factor * self` from below, for a factor that is not negative.

        Each is (scale, cases): scale * factor * self is at least one of the cases.
        """
        if self.low > -math.inf:
            yield 1, (factor * int(self.low),)

    def ceilings(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        """As `floors`, from above."""
        if self.high < math.inf:
            yield 1, (factor * int(self.high),)


class Symbol(Atom):
    """A named run-time integer. With a divisor, the atom stands for the named size divided by it."""

    def __init__(self, name: str, low: float, high: float, divisor: int) -> None:
        self.name, self.low, self.high, self.divisor = name, low, high, divisor
        self.leaves = frozenset([self])

    def __repr__(self) -> str:
        return self.name if self.divisor == 1 else f"({self.name}//{self.divisor})"


def symbol(name: str, low: float = 0, high: float = math.inf) -> SymDim:
    return Symbol.of(name, low, high, 1).dim


class SymDim:
    """A polynomial that is not a constant."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymDim) and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError(f"the truth of {self} is not known until run time")

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(itertools.chain.from_iterable(self.terms))

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.leaves for atom in self.atoms))

    @cached_property
    def interval(self) -> tuple[float, float]:
        total_low: float = 0
        total_high: float = 0
        for monomial, coefficient in self.terms.items():
            low: float = coefficient
            high: float = coefficient
            for atom in monomial:
                corners = [a and b and a * b for a in (low, high) for b in (atom.low, atom.high)]  # 0 * inf is 0
                low, high = min(corners), max(corners)
            total_low, total_high = total_low + low, total_high + high
        return total_low, total_high

    def __add__(self, other: Dim) -> Dim:
        if other == 0:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return from_terms(terms)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, SymDim):
            return self if other == 1 else from_terms({m: c * other for m, c in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(left + right, key=_by_serial))
            terms[monomial] = terms.get(monomial, 0) + a * b
        return from_terms(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        from zimt.shapes.piecewise import floor_div

        return floor_div(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        from zimt.shapes.piecewise import floor_div

        return floor_div(other, self)

    # A remainder is spelled with its quotient, so that flattening an unflattened index cancels.
    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        from zimt.shapes.printing import format_dim

        return format_dim(self)


Dim: TypeAlias = int | SymDim
Monomial: TypeAlias = tuple[Atom, ...]
Replace: TypeAlias = Callable[[Dim], Dim]


def terms_of(dim: Dim) -> Mapping[Monomial, int]:
    if isinstance(dim, SymDim):
        return dim.terms
    return {(): dim} if dim else {}


def from_terms(terms: Mapping[Monomial, int]) -> Dim:
    kept = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return SymDim(kept) if any(kept) else kept.get((), 0)


def interval(dim: Dim) -> tuple[float, float]:
    return dim.interval if isinstance(dim, SymDim) else (dim, dim)


def atoms_of(dim: Dim) -> frozenset[Atom]:
    return dim.atoms if isinstance(dim, SymDim) else frozenset()


def leaves_of(dim: Dim) -> frozenset[Atom]:
    return dim.leaves if isinstance(dim, SymDim) else frozenset()


def symbols_of(*dims: Dim) -> set[Symbol]:
    return {leaf for dim in dims for leaf in leaves_of(dim) if isinstance(leaf, Symbol)}


def depth_of(*dims: Dim) -> int:
    return max((atom.depth for dim in dims for atom in atoms_of(dim)), default=0)


def split_linear(dim: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """(factor, rest) with dim == factor * atom + rest, where no term of rest has the atom as a factor."""
    factor: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms_of(dim).items():
        if atom in monomial:
            position = monomial.index(atom)
            factor[monomial[:position] + monomial[position + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return from_terms(factor), from_terms(rest)


def slope(dim: Dim, leaf: Atom) -> Dim | None:
    """How much dim grows per step of a leaf, or None if that is not constant."""
    if leaf not in leaves_of(dim):
        return 0
    factor, rest = split_linear(dim, leaf)
    return None if leaf in leaves_of(factor) or leaf in leaves_of(rest) else factor


def map_atoms(dim: Dim, value_of: Callable[[Atom], Dim]) -> Dim:
    total: Dim = 0
    for monomial, coefficient in terms_of(dim).items():
        term: Dim = coefficient
        for atom in monomial:
            term = term * value_of(atom)
        total = total + term
    return total


class Substitution:
    """Replaces leaves by dims, all at once, and simplifies what they stood in."""

    def __init__(self, mapping: Mapping[Any, Dim]) -> None:
        self.replaced = frozenset(mapping)
        self._atoms: dict[Atom, Dim] = dict(mapping)
        self._dims: dict[Dim, Dim] = {}

    def __call__(self, dim: Dim) -> Dim:
        if not isinstance(dim, SymDim) or self.replaced.isdisjoint(dim.leaves):
            return dim
        if dim not in self._dims:
            self._dims[dim] = map_atoms(dim, self._atom)
        return self._dims[dim]

    def _atom(self, atom: Atom) -> Dim:
        if atom not in self._atoms:
            self._atoms[atom] = atom.dim if self.replaced.isdisjoint(atom.leaves) else atom.rebuild(self)
        return self._atoms[atom]


def substitute(dim: Dim, mapping: Mapping[Any, Dim]) -> Dim:
    return Substitution(mapping)(dim)


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    """Put in the sizes of the named symbols. The result is an int if none is missing."""
    known = {leaf: sizes[leaf.name] // leaf.divisor for leaf in symbols_of(dim) if leaf.name in sizes}
    return substitute(dim, known)


# Random bits that the entry function draws at each call. No size has these bounds, so none can be mistaken for it.
SEED = Symbol.of("random seed", -math.inf, math.inf, 1)
