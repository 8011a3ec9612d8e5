"""Proofs by cases, against plain integers."""

import itertools
import random

import pytest

from zimt.shapes import dim_max, dim_min, evaluate, symbol
from zimt.shapes.cases import always

n, m = symbol("n"), symbol("m")


@pytest.mark.parametrize(
    ("left", "relation", "right"),
    [
        (n // 2 + (n + 1) // 2, "==", n),
        (n // 3 + (n + 1) // 3 + (n + 2) // 3, "==", n),
        (n * (n + 1) % 2, "==", 0),
        (dim_min(n, 5) + dim_max(n - 5, 0), "==", n),
        (dim_min(dim_min(n, m), 7), "==", dim_min(n, dim_min(m, 7))),
        (dim_min(9 * n * m, 1), "<=", n),
    ],
    ids=str,
)
def test_identities_are_proved(left, relation, right):
    assert always(left, relation, right)


def test_a_single_exception_is_not_missed():
    spike = dim_max(1 - dim_max(n - 1000, 1000 - n), 0)
    assert [evaluate(spike, {"n": size}) for size in (999, 1000, 1001)] == [0, 1, 0]
    assert not always(spike, "==", 0)


def test_whatever_is_proved_is_true():
    generator = random.Random(0)
    steps = [
        lambda a, b, k, low, high: a + b,
        lambda a, b, k, low, high: a - k,
        lambda a, b, k, low, high: a // k,
        lambda a, b, k, low, high: a % k,
        lambda a, b, k, low, high: low(a, b),
        lambda a, b, k, low, high: high(a - b, k),
    ]

    def compute(recipe, *values, low=min, high=max):
        for step, first, second, k in recipe:
            values = (*values, step(values[first], values[second], k, low, high))
        return values[-1] - values[-2]

    proved = 0
    for _ in range(150):
        recipe = [(generator.choice(steps), -1, generator.randrange(2), generator.randint(2, 4)) for _ in range(3)]
        if always(compute(recipe, n, symbol("m", 1, 9), low=dim_min, high=dim_max), "<=", 1):
            proved += 1
            assert all(compute(recipe, *sizes) <= 1 for sizes in itertools.product(range(30), range(1, 10)))
    assert 50 < proved < 150
