"""The random ops, and the generator under them."""

import os

import numpy as np
import pytest
from scipy import stats

import zimt
import zimt_runtime
from compile_helpers import compile_graph
from graph_helpers import build
from onnx_helpers import graph_of, load, parse
from zimt.graph.printer import dump_graph
from zimt.ops.random import philox


def test_philox_gives_the_published_answers():
    counters = np.uint64([0, 0xFFFFFFFFFFFFFFFF, 0x243F6A8885A308D3])
    keys = np.uint32([0, 0xFFFFFFFF, 0x13198A2E])
    (bits,) = compile_graph(build(philox, "u64[n]", "u32[n]"))(counters, keys)
    assert bits.tolist() == [0xFF1DAE596CD10DF2, 0x2C3F628BAB4FD7AD, 0xDD7CE038F62A4C12]


def test_seeded_ops_repeat_and_have_their_distributions():
    run = load(
        parse("""(float[n] x) => (a, b, c, d, e, f) {
            a = RandomNormalLike<mean=3.0, scale=0.5, seed=1.0>(x)
            b = RandomNormal<shape=[100, 200], dtype=11, seed=2.0>()
            c = RandomUniformLike<low=-1.0, high=3.0, seed=3.0>(x)
            d = RandomUniform<shape=[20000], dtype=10, seed=4.0>()
            e = Bernoulli<dtype=9, seed=5.0>(x)
            f = RandomNormalLike<seed=6.0>(x)
        }""")
    )
    first, second = (run({"x": np.full(20000, 0.25, np.float32)}) for _ in range(2))
    assert [x.dtype for x in first.values()] == ["f4", "f8", "f4", "f2", "?", "f4"]
    assert all(np.array_equal(first[name], second[name]) for name in first)
    for name, law in zip(
        "abcd", [stats.norm(3, 0.5), stats.norm(), stats.uniform(-1, 4), stats.uniform()], strict=True
    ):
        assert stats.kstest(np.float64(first[name].ravel()), law.cdf).pvalue > 0.001
    assert first["d"].max() < 1
    assert stats.binomtest(first["e"].sum(), 20000, 0.25).pvalue > 0.001
    assert stats.pearsonr(first["a"], first["f"]).pvalue > 0.001


UNSEEDED = """(float[n] x) => (a, b, c) {
    a = RandomNormalLike(x)
    b = RandomNormalLike(x)
    c = RandomUniform<shape=[500]>()
}"""


def test_ops_without_a_seed_differ_from_node_to_node_and_from_call_to_call(tmp_path):
    compiled, cached = zimt.compile(parse(UNSEEDED)), zimt.compile(parse(UNSEEDED))
    compiled.export(tmp_path / "out")
    (tmp_path / "model.zir").write_text(dump_graph(graph_of(parse(UNSEEDED)))[0])
    models = compiled, cached, zimt_runtime.load(tmp_path / "out"), zimt.compile(tmp_path / "model.zir")
    a, b, c = np.float64([model(np.zeros(500, np.float32)) for model in models * 2]).swapaxes(0, 1)
    assert np.abs(np.corrcoef([*a, *b, *c]) - np.eye(24)).max() < 0.33  # over 7 standard deviations
    assert stats.kstest(np.ravel([a, b]), stats.norm().cdf).pvalue > 1e-9
    assert stats.kstest(c.ravel(), stats.uniform().cdf).pvalue > 1e-9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_draws_other_numbers():
    model, x = zimt.compile(parse(UNSEEDED), target="cpu"), np.zeros(8, np.float32)
    model(x)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, model(x)[0].tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader, "rb") as pipe:
        assert not np.array_equal(np.frombuffer(pipe.read(), np.float32, 8), model(x)[0])
