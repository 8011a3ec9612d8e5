"""Attention as torch's ONNX exporter spells it."""

import numpy as np
import pytest

from compile_helpers import assert_near, compile_graph, on_each_machine
from onnx_helpers import graph_of, normal, parse
from zimt.graph import interpret
from zimt.ops.products import Attention
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify

ZEROED = "bad = IsNaN(p) weights = Where(bad, zero, p)"
SCALE = np.float32(8**-0.25)


def exported(guard=ZEROED, scale=SCALE):
    """The scale is on both the queries and the keys, and the keys are transposed at rank 3."""
    text = f"""(float[b, 2, n, 8] q, float[b, 2, m, 8] k, float[b, 2, m, 5] v, float[b, 1, n, m] mask)
        => (float[b, 2, n, 5] y) {{
        batch = Shape<end = 2>(k)
        keys = Shape<start = 2, end = 3>(k)
        flat_shape = Concat<axis = 0>(rest, keys, depth)
        flat = Reshape(k, flat_shape)
        turned = Transpose<perm = [0, 2, 1]>(flat)
        turned_shape = Concat<axis = 0>(batch, depth, keys)
        columns = Reshape(turned, turned_shape)
        left = Mul(q, scale)
        right = Mul(columns, scale)
        product = MatMul(left, right)
        scores = Add(product, mask)
        p = Softmax(scores)
        {guard}
        y = MatMul(weights, v)
    }}"""
    return graph_of(parse(text, rest=[-1], depth=[8], scale=scale, zero=np.float32(0), one=np.float32(1)))


def attentions(graph):
    return [node.op for node in recognize_attention(simplify(graph)).nodes if isinstance(node.op, Attention)]


def operands(queries, keys):
    mask = np.where(normal(2, 1, queries, keys) > -0.5, np.float32(0), np.finfo(np.float32).min)
    return normal(2, 2, queries, 8), normal(2, 2, keys, 8, seed=1), normal(2, 2, keys, 5), mask


def attend(q, k, v, mask):
    with np.errstate(invalid="ignore", over="ignore"):
        scores = (q * SCALE) @ (k * SCALE).mT + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return np.where(np.isnan(weights), 0, weights) @ v


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        (ZEROED, [True]),
        ("weights = Identity(p)", [False]),
        ("bad = IsNaN(p) weights = Where(bad, one, p)", []),
        ("bad = IsNaN(p) weights = Where(bad, p, zero)", []),
        ("bad = IsNaN(scores) weights = Where(bad, zero, p)", []),
        ("bad = Equal(p, p) weights = Where(bad, zero, p)", []),
    ],
)
def test_only_the_guard_that_zeroes_nan_is_absorbed(guard, expected):
    assert [op.zeroes_nan for op in attentions(exported(guard))] == expected


@pytest.mark.parametrize(("scale", "moves"), [(0.6, True), (-0.6, True), (3, False), (1e-20, False), (0, False)])
def test_the_queries_take_the_scale_of_the_keys_if_they_keep_their_range(scale, moves):
    before = exported(scale=np.float32(scale))
    after = recognize_attention(simplify(before))
    assert (after.outputs[0].operands[1].op.name != "mul") == moves
    assert_near(interpret(after, operands(5, 9))[0], interpret(before, operands(5, 9))[0])


@on_each_machine
def test_a_guarded_softmax_keeps_its_sources_answer(options):
    run, fused = compile_graph(exported(), options), recognize_attention(simplify(exported()))
    for queries, keys in (7, 1), (7, 13), (70, 250):
        q, k, v, mask = operands(queries, keys)
        mask[:, :, 0] = -np.inf
        mask[:, :, 1] = np.finfo(np.float32).min
        mask[:, :, 2, :-1] = -np.inf
        mask[0, :, 3, 0], mask[1, :, 3, -1] = np.nan, np.nan
        mask[0, :, 4, 0], mask[1, :, 4, -1] = np.inf, np.inf
        q[:, :, 5, 0] = np.nan
        expected = attend(q, k, v, mask)
        assert not expected[:, :, [0, 3, 4, 5]].any()
        assert_near(expected[:, :, 1], v.mean(2))
        assert_near(run(q, k, v, mask)[0], expected)
        assert_near(interpret(fused, [q, k, v, mask])[0], expected)


def test_the_guard_hides_no_nan_of_the_values():
    q, k, v, mask = operands(3, 200)
    mask[:, :, 0] = -np.inf
    v[0, 0, 1, 2], v[1, 1, -1, 3] = np.nan, np.nan
    assert_near(compile_graph(exported())(q, k, v, mask)[0], attend(q, k, v, mask))
