"""Dims as text, with remainders, min and max put back the way people write them."""

import keyword
from collections.abc import Callable
from functools import lru_cache

from zimt.shapes.dim import Atom, Dim, Monomial, Symbol, atoms_of, split_linear, terms_of
from zimt.shapes.piecewise import PositivePart, Quotient, dim_max, dim_min, exact_quotient

Spell = Callable[[str], str]

_MAX_EXTREMES = 4  # each min or max that is put back doubles the text of the others


def quoted(name: str) -> str:
    """A symbol's name as the parser takes it."""
    return name if name.isascii() and name.isidentifier() and not keyword.iskeyword(name) else repr(name)


@lru_cache(maxsize=1 << 12)
def format_dim(dim: Dim, spell: Spell = str) -> str:
    """With `spell=quoted`, the text reads back as the same dim."""
    few_extremes = sum(isinstance(atom, PositivePart) for atom in atoms_of(dim)) <= _MAX_EXTREMES
    for atom in sorted(atoms_of(dim), key=lambda atom: _format_atom(atom, spell)):
        factor, rest = split_linear(dim, atom)
        if isinstance(atom, PositivePart) and factor in (1, -1) and rest != 0 and few_extremes:
            if factor == 1:
                return f"max({_choices(dim_max, rest + atom.inner, rest, spell)})"
            return f"min({_choices(dim_min, rest, rest - atom.inner, spell)})"
        if isinstance(atom, Quotient) and rest == atom.dividend and exact_quotient(factor, atom.divisor) == -1:
            return f"{_grouped(atom.dividend, spell)} % {_grouped(atom.divisor, spell)}"
    terms = [(c < 0, _format_term(monomial, c, spell)) for monomial, c in terms_of(dim).items()]
    terms.sort(key=lambda term: (term[0], _numbers_last(term[1])))
    text = " ".join(f"{'-' if negative else '+'} {body}" for negative, body in terms) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _choices(extreme: Callable[[Dim, Dim], Dim], a: Dim, b: Dim, spell: Spell) -> str:
    """Sorted, unless the other order would read back in another form."""
    first, second = format_dim(a, spell), format_dim(b, spell)
    swap = _numbers_last(second) < _numbers_last(first) and extreme(b, a) == extreme(a, b)
    return f"{second}, {first}" if swap else f"{first}, {second}"


def _numbers_last(text: str) -> tuple[bool, str]:
    return text.isdigit(), text


def _grouped(dim: Dim, spell: Spell) -> str:
    text = format_dim(dim, spell)
    return text if text.replace("_", "").isalnum() else f"({text})"


def _format_atom(atom: Atom, spell: Spell) -> str:
    if isinstance(atom, Quotient):
        return f"({_grouped(atom.dividend, spell)}//{_grouped(atom.divisor, spell)})"
    if isinstance(atom, PositivePart):
        return f"max({format_dim(atom.inner, spell)}, 0)"
    if isinstance(atom, Symbol):
        return spell(atom.name) if atom.divisor == 1 else f"({spell(atom.name)}//{atom.divisor})"
    return repr(atom)


def _format_term(monomial: Monomial, coefficient: int, spell: Spell) -> str:
    """Without its sign. A negated quotient keeps its brackets, since -n//2 reads as (-n)//2."""
    negative, coefficient = coefficient < 0, abs(coefficient)
    factors = []
    for atom in sorted(monomial, key=lambda atom: _format_atom(atom, spell)):
        if isinstance(atom, Symbol) and coefficient % atom.divisor == 0:
            coefficient //= atom.divisor
            factors.append(spell(atom.name))
        else:
            factors.append(_format_atom(atom, spell))
    if coefficient == 1 and len(factors) == 1 and not negative:
        return factors[0][1:-1] if factors[0].startswith("(") else factors[0]
    return "*".join([str(coefficient)] * (coefficient != 1 or not factors) + sorted(factors))
