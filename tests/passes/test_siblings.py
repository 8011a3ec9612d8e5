import numpy as np
import pytest

from compile_helpers import assert_near, compile_graph
from onnx_helpers import graph_of, normal, parse
from zimt.graph import interpret, verify
from zimt.ops.products import Matmul
from zimt.passes.siblings import merge_sibling_layers
from zimt.passes.simplify import simplify

WEIGHTS = {
    "w3": normal(4, 3),
    "w5": normal(4, 5),
    "v5": normal(4, 5, seed=1),
    "w6": normal(4, 6),
    "b3": normal(3),
    "b5": normal(5),
    "b6": normal(6),
    "stacked": normal(2, 4, 5),
    "per_batch": normal(2, 1, 5),
    "number": np.float32(2),
}
PLAIN = "p = MatMul(x, w3) a = Transpose(p) "
BIASED = "p = MatMul(x, w3) s = Add(p, b3) a = Transpose(s) "

# name: (the nodes that make the outputs a and b, the widths of the products that are left)
CASES = {
    "plain": (PLAIN + "q = MatMul(x, w5) b = Transpose(q)", [8]),
    "biased": (BIASED + "q = MatMul(x, w5) t = Add(b5, q) b = Transpose(t)", [8]),
    "three": (
        BIASED + "q = MatMul(x, w5) t = Add(q, b5) u = Transpose(t) r = MatMul(x, w6) v = Add(r, b6) w = Transpose(v) "
        "b = Concat<axis = 0>(w, u)",
        [14],
    ),
    "gated": (
        "p = MatMul(x, w5) g = Sigmoid(p) s = Mul(p, g) q = MatMul(x, v5) a = Mul(s, q) b = Transpose(a)",
        [10],
    ),
    "a gate that is also a result": ("p = MatMul(x, w5) b = Sigmoid(p) q = MatMul(x, v5) a = Mul(b, q)", [5, 5]),
    "another input": (PLAIN + "y = Neg(x) q = MatMul(y, w5) b = Transpose(q)", [3, 5]),
    "only one bias": (BIASED + "q = MatMul(x, w5) b = Transpose(q)", [3, 5]),
    "an epilogue": (PLAIN + "q = MatMul(x, w5) b = Relu(q)", [3, 5]),
    "an output": (PLAIN + "b = MatMul(x, w5)", [3, 5]),
    "a run-time weight": (PLAIN + "q = MatMul(x, given) b = Transpose(q)", [3, 5]),
    "a weight for each batch": (PLAIN + "q = MatMul(x, stacked) b = Transpose(q)", [3, 5]),
    "a bias for each batch": (BIASED + "q = MatMul(x, w5) t = Add(q, per_batch) b = Transpose(t)", [3, 5]),
    "one number as the bias": (BIASED + "q = MatMul(x, w5) t = Add(q, number) b = Transpose(t)", [8]),
    "like epilogues": (
        "p = MatMul(x, w3) s = Mul(p, b3) r = Relu(s) a = Transpose(r) "
        "q = MatMul(x, w5) t = Mul(number, q) u = Relu(t) b = Transpose(u)",
        [8],
    ),
    "read before the bias": (
        BIASED + "q = MatMul(x, w5) t = Add(q, b5) u = Transpose(t) v = Transpose(q) b = Mul(u, v)",
        [3, 5],
    ),
}


@pytest.mark.parametrize(("nodes", "widths"), CASES.values(), ids=CASES)
def test_siblings_merge_only_where_nothing_is_lost(nodes, widths):
    text = f"(float[2, n, 4] x, float[4, 5] given) => (float[?, ?, ?] a, float[?, ?, ?] b) {{ {nodes} }}"
    before = graph_of(parse(text, **WEIGHTS))
    after = merge_sibling_layers(simplify(before))
    verify(after)
    assert [node.output.shape[-1] for node in after.nodes if isinstance(node.op, Matmul)] == widths
    run = compile_graph(before)
    for rows in 0, 1, 17:
        inputs = normal(2, rows, 4), normal(4, 5, seed=1)
        for actual, expected in zip(run(*inputs), interpret(before, inputs), strict=True):
            assert_near(actual, expected)
