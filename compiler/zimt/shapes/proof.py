"""Proofs about dims, by replacing one atom at a time with its bounds."""

from functools import lru_cache
from typing import Literal, TypeAlias

from zimt.shapes.dim import Dim, SymDim, atoms_of, interval, split_linear

Relation: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">="]

NEGATION: dict[Relation, Relation] = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MAX_CASE_SPLITS = 6


def prove(left: Dim, relation: Relation, right: Dim) -> bool | None:
    """True or False if the answer is the same for all sizes, else None."""
    if surely(left, relation, right):
        return True
    return False if surely(left, NEGATION[relation], right) else None


def surely(left: Dim, relation: Relation, right: Dim) -> bool:
    """Whether the relation is known to hold for all sizes."""
    if relation == "==":
        return left == right or (surely(left, "<=", right) and surely(left, ">=", right))
    if relation == "!=":
        return surely(left, "<", right) or surely(left, ">", right)
    return _never_negative(slack(left, relation, right))


def slack(left: Dim, relation: Relation, right: Dim) -> Dim:
    """A dim that is at least 0 exactly when an ordering holds."""
    gap = left - right if relation[0] == ">" else right - left
    return gap if relation[-1] == "=" else gap - 1


def _never_negative(dim: Dim) -> bool:
    low, high = interval(dim)
    return low >= 0 or (high >= 0 and _holds_by_elimination(dim))


@lru_cache(maxsize=1 << 14)
def _holds_by_elimination(dim: SymDim) -> bool:
    if sum(atom.depth > 1 for atom in dim.atoms) > 2 * _MAX_CASE_SPLITS:
        return False
    atom = max(dim.atoms, key=lambda atom: (atom.depth, atom.serial))
    factor, rest = split_linear(dim, atom)
    if atom in atoms_of(factor) and atom.low < 0:
        return False
    if _never_negative(factor):
        bounds, sign = atom.floors(factor), 1
    elif _never_negative(-factor):
        bounds, sign = atom.ceilings(-factor), -1
    else:
        return False
    # An integer is at least 0 as soon as `scale` times it is above -scale.
    return any(
        all(_never_negative(sign * case + scale * rest + scale - 1) for case in cases) for scale, cases in bounds
    )
