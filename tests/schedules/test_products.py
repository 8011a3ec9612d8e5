"""Matmul and attention, at the sizes where a schedule changes its path."""

import numpy as np
import pytest

from compile_helpers import assert_near, compile_call, compile_graph, on_each_machine
from onnx_helpers import graph_of, parse
from tracing_helpers import floats

SIZES = [
    (0, 3, 4),
    (3, 0, 4),
    (3, 4, 0),
    (1, 1, 1),
    (2, 70, 130),
    (7, 17, 64),
    (13, 530, 49),
    (12, 40, 1100),
    (801, 33, 300),
]


def exactly(function, *arrays):
    return function(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays))


@on_each_machine
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_run_time_operands(options, dtype, orders):
    def layer(a, b, bias):
        return np.maximum(a @ b + bias, -1)

    def operands(m, k, n):
        return (
            floats(m, k, dtype=dtype).copy(orders[0]),
            floats(k, n, dtype=dtype).copy(orders[1]),
            floats(n, dtype=dtype),
        )

    run = compile_call(layer, options, *operands(5, 6, 7))
    for sizes in SIZES:
        assert_near(run(*operands(*sizes)), exactly(layer, *operands(*sizes)).astype(dtype), 20 * np.finfo(dtype).eps)


@on_each_machine
@pytest.mark.parametrize(("depth", "columns"), [(3, 1), (70, 130), (1100, 64)])
def test_packed_weights(options, depth, columns):
    weight = floats(columns, depth)
    model = parse(f"(float[m, {depth}] x) => (float[m, {columns}] y) {{ y = Gemm<transB = 1>(x, w) }}", w=weight)
    run = compile_graph(graph_of(model), options)
    for rows in 0, 1, 5, 16, 97, 200:
        x = floats(rows, depth)
        assert_near(run(x)[0], exactly(np.inner, x, weight).astype(np.float32))


@on_each_machine
def test_batches_prologues_and_a_transposed_result(options):
    def heads(a, b):
        return ((a * 2) @ b.astype(np.float32).mT).transpose(1, 0, 3, 2).copy()

    def operands(m, k, n):
        return floats(3, 2, m, k), floats(2, n, k, dtype=np.float16)

    run = compile_call(heads, options, *operands(5, 6, 7))
    for sizes in SIZES[:-2]:
        assert_near(run(*operands(*sizes)), heads(*operands(*sizes)))


def attend(scores, v):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


SCORES = {
    "padding": lambda s, mask: s / 3 + (1 - mask[:, :1].astype(s.dtype)) * float(np.finfo(np.float32).min),
    "whole mask": lambda s, mask: np.where(mask, s, -np.inf),
    "causal": lambda s, mask: np.where(np.arange(s.shape[1])[:, None] >= np.arange(s.shape[2]), np.tanh(s), -1e9),
}


@on_each_machine
@pytest.mark.parametrize("score", SCORES)
def test_attention_keeps_its_sources_answer_on_masked_rows(options, score):
    def attention(q, k, v, mask):
        return attend(SCORES[score](q @ k.mT, mask), v * 2)

    def operands(queries, keys, depth, features):
        mask = floats(2, queries, keys) > 0
        mask[0, :1], mask[1, :, : keys // 2] = False, False
        return floats(2, queries, depth), floats(2, keys, depth, seed=1), floats(2, keys, features, seed=2), mask

    run = compile_call(attention, options, *operands(5, 6, 7, 8))
    for sizes in (1, 1, 1, 1), (16, 16, 32, 32), (70, 250, 9, 21), (131, 97, 64, 3), (3, 5, 0, 2):
        with np.errstate(invalid="ignore"):
            assert_near(run(*operands(*sizes)), attention(*operands(*sizes)), 1e-5)
