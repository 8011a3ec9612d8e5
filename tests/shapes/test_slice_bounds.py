"""Slices of a symbolic size against Python's."""

import itertools
import math

import pytest

from dim_helpers import assignments
from zimt.graph import Builder
from zimt.ops.views import slice_bounds
from zimt.shapes import evaluate, symbol

STEPS = [1, 2, 5, -1, -3]


def assert_selects(bounds, sizes, expected):
    first, count = (evaluate(dim, sizes) for dim in bounds)
    assert count == len(expected), sizes
    assert count == 0 or first == expected[0], sizes


@pytest.mark.parametrize("step", STEPS)
def test_constant_bounds(step):
    for start, stop in itertools.product([None, -9, -3, -1, 0, 1, 4], repeat=2):
        with Builder():
            bounds = slice_bounds(symbol("n"), start, stop, step)
        for size in range(12):
            assert_selects(bounds, {"n": size}, range(size)[start:stop:step])


@pytest.mark.parametrize("step", STEPS)
def test_symbolic_bounds_of_either_sign(step):
    with Builder():
        bounds = slice_bounds(symbol("n"), symbol("a", -math.inf), symbol("b", -math.inf), step)
    for sizes in assignments(n=[0, 1, 4], a=range(-6, 7), b=range(-6, 7)):
        assert_selects(bounds, sizes, range(sizes["n"])[sizes["a"] : sizes["b"] : step])
