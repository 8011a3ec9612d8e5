import numpy as np
import pytest

from compile_helpers import graph_of
from tracing_helpers import assert_same
from zimt.graph import interpret, verify
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify

EDGES = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 3e38, 1e-45, 1.5], np.float32)


def op_names(graph):
    return [node.op.name for node in graph.nodes if node.op.name not in ("constant", "broadcast", "reshape")]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x * 1 / 1 - 0, []),
        (lambda x: x + 0, ["add"]),  # -0 becomes 0
        (lambda x: x * 0, ["mul"]),
        (lambda x: x - x, ["sub"]),
        (lambda x: np.negative(-x), []),
        (lambda x: x / 4, ["mul"]),
        (lambda x: x / 3, ["div"]),
        (lambda x: np.power(x, np.float32(2)), ["mul"]),
        (lambda x: x[1:][::-2], ["slice"]),
        (lambda x: x.astype(np.float64).astype(np.float32), []),
        (lambda x: x.astype(np.float16).astype(np.float32), ["cast", "cast"]),
        (lambda x: np.exp(x) + np.exp(x), ["exp", "add"]),
        (lambda x: (np.exp(x), np.abs(x))[1], ["abs"]),
        (lambda x: np.concatenate([x, x[:0]]), []),
        (lambda x: x * np.sqrt(np.float32(4) + 5), ["mul"]),
    ],
)
def test_rules_fire_only_where_they_are_exact(function, expected):
    after = simplify(graph_of(function, "f32[n]"))
    verify(after)
    assert op_names(after) == expected
    with np.errstate(all="ignore"):
        (actual,), wanted = interpret(after, [EDGES]), function(EDGES)
    assert_same(actual, wanted)
    assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all()


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("function", "is_attention"),
    [
        (lambda q, k, v: softmax(q @ k.T) @ v, True),
        (lambda q, k, v: softmax(30 * np.tanh(q @ k.T / 30) + v) @ v, True),
        (lambda q, k, v: softmax(np.where(v > 0, q @ k, -1e9)) @ v, True),
        (lambda q, k, v: softmax(q @ k.T, axis=0) @ v, False),
        (lambda q, k, v: v @ softmax(q @ k.T), False),
        (lambda q, k, v: softmax(q + k) @ v, False),
    ],
)
def test_attention_is_recognised_by_its_structure(function, is_attention):
    after = recognize_attention(simplify(graph_of(function, *["f32[n, n]"] * 3)))
    verify(after)
    assert ("attention" in op_names(after)) == is_attention
    arrays = np.random.default_rng(0).standard_normal((3, 5, 5), np.float32)
    assert_same(interpret(after, arrays)[0], function(*arrays))
