from textwrap import dedent

import numpy as np
import pytest

import zimt
from compile_helpers import assert_near, compile_graph, graph_of
from onnx_helpers import graph_of as onnx_graph
from onnx_helpers import normal, parse
from zimt.driver.pipeline import partition, plan
from zimt.kernel.program import Arena
from zimt.kernel.target import cpu_target
from zimt.shapes.dim import slope


def program_of(function, *types):
    return plan(partition(graph_of(function, *types)), cpu_target())


def styles(program):
    return [launch.kernel.style.value for launch in program.launches]


def slots(program):
    return [slot for step in program.steps if isinstance(step, Arena) for slot in step.slots]


def normalize(x, axis=-1):
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis, keepdims=True) + 1e-5)


def test_a_norm_is_one_kernel_with_no_temporaries():
    program = program_of(lambda x, w: x / np.sqrt((x * x).sum(-1, keepdims=True)) * w, "f32[b, s, d]", "f32[d]")
    assert str(program.launches[0].kernel) == dedent("""\
        reduce over (i0 < b*s, r1 < d):
          t0 = mul(p0[d*i0 + r1], p0[d*i0 + r1])
          t1 = reduce_add(t0)
          t2 = sqrt(t1)
          t3 = div(p0[d*i0 + r1], t2)
          t4 = mul(t3, p1[r1])
          p2[d*i0 + r1] = t4""")
    assert styles(program) == ["reduce"]
    assert not slots(program)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: normalize(x + y), ["reduce"]),
        (lambda x, y: normalize(x, axis=0), ["reduce"]),
        (lambda x, y: (x * y + 1, x - y, np.exp(x)), ["map"]),
        (lambda x, y: (x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1)), ["reduce"]),
        (lambda x, y: np.concatenate([-x[:, 1:], y[:, :1]], 1) * y, ["map"]),
        (lambda x, y: np.tanh(x @ y + y[0]).T, ["matmul"]),
        (lambda x, y: (x * 2) @ y.T, ["matmul"]),
        (lambda x, y: (x + np.ones_like(x), y.sum(0) + np.ones_like(y[0])), ["map", "reduce"]),
        (lambda x, y: np.exp(x) @ y, ["map", "matmul"]),  # the product would compute each exp many times
        (lambda x, y: x - x.mean(1), ["reduce", "map"]),  # the means run along the other axis
        (lambda x, y: (x.sum(0), x.sum(1)), ["reduce", "reduce"]),
        (lambda x, y: (lambda e: e + e.T)(np.exp(x)), ["map", "map"]),
        (lambda x, y: (lambda e: e + e @ y)(np.exp(x)), ["map", "matmul"]),
    ],
)
def test_what_fuses(function, expected):
    assert styles(program_of(function, "f32[n, n]", "f32[n, n]")) == expected


def test_a_gather_does_not_store_what_it_picks_from():
    def loss(x, labels):
        shifted = x - x.max(1, keepdims=True)
        return np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(x)), labels]

    program = program_of(loss, "f32[n, m]", "i64[n]")
    assert styles(program) == ["reduce"]
    assert not slots(program)


def test_deep_reuse_grows_linearly():
    def chain(x):
        for _ in range(300):
            x = x * x - np.abs(x)
        return x

    assert sum(len(launch.kernel.exprs) for launch in program_of(chain, "f32[n]").launches) < 4 * 300


def layers(count):
    def network(x, w):
        for _ in range(count):
            x = normalize(np.tanh(x @ w) @ w + x)
        return x

    return program_of(network, "f32[n, 32]", "f32[32, 32]")


def test_more_layers_need_no_more_kernels_or_memory():
    few, many = layers(3), layers(12)
    assert len(many.launches) == 4 * len(few.launches)
    assert len(many.kernels) == len(few.kernels) == 3
    assert len(slots(many)) == len(slots(few)) == 3


def test_a_shared_weight_is_packed_once():
    text = "(float[n, 70] x) => (float[n, 70] z) { y = MatMul(x, w) z = MatMul(y, w) }"
    program = plan(partition(onnx_graph(parse(text, w=normal(70, 70)))), cpu_target())
    (weight,) = {buffer for launch in program.launches for buffer in launch.buffers if buffer.data is not None}
    assert [launch.kernel.anchor.detail for launch in program.launches] == ["packed_matmul"] * 2
    assert weight.data.ctypes.data % 64 == 0


def test_groups_of_a_symbolic_size_need_no_division():
    def group_norm(x):
        return normalize(x.reshape(len(x), 8, -1)).reshape(x.shape)

    (launch,) = program_of(group_norm, "f32[n, c, w]").launches
    assert all(slope(x.dims[0], axis) is not None for x in launch.kernel.accesses for axis in launch.kernel.axes)
    x = normal(3, 12, 6)
    assert_near(compile_graph(graph_of(group_norm, "f32[n, c, w]"))(x)[0], group_norm(x))


def test_a_scatter_that_is_reshaped_works_in_the_result():
    def place(x, at):
        flat = np.zeros(x.size * 3, x.dtype)
        flat[at] = x.ravel()
        image = flat.reshape(x.shape[0], 3, x.shape[1])
        return image, image + 1, image

    jitted, x = zimt.jit(place), np.arange(1.0, 36).reshape(5, 7)
    at = np.random.default_rng(0).permutation(105)[:35]
    for actual, expected in zip(jitted(x, at), place(x, at), strict=True):
        np.testing.assert_array_equal(actual, expected)
    alone = zimt.jit(lambda x, at: place(x, at)[0])
    np.testing.assert_array_equal(alone(x, at), place(x, at)[0])
    assert sum(kernel.launches for kernel in alone.kernels) == 2
