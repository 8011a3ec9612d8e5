"""Attention with few queries, with shared heads, and with blocks of keys that have no weight."""

import numpy as np
import pytest

from compile_helpers import MACHINES, TARGET, assert_near, compile_graph, graph_of, on_each_machine
from onnx_helpers import normal
from zimt.driver.pipeline import partition
from zimt.kernel.fused import Style

LOWEST = np.finfo(np.float32).min
on_a_cpu = pytest.mark.skipif(TARGET == "cuda", reason="it is about the CPU's schedules")


def mix(scores, v):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def added(q, k, v, mask):
    return mix(q @ k.mT * 0.25 + mask, v)


def chosen(q, k, v, mask):
    return mix(np.where(mask == 0, np.tanh(q @ k.mT / 8) * 8, -np.inf), v)


def computed(q, k, v, mask):
    ahead = np.arange(k.shape[-2]) - np.arange(q.shape[-2])[:, None]
    return mix(np.where(ahead <= k.shape[-2] - q.shape[-2], q @ k.mT, -1e4), v)


def not_monotone(q, k, v, mask):
    return mix(mask + 3000 * np.exp(-np.abs(np.abs(q @ k.mT) - 5) * 100).round(), v)


def compiled(function, options=MACHINES["native"], depth="d", features="f", dtype="f32"):
    """Three heads share each head of the keys and the values."""
    shapes = f"2, 3, n, {depth}", f"2, 1, m, {depth}", f"2, 1, m, {features}", "2, 1, n, m"
    graph = graph_of(function, *(f"{dtype}[{shape}]" for shape in shapes))
    assert [launch.kernel.style for launch in partition(graph).launches].count(Style.ATTENTION) == 1
    run = compile_graph(graph, options)
    return lambda *operands: run(*operands)[0]


def operands(queries, keys, depth=16, features=32, low=LOWEST):
    """The mask is causal, and the second sequence is padded on the left."""
    visible = np.arange(keys) <= np.arange(keys - queries, keys)[:, None]
    visible = visible & (np.arange(keys) >= np.array([0, keys // 2]).reshape(2, 1, 1, 1))
    q, k, v = normal(2, 3, queries, depth), normal(2, 1, keys, depth, seed=1), normal(2, 1, keys, features, seed=2)
    return q, k, v, np.where(visible, 0, low).astype(np.float32)


def expected(function, *arrays):
    with np.errstate(all="ignore"):
        return function(*map(np.float64, arrays)).astype(arrays[0].dtype)


@on_each_machine
@pytest.mark.parametrize(("depth", "features"), [(32, 80), ("d", "f")])
def test_any_number_of_queries_under_any_mask(options, depth, features):
    run = compiled(added, options, depth, features)
    sizes = (32, 80) if depth == 32 else (19, 7)
    for queries, keys in (1, 1), (1, 33), (1, 300), (2, 16), (7, 100), (8, 5), (9, 200), (70, 400), (300, 300):
        for low in LOWEST, -np.inf:
            given = operands(queries, keys, *sizes, low)
            assert_near(run(*given), expected(added, *given))


@pytest.mark.parametrize(("function", "dtype"), [(chosen, "f32"), (computed, "f32"), (added, "f64")])
def test_other_masks(function, dtype):
    run = compiled(function, dtype=dtype)
    for queries, keys in (1, 150), (3, 41), (280, 300):
        given = [x.astype(f"float{dtype[1:]}") for x in operands(queries, keys)]
        assert_near(run(*given), expected(function, *given))


@on_a_cpu
@pytest.mark.parametrize("function", [added, chosen, computed])
def test_masked_blocks_are_skipped(function):
    """A NaN in the values shows which rows read them."""
    q, k, v, mask = operands(300, 300)
    wanted = expected(function, q, k, v, mask)
    v[0, 0, -1] = np.nan
    actual = compiled(function)(q, k, v, mask)
    assert_near(actual[0, :, :128], wanted[0, :, :128])
    assert np.isnan(actual[0, :, -1]).all()


def test_a_product_that_outweighs_the_mask_is_not_skipped():
    run = compiled(added)
    for queries in 1, 100:
        q, k, v, mask = operands(queries, 300, low=-1e4)
        q[..., 0], k[..., 0] = np.abs(q[..., 0]) + 1, 0
        k[:, :, 5, 0] = 1e6
        assert_near(run(q, k, v, mask), np.broadcast_to(v[:, :, 5:6], (2, 3, queries, 32)))
        k[:, :, 5, 0] = np.nan
        assert np.isnan(run(q, k, v, mask)).all()


def test_a_score_that_peaks_between_its_bounds_is_not_skipped():
    q, k, v, mask = operands(20, 300, low=-1000)
    q[:], k[:] = 1, 0
    k[:, :, 5, 0] = 5
    assert_near(compiled(not_monotone)(q, k, v, mask), np.broadcast_to(v[:, :, 5:6], (2, 3, 20, 32)))


@on_a_cpu
def test_rotating_and_scaling_the_queries_takes_no_kernel():
    def rotated(x, k, v, cos, sin):
        q = x.transpose(1, 0, 2)
        return mix((q * cos + np.concatenate([-q[..., 20:], q[..., :20]], -1) * sin) * 0.2 @ k.mT, v)

    graph = graph_of(rotated, "f32[n, 3, 40]", "f32[m, 40]", "f32[m, 16]", "f32[n, 40]", "f32[n, 40]")
    assert len(partition(graph).launches) == 1
    run = compile_graph(graph)
    for n in 1, 6, 70:
        given = normal(n, 3, 40), normal(50, 40, seed=2), normal(50, 16), normal(n, 40), normal(n, 40, seed=1)
        assert_near(run(*given)[0], expected(rotated, *given))
