"""The dim algebra against Python's integers."""

import math
import random

import pytest

from dim_helpers import RELATIONS, as_dim, as_integer, assignments, defined, random_expression
from zimt.shapes import ceil_div, dim_max, dim_min, evaluate, exact_quotient, prove, substitute, symbol, symbols_of
from zimt.shapes.dim import interval
from zimt.shapes.types import dot, row_major_strides, unflatten

SYMBOLS = {"n": symbol("n"), "m": symbol("m", 1, 6), "k": symbol("k", -math.inf)}
SIZES = assignments(n=[0, 1, 2, 3, 7, 12, 1000], m=[1, 2, 5, 6], k=[-50, -3, -1, 0, 1, 4])
SEEDS = range(4)
n, m, k = SYMBOLS.values()


def expressions(seed, count, depth=3):
    rng = random.Random(seed)
    return [random_expression(rng, "nnmk", depth) for _ in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_dims_evaluate_as_integers_do(seed):
    rng = random.Random(seed)
    for expression in expressions(seed, 150):
        dim = as_dim(expression, SYMBOLS)
        low, high = interval(dim)
        for sizes in defined(rng.sample(SIZES, 12), expression):
            assert low <= evaluate(dim, sizes) == as_integer(expression, sizes) <= high, (expression, sizes)


@pytest.mark.parametrize("seed", SEEDS)
def test_prove_is_never_wrong(seed):
    answered = 0
    for left, right in zip(expressions(seed, 100), expressions(-1 - seed, 100, depth=1), strict=True):
        values = {(as_integer(left, sizes), as_integer(right, sizes)) for sizes in defined(SIZES, left, right)}
        for relation, holds in RELATIONS.items():
            answer = prove(as_dim(left, SYMBOLS), relation, as_dim(right, SYMBOLS))
            if answer is not None:
                answered += 1
                assert {holds(*pair) for pair in values} <= {answer}, (left, relation, right)
    assert answered > 60


@pytest.mark.parametrize("seed", SEEDS)
def test_substitution_is_composition(seed):
    rng = random.Random(seed)
    (leaf,) = symbols_of(k)  # it has no bounds, so any dim may replace it
    for outer, inner in zip(expressions(seed, 100), expressions(-1 - seed, 100, depth=2), strict=True):
        dim = substitute(as_dim(outer, SYMBOLS), {leaf: as_dim(inner, SYMBOLS)})
        for sizes in defined(rng.sample(SIZES, 6), inner):
            for composed in defined([sizes | {"k": as_integer(inner, sizes)}], outer):
                assert evaluate(dim, sizes) == as_integer(outer, composed), (outer, inner, sizes)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((n + m) * (n - m), n * n - m * m),
        (n * m * 12 // (m * 4), 3 * n),
        (n // 2 // 3, n // 6),
        ((4 * n + 3) // 8, n // 2),
        (n // 4 * 4 + n % 4, n),
        (dim_min(n, 5), dim_min(5, n)),
        (dim_min(n, m) + dim_max(n, m), n + m),
        (dim_max(m, 9), 9),
        (ceil_div(6 * n, 3), 2 * n),
    ],
)
def test_equal_spellings_have_one_form(left, right):
    assert left == right
    assert hash(left) == hash(right)


@pytest.mark.parametrize(
    ("left", "relation", "right", "answer"),
    [
        (n % 4, "<", 4, True),
        (n // 2, "<=", n, True),
        (dim_min(n, 512), "<=", n, True),
        (n * m, ">=", n, True),
        (n + m, "==", n, False),
        (n, "<", m, None),
        (k, ">=", 0, None),
    ],
)
def test_everyday_proofs(left, relation, right, answer):
    assert prove(left, relation, right) is answer


def test_exact_quotient():
    assert exact_quotient(n * n - m * m, n + m) == n - m
    assert [exact_quotient(6 * n + 1, 3), exact_quotient(n, m), exact_quotient(n, 0)] == [None] * 3


def test_flattening_undoes_unflattening():
    shape = (n, 3, m)
    assert dot(unflatten(symbol("i"), shape), row_major_strides(shape)) == symbol("i")


def test_a_symbol_has_no_truth():
    with pytest.raises(TypeError, match="not known until run time"):
        bool(n)
