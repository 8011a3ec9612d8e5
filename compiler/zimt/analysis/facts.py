"""A graph's constraints as people write them: `seq <= 512`, `total == past + seq`, `height % 32 == 0`.

The solver absorbs most facts by replacing a symbol, so they are read back from its replacements.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from zimt.analysis.indices import known_indices
from zimt.graph import Graph
from zimt.shapes import Constraint, Constraints, Dim, Symbol, evaluate, prove, substitute, symbol, symbols_of
from zimt.shapes.cases import always
from zimt.shapes.dim import atoms_of, from_terms, slope, terms_of
from zimt.shapes.piecewise import Quotient, exact_quotient
from zimt.shapes.proof import Relation, slack


@dataclass(frozen=True)
class Fact(Constraint):
    elements: Dim = 1  # of the index tensor that it is about; it need not hold for an empty one
    stretches: bool = False  # it equates two sizes in a broadcast, where a 1 would also do

    @property
    def equates_a_dim(self) -> bool:
        return self.relation == "==" and self.left == symbol(str(self.left))

    def fails(self, sizes: Mapping[str, int]) -> bool:
        """Never, if it depends on a size that is not given."""
        gap, elements = evaluate(self.left - self.right, sizes), evaluate(self.elements, sizes)
        return isinstance(gap, int) and isinstance(elements, int) and elements != 0 and not prove(gap, self.relation, 0)


def facts_of(graph: Graph, declared: Sequence[Symbol]) -> list[Fact]:
    """All that must hold of the sizes, wherever the branches go."""
    known = graph.constraints
    kept = [Fact(fact.left, fact.relation, fact.right, fact.reason, fact.origin) for fact in known.residual()]
    distinct: dict[str, Fact] = {}
    for fact in *_absorbed(known, declared), *map(_tidy, [*_of_indices(graph), *kept]):
        first = distinct.setdefault(str(fact), fact)
        if fact.elements == 1:
            distinct[str(fact)] = replace(first, elements=1)
    return list(distinct.values())


def essential(facts: Sequence[Fact]) -> list[Fact]:
    """Without those that always hold, or that follow from one of the others."""
    kept = [fact for fact in facts if not always(fact.left, fact.relation, fact.right)]
    unbounded = {fact: replace(fact, left=_unbounded(fact.left), right=_unbounded(fact.right)) for fact in kept}
    for fact in kept[::-1]:
        gap = unbounded[fact].left - unbounded[fact].right
        if any(other is not fact and implies(unbounded[other], gap, fact.relation) for other in kept):
            kept.remove(fact)
    return kept


def _unbounded(dim: Dim) -> Dim:
    """Over one symbol for each name. The bounds are facts of their own."""
    return substitute(dim, {x: symbol(x.name, -math.inf if x.low < 0 else 0) // x.divisor for x in symbols_of(dim)})


def implies(premise: Fact, gap: Dim, relation: Relation) -> bool:
    """Whether the gap is shown to stand in that relation to 0 wherever the premise holds."""
    if premise.relation in ("==", "!="):
        difference = premise.left - premise.right
        return premise.relation == relation == "==" and exact_quotient(gap, difference) is not None
    margin = slack(premise.left, premise.relation, premise.right)
    for leaf in symbols_of(margin) & symbols_of(gap):
        rate = slope(margin, leaf)
        if rate in (1, -1):
            solved = leaf.dim + rate * (symbol("the margin") - margin)
            if always(substitute(gap, {leaf: solved}), relation, 0):
                return True
    return False


def _absorbed(known: Constraints, declared: Sequence[Symbol]) -> list[Fact]:
    """For each dim, its last bounds and divisor, and what it was found to equal."""
    from_header = [(Symbol.of(leaf.name, 0, math.inf, 1), leaf.dim * leaf.divisor, None) for leaf in declared]
    latest: dict[str, dict[str, Fact]] = {leaf.name: {} for leaf in declared}
    for leaf, dim, cause in *from_header, *known.absorbed:
        if leaf.name not in latest:  # a size from data
            continue
        if isinstance(dim, int):
            latest[leaf.name].clear()
        for kind, fact in _learnt(leaf, dim):
            latest[leaf.name][kind] = _attributed(fact, cause or _saved_cause(fact, known), known)
    return [fact for facts in latest.values() for fact in facts.values()]


def _learnt(old: Symbol, dim: Dim) -> Iterator[tuple[str, Fact]]:
    def fact(left: Dim, relation: Relation, right: Dim) -> Fact:
        return Fact(left, relation, right, "the symbol is declared so", "the graph's header")

    size = symbol(old.name)
    new = next((leaf for leaf in symbols_of(dim) if leaf.name == old.name), None)
    if new is None:
        yield "value", fact(size, "==", dim * old.divisor)
    elif new.divisor != old.divisor:
        yield "divisor", fact(size % new.divisor, "==", 0)
    else:
        if new.low != old.low:
            yield "least", fact(size, ">=", int(new.low) * new.divisor)
        if new.high != old.high:
            yield "most", fact(size, "<=", int(new.high) * new.divisor)


def _saved_cause(fact: Fact, known: Constraints) -> Constraint | None:
    """Graph text holds a symbol's bounds apart from the statements behind them. One rules out the nearest miss."""
    (leaf,) = symbols_of(fact.left)
    if not isinstance(fact.right, int):
        return None
    miss = {leaf.name: fact.right + (-1 if fact.relation == ">=" else 1)}
    return next((x for x in known.imposed if Fact(x.left, x.relation, x.right, "", "").fails(miss)), None)


def _attributed(fact: Fact, cause: Constraint | None, known: Constraints) -> Fact:
    if cause is None:
        return fact
    stretches = fact.equates_a_dim and (cause.left, cause.right) in known.unstretched
    reason = cause.reason + ", unless one is 1" * stretches
    return replace(fact, reason=reason, origin=cause.origin, stretches=stretches)


def _of_indices(graph: Graph) -> Iterator[Fact]:
    for node, index, size, elements in known_indices(graph):
        for needed in index + 1, -index:
            if index != 0 and not always(elements * (size - needed), ">=", 0):
                yield Fact(needed, "<=", size, "an index is out of range", str(node.origin), elements=elements)


def _tidy(fact: Fact) -> Fact:
    """With no common factor, no negative term, and a lone number on the right."""
    is_order = fact.relation not in ("==", "!=")
    gap = slack(fact.left, fact.relation, fact.right) if is_order else fact.right - fact.left
    terms = terms_of(gap)
    common = math.gcd(*(factor for monomial, factor in terms.items() if monomial or not is_order)) or 1
    gap = from_terms({monomial: factor // common for monomial, factor in terms.items()})
    for atom in atoms_of(gap):
        if not is_order and isinstance(atom, Quotient) and (remainder := atom.dividend % atom.divisor) in (gap, -gap):
            return replace(fact, left=remainder, right=0)
    if any(atom.depth for atom in atoms_of(gap)):  # moving terms would take a min or a max apart
        return fact
    right = from_terms({monomial: factor for monomial, factor in terms_of(gap).items() if factor > 0})
    left = right - gap
    if isinstance(left, int):
        return replace(fact, left=right, relation=">=" if is_order else fact.relation, right=left)
    return replace(fact, left=left, relation="<=" if is_order else fact.relation, right=right)
