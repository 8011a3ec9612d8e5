"""Each GPU schedule, in each of its buckets, against NumPy."""

import re
import sys

import numpy as np
import pytest
from benchmarks.arrays import make_arrays
from benchmarks.fused import arguments_of
from benchmarks.programs import encoder

import zimt
from compile_helpers import assert_near
from export_helpers import run
from zimt.cli import transformer
from zimt.codegen import cuda
from zimt.driver.pipeline import lower_all, partition
from zimt.frontends.numpy import trace_call
from zimt.kernel.target import cpu_target, gpu_target
from zimt.schedules.gpu import threads
from zimt.shapes.dtypes import bf16

rng = np.random.default_rng(0)
SIZES = [
    (1, 1),
    (0, 5),
    (3, 4),
    (70, 33),
    (33, 128),
    (5, 1001),
    (2, 8192),
    (2, 8193),
    (1, 70_001),
    (9001, 3),
    (2500, 68),
]


def floats(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def on_gpu(function):
    return zimt.jit(function, target="cuda")


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


STREAMS = {
    "map": lambda x: np.maximum(x, 0) * x[:1] + (x > 1),
    "transposed": lambda x: x.T * 2 + 1,
    "rows": softmax,
    "whole": lambda x: (x * x).sum() + x.min(initial=0),
    "columns": lambda x: (x - x.sum(0)) / (1 + (x * x).sum(0)),
    "row scan": lambda x: np.maximum.accumulate(x, 1) + (x * x).cumsum(1),
    "column scan": lambda x: (x * x).cumsum(0),
    "sort": lambda x: np.sort(x) + np.argsort(np.round(x), stable=True).astype(np.float32),
}


@pytest.mark.parametrize("name", STREAMS)
def test_every_bucket(name):
    compiled = on_gpu(STREAMS[name])
    for shape in SIZES:
        x = floats(*shape)
        expected = STREAMS[name](x.astype(np.float64)).astype(np.float32)
        assert_near(compiled(x), expected)


@pytest.mark.parametrize("name", ["map", "transposed", "rows", "columns"])
def test_wide_indices(name, monkeypatch):
    monkeypatch.setattr(threads, "MOST_32_BIT_INDEX", 1000)
    monkeypatch.setenv("ZIMT_CACHE_SIZE", "0")
    compiled = on_gpu(STREAMS[name])
    for shape in (70, 33), (7, 8), (2, 9000), (5000, 3):
        x = floats(*shape)
        assert_near(compiled(x), STREAMS[name](x.astype(np.float64)).astype(np.float32))


def test_an_int_past_32_bits_on_a_small_tensor():
    compiled = on_gpu(lambda x, n: x + (x.shape[0] * n) // 7)
    for n in 5, 3 << 40, -(3 << 40):
        assert compiled(np.arange(9), n).tolist() == (np.arange(9) + 9 * n // 7).tolist()


def test_reductions_over_axes_that_lie_apart():
    function = lambda x: x - x.mean((0, 2), keepdims=True) + x.max(1, keepdims=True)  # noqa: E731
    compiled = on_gpu(function)
    for shape in (5, 3, 70), (3000, 2, 3), (2, 3, 4096):
        x = floats(*shape)
        assert_near(compiled(x), function(x))


@pytest.mark.parametrize(("indices", "width"), [(5, 3), (3000, 1), (5000, 3), (70, 70_000 // 8)])
def test_scattered_updates_take_effect_in_order(indices, width):
    def function(x, at, updates):
        summed, last = x.copy(), x.copy()
        np.add.at(summed, at, updates)
        last[at] = updates
        return summed, last

    arguments = floats(11, width), rng.integers(-11, 11, indices), floats(indices, width)
    for ours, theirs in zip(on_gpu(function)(*arguments), function(*arguments), strict=True):
        np.testing.assert_array_equal(ours, theirs)


PRODUCTS = {
    "plain": lambda a, b, bias: a @ b,
    "bias": lambda a, b, bias: a @ b + bias,
    "prologue and epilogue": lambda a, b, bias: np.tanh((a * 0.5) @ b + bias),
    "transposed result": lambda a, b, bias: np.swapaxes(a @ b, -1, -2).copy(),
}
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda x: x[::-1], lambda x: np.repeat(x, 2, -1)[..., ::2]]


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_in_any_layout(name):
    compiled = on_gpu(PRODUCTS[name])
    for number, (rows, depth, columns) in enumerate([(5, 70, 33), (9, 0, 8), (1, 7, 1), (0, 3, 9), (64, 520, 16)]):
        for left, right in (LAYOUTS[0], LAYOUTS[0]), (LAYOUTS[number % 4], LAYOUTS[(number + 1) % 4]):
            arguments = left(floats(rows, depth)), right(floats(depth, columns)), floats(columns)
            assert_near(compiled(*arguments), PRODUCTS[name](*arguments), 1e-5)
    batched = floats(2, 3, 9, 7).transpose(1, 0, 2, 3), floats(2, 7, 10), floats(10)
    assert_near(compiled(*batched), PRODUCTS[name](*batched), 1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integer_products_wrap(dtype):
    a, b = (rng.integers(-100, 100, shape).astype(dtype) for shape in [(2, 70, 33), (33, 130)])
    np.testing.assert_array_equal(on_gpu(lambda a, b: a @ b + 1)(a, b), a @ b + 1)


def attend(queries, keys, values, mask):
    return softmax(np.where(mask, queries @ keys.swapaxes(-1, -2) * 0.25, -np.inf)) @ values


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float16, 2**-10), (bf16, 2**-7)])
def test_attention(dtype, tolerance):
    compiled = on_gpu(lambda q, k, v, mask: zimt.nn.attention(q, k, v, mask, scale=0.25))
    for queries, keys, depth, features in (
        (70, 130, 64, 64),
        (1, 5, 21, 3),
        (17, 64, 128, 72),
        (5, 0, 8, 8),
        (3, 9, 136, 130),
    ):
        arguments = [floats(2, *shape, dtype=dtype) for shape in [(queries, depth), (keys, depth), (keys, features)]]
        mask = rng.random((2, queries, keys)) < 0.7
        mask[0, 0] = False
        with np.errstate(invalid="ignore"):
            expected = attend(*(x.astype(np.float64) for x in arguments), mask)
        assert_near(compiled(*arguments, mask).astype(np.float64), expected, tolerance)
    assert [kernel.schedule for kernel in compiled.kernels] == ["attention"]


def source_for(function, *arguments):
    program = partition(trace_call(function, arguments, {}).graph, on_gpu=True)
    return cuda.print_module(lower_all(program, {"entry": cpu_target()}, gpu_target("sm_80")).gpu.module)


def test_plain_numpy_attention_in_half_precision_runs_on_the_tensor_cores():
    arguments = *(floats(2, 70, 32, dtype=np.float16) for _ in range(3)), rng.random((70, 70)) < 0.9
    assert "mma_f16(" in source_for(attend, *arguments).partition("__global__")[2]
    expected = attend(*(x.astype(np.float64) for x in arguments[:3]), arguments[3])
    assert_near(on_gpu(attend)(*arguments).astype(np.float64), expected, 2**-9)


def test_a_small_transformer():
    compiled = on_gpu(transformer.block)
    for sizes in (2, 19), (1, 70):
        arguments = transformer.random_arguments(*sizes)
        assert_near(compiled(*arguments), transformer.block(*arguments), 1e-5)
    assert compiled.compilations == 1


def test_an_encoder_keeps_its_half_precision_weights(tmp_path):
    layers = encoder.random_layers(count=2, width=128)
    zimt.save_graph(lambda x: encoder.encode(x, layers), tmp_path / "m.zir", inputs=["f16[batch, seq, 128]"])
    model, x = zimt.compile(tmp_path / "m.zir", target="cuda"), floats(2, 19, 128, dtype=np.float16)
    exact = encoder.encode(
        x.astype(np.float64), [{name: w.astype(np.float64) for name, w in y.items()} for y in layers]
    )
    assert_near(model(x).astype(np.float64), exact, 2**-8)
    assert sum(kernel.launches for kernel in model.kernels) <= 9 * len(layers)
    model.export(tmp_path / "out")
    held = sum(weight.nbytes for layer in layers for weight in layer.values())
    assert (tmp_path / "out/model.weights").stat().st_size < 1.05 * held


REPORT = """if True:
    import sys
    from zimt.codegen.nvrtc import compile_cuda
    for arch in "sm_80", "sm_90":
        print(compile_cuda(open(sys.argv[1]).read(), arch, ["--ptxas-options=-v"]).log)
"""


def test_the_benchmarks_kernels_use_no_local_memory(tmp_path, monkeypatch):
    """NVIDIA's own compiler says so, in a process without the stand-in."""
    calls = {function: make_arrays(*makers) for function, makers in arguments_of(64, 768).items()}
    calls[encoder.encode] = floats(1, 128, 768, dtype=np.float16), encoder.random_layers(1, 768)
    calls[attend] = *(floats(2, 9, 8, dtype=np.float16) for _ in range(3)), np.ones((9, 9), bool)
    source = tmp_path / "kernels.cu"
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    for function, arguments in calls.items():
        source.write_text(source_for(function, *arguments))
        log = run(sys.executable, "-c", REPORT, source)
        reports = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
        assert reports == [("0", "0")] * 2 * source.read_text().count("__global__"), (function.__name__, log)
        assert "warning" not in log
