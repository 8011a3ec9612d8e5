"""Traced branches and loops, against the same functions running in Python."""

import dataclasses

import numpy as np
import pytest

from tracing_helpers import assert_same, check, execute, floats
from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy import cond, scan, trace_call, while_loop

W = floats(3, 3)


@dataclasses.dataclass
class Search:
    guess: np.ndarray
    steps: int


def test_cond():
    def f(x):
        return cond(x.sum() > 0, lambda v: {"y": W @ v, "n": 0}, lambda v: {"y": -v, "n": v[0]}, x)["y"]

    traced = trace_call(f, (np.ones(3, np.float32),), {})
    for x in np.ones(3, np.float32), -np.ones(3, np.float32):
        assert_same(execute(traced, x), f(x))


def test_while_loop():
    def root(x, tolerance):
        def improve(s):
            return Search((s.guess + x / s.guess) / 2, s.steps + 1)

        return while_loop(lambda s: abs(s.guess * s.guess - x).max() > tolerance, improve, Search(x, 0))

    traced = trace_call(root, (np.array([2.0]), 1e-3), {})
    for x in np.array([1.0]), np.array([2.0, 100.0]):
        assert_same(execute(traced, x, 1e-9), root(x, 1e-9))


def test_a_loop_writes_to_its_own_state():
    def running_sum(x):
        def body(state):
            i, total, out = state
            total = total + x[i] * i
            out[i] = total
            return i + 1, total, out

        return while_loop(lambda state: state[0] < len(x), body, (0, 0.0, x)), x

    check(running_sum, floats(5))


def test_scan_in_python():
    total, sums = scan(lambda c, x: (c + x, c), 0, np.arange(1, 4), reverse=True)
    assert (total, sums.tolist()) == (6, [5, 3, 0])


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    def recurrent(h, xs, gains):
        def cell(h, step):
            h = np.tanh(W @ h + step["x"]) * step["gain"]
            return h, (h, cond(h[0] > 0, lambda: h.sum(), lambda: h.max()), None)

        return scan(cell, h, {"x": xs, "gain": gains}, reverse=reverse)

    traced = trace_call(recurrent, (floats(3), floats(4, 3), floats(4)), {})
    for steps in 1, 6:
        args = floats(3), floats(steps, 3), floats(steps)
        assert_same(execute(traced, *args), recurrent(*args))
    check(recurrent, floats(3), floats(0, 3), floats(0))


def test_nested_scans_with_a_length():
    def f(x, n):
        def outer(total, _):
            total, parts = scan(lambda c, v: (c + v, c * v), total, x)
            return total, parts

        return scan(outer, np.float32(1), length=n)

    check(f, floats(4), 3)
    check(lambda x: scan(lambda c, v: (c + v, None), 0.0, x), floats(4))


def test_bodies_that_do_not_fit():
    def writes_outside(x):
        def body(i):
            x[0] = i
            return i + 1

        return while_loop(lambda i: i < 3, body, 0)

    for f, error, message in [
        (lambda x: cond(x[0] > 0, lambda: x, lambda: (x, x)), ShapeError, "one structure"),
        (lambda x: cond(x[0] > 0, lambda: x, lambda: x > 0), ShapeError, "not f32 and bool"),
        (lambda x: while_loop(lambda v: v[0] > 0, lambda v: v[1:], x), ShapeError, "sizes differ"),
        (lambda x: scan(lambda c, v: (c, v), 0, (x, x[1:])), ShapeError, "lengths differ"),
        (writes_outside, UnsupportedError, f"py:{writes_outside.__code__.co_firstlineno + 2}\n.*from outside"),
    ]:
        with pytest.raises(error, match=message):
            trace_call(f, (floats(3),), {})
