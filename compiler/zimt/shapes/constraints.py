"""What a program needs of its sizes.

A fact about one symbol is absorbed by replacing that symbol: with the other side of an equality, or
with a symbol of the same name and tighter bounds. Proofs therefore need no context. Other facts are
kept, and the entry function checks them.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from zimt.errors import ShapeError, UnsupportedError
from zimt.shapes.dim import Dim, Substitution, Symbol, atoms_of, evaluate, interval, slope, split_linear, symbols_of
from zimt.shapes.piecewise import PositivePart, Quotient
from zimt.shapes.proof import NEGATION, Relation, prove, slack, surely


@dataclass(frozen=True)
class Constraint:
    left: Dim
    relation: Relation
    right: Dim
    reason: str  # what is wrong when it fails
    origin: str  # the user's op that imposes it
    derived: bool = False  # it follows from the graph's ops, so graph text leaves it out

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


class Constraints:
    def __init__(self, examples: Mapping[str, int] | None = None) -> None:
        self.examples = dict(examples or {})  # the sizes of the call being compiled, where there is one
        self.origin = ""
        self.conditional: list[Constraint] | None = None  # of the body that is being built
        self.imposed: list[Constraint] = []  # as stated, for messages
        self.unstretched: list[tuple[Dim, Dim]] = []  # pairs taken as equal, though the source lets either be 1
        self.absorbed: list[tuple[Symbol, Dim, Constraint | None]] = []  # each replacement, and the fact behind it
        self._assuming: Constraint | None = None
        self._kept: dict[tuple[Dim, bool, bool], Constraint] = {}
        self._guards: list[Constraint] = []
        self._age: dict[str, int] = {}
        self._late: set[str] = set()
        self._replacements: dict[Symbol, Dim] = {}
        self.resolve = Substitution({})

    def copy(self) -> "Constraints":
        twin = Constraints()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def declare(self, name: str, low: float = 0, high: float = math.inf, example: int | None = None) -> Dim:
        """The symbol for a size or an integer that the caller supplies."""
        self._age.setdefault(name, len(self._age))
        if example is not None:
            self.examples[name] = example
        return self.resolve(Symbol.of(name, low, high, 1).dim)

    def fresh(self, stem: str, low: float = 0, high: float = math.inf) -> Dim:
        """A new symbol for an integer that depends on data."""
        name = next(name for n in range(len(self._late), 1 << 62) if (name := f"{stem}{n}") not in self._age)
        return self.declare_from_data(name, low, high)

    def declare_from_data(self, name: str, low: float = 0, high: float = math.inf) -> Dim:
        self._late.add(name)
        return self.declare(name, low, high)

    def by_age(self, leaves: Iterable[Symbol]) -> list[Symbol]:
        """In the order of their declarations. An equality replaces the youngest symbol that it can."""
        return sorted(leaves, key=lambda x: (self._age.get(x.name, 0), x.name, x.low, x.high, x.divisor))

    def depends_on_data(self, *dims: Dim) -> bool:
        return any(leaf.name in self._late for leaf in symbols_of(*map(self.resolve, dims)))

    def example(self, dim: Dim) -> int | None:
        value = evaluate(self.resolve(dim), self.examples)
        return value if isinstance(value, int) else None

    def prove(self, left: Dim, relation: Relation, right: Dim) -> bool | None:
        left, right = self.resolve(left), self.resolve(right)
        if _key(left, relation, right) in self._kept:
            return True
        return prove(left, relation, right)

    def may_hold(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """False if the relation fails for all sizes, or for the examples."""
        left, right = self.resolve(left), self.resolve(right)
        shown = evaluate(left, self.examples), evaluate(right, self.examples)
        return prove(left, relation, right) is not False and prove(shown[0], relation, shown[1]) is not False

    def require(self, left: Dim, relation: Relation, right: Dim, reason: str) -> None:
        """Raise if the relation cannot hold, or fails for the examples. Otherwise it holds from now on.

        In a branch or a loop, which may never run, only equalities hold everywhere: types depend on them.
        """
        if self.conditional is None or relation == "==":
            self._impose(left, relation, right, reason)
        elif not self.prove(left, relation, right):
            self.conditional.append(Constraint(left, relation, right, reason, self.origin))

    def _impose(self, left: Dim, relation: Relation, right: Dim, reason: str) -> None:
        if (relation == "==" and left == right) or self.prove(left, relation, right):
            return
        left, right = self.resolve(left), self.resolve(right)
        if not self.may_hold(left, relation, right):
            raise ShapeError(f"{reason}: {evaluate(left, self.examples)} and {evaluate(right, self.examples)}")
        constraint = Constraint(left, relation, right, reason, self.origin)
        self.imposed.append(constraint)
        self._assume(constraint)

    def restore(self, fact: Constraint) -> None:
        """Take up a fact of a saved graph, whose `imposed` list is saved with it."""
        if self.conditional is not None:
            self.conditional.append(fact)
        elif self.prove(fact.left, fact.relation, fact.right) is False:
            raise ShapeError(f"{fact.reason}: {self.resolve(fact.left)} and {self.resolve(fact.right)}")
        else:
            self._assume(fact)

    def restore_divisor(self, size: Dim, divisor: int) -> None:
        """Take up that a declared symbol is a multiple."""
        size = self.resolve(size)
        low, high = interval(size)
        if math.isfinite(high) and high // divisor * divisor < low:
            raise ShapeError(f"the size must be a multiple of {divisor}")
        self._assuming = None
        self._divide(size, divisor)

    def guard(self, left: Dim, relation: Relation, right: Dim, reason: str) -> None:
        """Have the entry function check a relation that no proof settles, and learn nothing from it."""
        verdict = self.prove(left, relation, right)
        if verdict is False and not self.conditional:  # a body's own requirement may be what fails
            raise ShapeError(reason)
        if not verdict:
            fact = Constraint(left, relation, right, reason, self.origin, derived=True)
            (self._guards if self.conditional is None else self.conditional).append(fact)

    def decide(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """Answer a question that Python asks while tracing, and guard the answer."""
        answer = self.prove(left, relation, right)
        if answer is None:
            answer = prove(self._known_example(left), relation, self._known_example(right))
            self._impose(left, relation if answer else NEGATION[relation], right, "the program took another branch")
        return bool(answer)

    def specialize(self, dim: Dim) -> int:
        """The value of a dim that Python needs while tracing, guarded."""
        value = self._known_example(dim)
        self.require(dim, "==", value, "the program was compiled for another size")
        return value

    def broadcast(self, a: Dim, b: Dim) -> Dim:
        """The size that two sizes broadcast to. Unless the examples stretch one, they must be equal."""
        a, b = self.resolve(a), self.resolve(b)
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        for narrow, wide in (a, b), (b, a):
            if self.example(narrow) == 1 and self.example(wide) not in (1, None):
                self.specialize(narrow)
                return wide
        self.require(a, "==", b, "the sizes do not broadcast")
        self.unstretched.append((a, b))
        return self.resolve(a)

    def residual(self) -> list[Constraint]:
        """The facts that no symbol absorbed, and then the guards."""
        guards = (replace(fact, left=self.resolve(fact.left), right=self.resolve(fact.right)) for fact in self._guards)
        return [*self._kept.values(), *dict.fromkeys(guards)]

    def _known_example(self, dim: Dim) -> int:
        value = self.example(dim)
        if value is None:
            raise UnsupportedError(f"the value of {self.resolve(dim)} is needed now, but is known only at run time")
        return value

    def _assume(self, fact: Constraint) -> None:
        left, right = self.resolve(fact.left), self.resolve(fact.right)
        if surely(left, fact.relation, right):
            return
        if prove(left, fact.relation, right) is False:  # a kept fact, now that its symbol is replaced
            raise ShapeError(f"{fact.reason}: {left} and {right}")
        self._assuming = fact
        if fact.relation == "==":
            absorbed = self._solve(left - right)
        elif fact.relation == "!=":
            gap = left - right if surely(left, ">=", right) else right - left
            absorbed = surely(gap, ">=", 0) and self._bound(gap - 1)
        else:
            absorbed = self._bound(slack(left, fact.relation, right))
        if absorbed:
            return
        if (self.resolve(left), self.resolve(right)) != (left, right):
            self._assume(fact)
            return
        if symbols_of(left - right) != symbols_of(left, right):
            left, right = left - right, 0  # or the check would wait for a symbol that only some branch binds
        self._kept[_key(left, fact.relation, right)] = replace(fact, left=left, right=right)

    def _solve(self, zero: Dim) -> bool:
        """Absorb `zero == 0`, if it gives one symbol in terms of older ones."""
        for atom in atoms_of(zero):
            factor, rest = split_linear(zero, atom)
            if isinstance(atom, PositivePart) and isinstance(factor, int):
                if rest == 0:
                    return self._bound(-atom.inner)
                if rest == -factor * atom.inner:
                    return self._bound(atom.inner)
            if (
                isinstance(atom, Quotient)
                and isinstance(atom.divisor, int)
                and rest * atom.divisor == -factor * atom.dividend
                and surely(factor, "!=", 0)
            ):
                return self._divide(atom.dividend, atom.divisor)
        for leaf in reversed(self.by_age(symbols_of(zero))):
            rate = slope(zero, leaf)
            if not isinstance(rate, int):
                continue
            scaled = rate * leaf.dim - zero
            solution = scaled // rate
            born = self._age.get(leaf.name, 0) if leaf.name in self._late else -1
            early_from_late = any(x.name in self._late and self._age[x.name] > born for x in symbols_of(solution))
            if solution * rate == scaled and not early_from_late and self._fits(solution, leaf):
                if self.resolve(zero) != zero:
                    return False  # fitting replaced a symbol, so `_assume` starts again
                self._replace(leaf, solution)
                return True
        return False

    def _fits(self, solution: Dim, leaf: Symbol) -> bool:
        """Whether the leaf's bounds hold for its replacement, tightening that where it is one symbol."""
        slacks = [solution - int(leaf.low)] if leaf.low > -math.inf else []
        slacks += [int(leaf.high) - solution] if leaf.high < math.inf else []
        return all(surely(gap, ">=", 0) or self._bound(self.resolve(gap)) for gap in slacks)

    def _bound(self, nonnegative: Dim) -> bool:
        """Absorb `nonnegative >= 0`, if it bounds one symbol."""
        for atom in atoms_of(nonnegative):
            factor, rest = split_linear(nonnegative, atom)
            if not (isinstance(factor, int) and isinstance(rest, int)):
                break
            if isinstance(atom, PositivePart) and (factor < 0 <= rest or rest < 0 < factor):
                return self._bound(factor * atom.inner + rest)
            if isinstance(atom, Symbol):
                low = max(atom.low, -(rest // factor)) if factor > 0 else atom.low
                high = min(atom.high, rest // -factor) if factor < 0 else atom.high
                if low <= high:
                    self._replace(atom, int(low) if low == high else Symbol.of(atom.name, low, high, atom.divisor).dim)
                return low <= high
        return False

    def _divide(self, multiple: Dim, divisor: int) -> bool:
        """Absorb `multiple % divisor == 0`, if the multiple is a multiple of one symbol."""
        for leaf in symbols_of(multiple):
            factor, rest = split_linear(multiple, leaf)
            if isinstance(factor, int) and rest == 0:
                step = divisor // math.gcd(factor, divisor)
                low = leaf.low if math.isinf(leaf.low) else -(-leaf.low // step)
                high = leaf.high if math.isinf(leaf.high) else leaf.high // step
                self._replace(leaf, step * Symbol.of(leaf.name, low, high, leaf.divisor * step).dim)
                return True
        return False

    def _replace(self, leaf: Symbol, dim: Dim) -> None:
        dim, cause = self.resolve(dim), self._assuming
        self.absorbed.append((leaf, dim, cause))
        step = Substitution({leaf: dim})
        self._replacements = {old: step(new) for old, new in self._replacements.items()} | {leaf: dim}
        self.resolve = Substitution(self._replacements)
        stale = [key for key, fact in self._kept.items() if leaf in symbols_of(fact.left, fact.right)]
        for fact in [self._kept.pop(key) for key in stale]:
            self._assume(fact)
        self._assuming = cause


def _key(left: Dim, relation: Relation, right: Dim) -> tuple[Dim, bool, bool]:
    if relation in ("==", "!="):
        return max(left - right, right - left, key=hash), True, relation == "=="
    return slack(left, relation, right), False, False
