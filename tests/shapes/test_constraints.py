import random

import pytest

from dim_helpers import RELATIONS, as_dim, as_integer, assignments, defined, random_expression
from zimt.errors import ShapeError, UnsupportedError
from zimt.shapes import Constraints, evaluate, symbols_of

GRID = assignments(a=range(9), b=range(9), c=range(7))


def random_fact(rng):
    x, y = rng.sample("abc", 2)
    left, relation, right = rng.choice(
        [
            (x, "==", ("+", ("*", y, rng.randint(-1, 2)), rng.randint(0, 3))),
            (("%", ("*", x, rng.randint(1, 2)), rng.randint(2, 4)), "==", 0),
            (("min", x, rng.randint(0, 8)), "==", x),
            (x, rng.choice(list(RELATIONS)), rng.randint(0, 8)),
            (random_expression(rng, "abc", 2), rng.choice(list(RELATIONS)), random_expression(rng, "abc", 1)),
            (random_expression(rng, "abc", 2), "==", random_expression(rng, "abc", 1)),
        ]
    )
    return left, relation, right


def satisfies(facts, sizes):
    return all(RELATIONS[relation](as_integer(a, sizes), as_integer(b, sizes)) for a, relation, b in facts)


def passes_entry_checks(known, sizes):
    """What compiled code knows: each symbol's bounds and divisor, its replacement, and the residual facts."""
    resolved = {name: known.declare(name) for name in sizes}
    residual = known.residual()
    leaves = symbols_of(*resolved.values(), *(side for fact in residual for side in (fact.left, fact.right)))
    return (
        all(sizes[x.name] % x.divisor == 0 and x.low <= sizes[x.name] // x.divisor <= x.high for x in leaves)
        and all(evaluate(dim, sizes) == sizes[name] for name, dim in resolved.items())
        and all(RELATIONS[f.relation](evaluate(f.left, sizes), evaluate(f.right, sizes)) for f in residual)
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_fact_is_lost_or_invented(seed):
    rng = random.Random(seed)
    for _ in range(60):
        known = Constraints()
        symbols = {name: known.declare(name) for name in "abc"}
        facts, grid = [], GRID
        for _ in range(rng.randint(1, 4)):
            left, relation, right = fact = random_fact(rng)
            grid = defined(grid, left, right)
            try:
                known.require(as_dim(left, symbols), relation, as_dim(right, symbols), "")
            except ShapeError:
                assert not any(satisfies([*facts, fact], sizes) for sizes in grid), (facts, fact)
                break
            facts.append(fact)
        else:
            for sizes in grid:
                assert passes_entry_checks(known, sizes) == satisfies(facts, sizes), (facts, sizes)


def test_a_bound_found_while_solving_is_heeded():
    known = Constraints()
    a, b = known.declare("a"), known.declare("b")
    known.require(b, ">=", a + 7, "")
    with pytest.raises(ShapeError):
        known.require(a, "==", -b, "")


def test_a_product_may_be_zero_by_either_factor():
    known = Constraints()
    known.require(known.declare("a") * (known.declare("b") % 4), "==", 0, "")
    assert passes_entry_checks(known, {"a": 0, "b": 3})


def test_an_equality_replaces_the_younger_symbol():
    known = Constraints()
    past, seq, total = map(known.declare, ("past", "seq", "total"))
    known.require(past + seq, "==", total, "")
    assert known.resolve(total) == past + seq
    assert known.residual() == []


def test_bounds_and_divisors_are_absorbed():
    known = Constraints()
    n = known.declare("n")
    known.require(n, "<=", 512, "")
    known.require(n % 8, "==", 0, "")
    assert known.residual() == []
    assert known.prove(n // 4 * 4, "==", n)
    assert known.prove(n, ">", 512) is False


def test_a_fact_that_fails_for_the_examples_shows_them():
    known = Constraints({"n": 3, "m": 4})
    with pytest.raises(ShapeError, match="the sizes differ: 3 and 4"):
        known.require(known.declare("n"), "==", known.declare("m"), "the sizes differ")


def test_a_decision_is_guarded():
    known = Constraints()
    n = known.declare("n", example=5)
    assert known.decide(n, "<", 3) is False
    assert known.prove(n, ">=", 3)
    assert known.specialize(n) == known.resolve(n) == 5


def test_a_size_from_data_cannot_be_decided():
    known = Constraints()
    with pytest.raises(UnsupportedError, match="known only at run time"):
        known.decide(known.fresh("count"), "<", 3)


def test_an_input_size_is_never_defined_by_a_size_from_data():
    known = Constraints()
    count, n = known.fresh("count"), known.declare("n")
    known.require(n, "==", count, "")
    assert known.resolve(count) == n
    assert not known.depends_on_data(count)


@pytest.mark.parametrize(("examples", "result", "unstretched"), [({}, "a", 1), ({"a": 1, "b": 4}, "b", 0)])
def test_two_symbols_broadcast(examples, result, unstretched):
    known = Constraints(examples)
    assert str(known.broadcast(known.declare("a"), known.declare("b"))) == result
    assert len(known.unstretched) == unstretched


def test_a_replacement_that_breaks_a_kept_fact_is_refused():
    known = Constraints()
    n = known.declare("n")
    known.require(n * n, "==", 9, "the square is wrong")
    with pytest.raises(ShapeError, match="the square is wrong: 4 and 9"):
        known.require(n, "==", 2, "the side is wrong")
