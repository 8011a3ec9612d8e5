"""Dims as text, with remainders, min and max put back the way people write them."""

from zimt.shapes.dim import Atom, Dim, Monomial, Symbol, atoms_of, split_linear, terms_of
from zimt.shapes.piecewise import PositivePart, Quotient, exact_quotient


def format_dim(dim: Dim) -> str:
    for atom in sorted(atoms_of(dim), key=_format_atom):
        factor, rest = split_linear(dim, atom)
        if isinstance(atom, PositivePart) and factor in (1, -1) and rest != 0:
            choices = sorted([format_dim(rest), format_dim(rest + factor * atom.inner)], key=_numbers_last)
            return f"{'max' if factor == 1 else 'min'}({', '.join(choices)})"
        if isinstance(atom, Quotient) and rest == atom.dividend and exact_quotient(factor, atom.divisor) == -1:
            return f"{_grouped(atom.dividend)} % {_grouped(atom.divisor)}"
    terms = [(c < 0, _format_term(monomial, c)) for monomial, c in terms_of(dim).items()]
    terms.sort(key=lambda term: (term[0], _numbers_last(term[1])))
    text = " ".join(f"{'-' if negative else '+'} {body}" for negative, body in terms) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _numbers_last(text: str) -> tuple[bool, str]:
    return text.isdigit(), text


def _grouped(dim: Dim) -> str:
    text = format_dim(dim)
    return text if text.replace("_", "").isalnum() else f"({text})"


def _format_atom(atom: Atom) -> str:
    if isinstance(atom, Quotient):
        return f"({_grouped(atom.dividend)}//{_grouped(atom.divisor)})"
    if isinstance(atom, PositivePart):
        return f"max({format_dim(atom.inner)}, 0)"
    return repr(atom)


def _format_term(monomial: Monomial, coefficient: int) -> str:
    """Without its sign. A negated quotient keeps its brackets, since -n//2 reads as (-n)//2."""
    negative, coefficient = coefficient < 0, abs(coefficient)
    factors = []
    for atom in monomial:
        if isinstance(atom, Symbol) and coefficient % atom.divisor == 0:
            coefficient //= atom.divisor
            factors.append(atom.name)
        else:
            factors.append(_format_atom(atom))
    if coefficient == 1 and len(factors) == 1 and not negative:
        return factors[0][1:-1] if factors[0][0] == "(" else factors[0]
    return "*".join([str(coefficient)] * (coefficient != 1 or not factors) + sorted(factors))
