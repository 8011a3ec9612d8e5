"""Proofs by cases. They settle what bounds alone cannot, but are too slow for building a graph."""

import math
from collections.abc import Iterator

from zimt.shapes.dim import Atom, Dim, Symbol, atoms_of, slope, substitute, symbol, symbols_of
from zimt.shapes.piecewise import PositivePart, Quotient
from zimt.shapes.proof import Relation, prove

_MAX_CASES = 2000
_MAX_RESIDUES = 64

_Split = tuple[Symbol, list[Dim]]  # a symbol, and dims that between them take all of its values


def always(left: Dim, relation: Relation, right: Dim) -> bool:
    """Whether the relation is shown to hold for all sizes."""
    open_cases = [left - right]
    for _ in range(_MAX_CASES):
        if not open_cases:
            return True
        gap = open_cases.pop()
        verdict = prove(gap, relation, 0)
        if verdict:
            continue
        split = next(_splits(gap), None) if verdict is None else None
        if split is None:
            return False
        leaf, cases = split
        open_cases += [substitute(gap, {leaf: case}) for case in cases]
    return False


def _splits(gap: Dim) -> Iterator[_Split]:
    """Those that remove an atom come first."""
    atoms = sorted(_all_atoms(gap), key=lambda atom: (atom.depth, atom.serial))
    for atom in atoms:
        if isinstance(atom, Quotient) and isinstance(atom.divisor, int) and atom.divisor <= _MAX_RESIDUES:
            yield _by_residue(_leaves(atom.dividend)[0], atom.divisor)
        if isinstance(atom, PositivePart):
            yield from _by_sign(atom.inner)
    yield from (_cut(leaf, 0) for leaf in _leaves(gap) if leaf.low == 0 < leaf.high)


def _by_residue(leaf: Symbol, divisor: int) -> _Split:
    def quotient(residue: int) -> Dim | None:
        low = leaf.low if math.isinf(leaf.low) else -((residue - leaf.low) // divisor)
        high = leaf.high if math.isinf(leaf.high) else (leaf.high - residue) // divisor
        return _between(leaf, low, high) if low <= high else None

    return leaf, [divisor * whole + residue for residue in range(divisor) if (whole := quotient(residue)) is not None]


def _by_sign(inner: Dim) -> Iterator[_Split]:
    for leaf in _leaves(inner):
        rate = slope(inner, leaf)
        if not isinstance(rate, int):
            continue
        rest = inner - rate * leaf.dim
        if isinstance(rest, int) and leaf.low <= -rest // rate < leaf.high:
            yield _cut(leaf, -rest // rate)
        elif abs(rate) == 1:  # this forgets the symbol's own bounds, which only adds cases
            distance = symbol(f"{leaf.name}'")
            yield leaf, [-rate * rest + distance, -rate * rest - distance]


def _cut(leaf: Symbol, at: int) -> _Split:
    return leaf, [_between(leaf, leaf.low, at), _between(leaf, at + 1, leaf.high)]


def _between(leaf: Symbol, low: float, high: float) -> Dim:
    return int(low) if low == high else Symbol.of(leaf.name, low, high, leaf.divisor).dim


def _leaves(dim: Dim) -> list[Symbol]:
    return sorted(symbols_of(dim), key=lambda leaf: leaf.name)


def _all_atoms(dim: Dim) -> set[Atom]:
    return {inner for atom in atoms_of(dim) for part in atom.parts for inner in _all_atoms(part)} | atoms_of(dim)
