"""`assert_shapes`, and the strategies. NumPy confirms each counter-example."""

import numpy as np
import pytest
from hypothesis import find, given, settings

import zimt
from zimt.testing import CheckError, arrays, assert_shapes, sizes

QUICK = settings(max_examples=25, derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("function", "claim"),
    [
        (lambda x: np.concatenate([x, x], 1), "f32[b, 2*n]"),
        (lambda x: np.concatenate([x[:, ::2], x[:, 1::2]], 1), "f32[b, n]"),
        (lambda x: np.concatenate([x[:, :5], x[:, 5:]], 1), "f32[b, n]"),
        (lambda x: x[:, ::3] > 0, "bool[b, (n + 2) // 3]"),
        (lambda x: x.argmax(1), "i64[b]"),
        (lambda x: x.reshape(len(x), -1, 2), "f32[b, n // 2, 2]"),
        (lambda x: x.ravel().reshape(-1, 2).ravel(), "f32[b*n]"),
        (lambda x: x[x > 0], "f32[k]"),
    ],
)
def test_true_claims_are_proved(function, claim):
    assert_shapes(function, inputs=["f32[b, n]"], outputs=[claim])


@pytest.mark.parametrize(
    ("function", "claim", "n"),
    [
        (lambda x: x[::2], "n // 2", 1),
        (lambda x: x[:1000], "n", 1001),
        (lambda x: x[1:], "n - 1", 0),
        (lambda x: np.tile(x, 2), "n*n", 1),
    ],
)
def test_false_claims_get_the_smallest_counter_example(function, claim, n):
    with pytest.raises(AssertionError, match=f"at n={n} its shape is") as caught:
        assert_shapes(function, inputs=["f32[n]"], outputs=[f"f32[{claim}]"])
    assert caught.value.sizes == {"n": n}
    assert len(function(np.zeros(n))) != eval(claim)


def test_bounds_narrow_a_claim():
    assert_shapes(lambda x: x[1:], ["f32[n]"], outputs=["f32[n - 1]"], shapes={"n": (1, 100)})


@pytest.mark.parametrize(
    ("function", "outputs", "message"),
    [
        (lambda x, y: x, ["f64[n]"], r"is f32\[n\], not f64\[n\]"),
        (lambda x, y: x, ["f32[n, 1]"], r"not f32\[n, 1\]"),
        (lambda x, y: x, ["f32[n]", "f32[m]"], "2 outputs are claimed"),
        (lambda x, y: x, ["f32[nn]"], "'nn' is not a dim of the inputs"),
        (lambda x, y: x @ y, ["f32[]"], "needs m == n. At n=2, m=3, the contracted sizes differ"),
        (lambda x, y: x[x > 0], ["f32[n]"], "depends on data"),
        (lambda x, y: (x[x > 0], y[y > 0]), ["f32[k]", "f32[k]"], "depends on data"),
    ],
)
def test_other_failures(function, outputs, message):
    with pytest.raises(CheckError, match=message):
        assert_shapes(function, ["f32[n]", "f32[m]"], outputs=outputs)


@QUICK
@given(arrays(["f16[b, n]", "bf16[2*n + 1]", "u8[]", "bool[b]"], shapes={"b": (1, 3)}, max_size=5))
def test_arrays_follow_a_signature(drawn):
    x, y, scalar, flags = drawn
    assert [a.dtype.name for a in drawn] == ["float16", "bfloat16", "uint8", "bool"]
    assert (y.shape, scalar.shape, flags.shape) == ((2 * x.shape[1] + 1,), (), x.shape[:1])
    assert 1 <= len(x) <= 3
    assert np.isfinite(x).all() and np.isfinite(y).all()


def lookup(table, ids, extra):
    return np.concatenate([table[ids], extra]).reshape(-1, 4)


LOOKUP = ["i32[rows]", "i64[n]", "i32[m]"]


@QUICK
@given(arrays(lookup, LOOKUP))
def test_arrays_suit_a_program(drawn):
    assert lookup(*drawn).shape == ((len(drawn[1]) + len(drawn[2])) // 4, 4)


def test_sizes_shrink():
    assert find(sizes(["f32[a, 8*b]"]), lambda x: x["a"] > 4 and x["b"] > 0, settings=QUICK) == {"a": 5, "b": 1}


def test_strategies_say_when_hypothesis_is_missing(monkeypatch):
    monkeypatch.setattr("zimt.testing.find_spec", lambda name: None)
    with pytest.raises(zimt.ZimtError, match=r"zimt\[testing\]"):
        sizes(["f32[n]"])
