"""zimt.compile on functions and on ONNX models."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import zimt
from cli_helpers import TABLE, save_model
from onnx_helpers import parse
from tracing_helpers import assert_same, floats

ADD = "(float[n] a, float[m] b) => (float[k] c) { c = Add(a, b) }"


def test_one_compilation_serves_every_size():
    model = zimt.compile(lambda x, w: np.tanh(x @ w), inputs=["f32[batch, 8]", "f32[8, out]"])
    for batch, out in [(3, 5), (3, 5), (0, 2), (1, 1), (70, 33)]:
        x, w = floats(batch, 8), floats(8, out)
        assert_same(model(x, w), np.tanh(x @ w))
        assert_same(list(model.run({"w": w, "x": x}).values()), [np.tanh(x @ w)])
    assert model.compilations == 1


def test_captured_arrays_are_never_stale():
    x, w = floats(3, 4), floats(4, 5)
    model = zimt.compile(lambda x: x @ w, inputs=["f32[n, 4]"])
    assert_same(model(x), x @ w)
    w *= 2
    assert_same(model(x), x @ w)
    w = floats(4, 5, seed=1)
    assert_same(model(x), x @ w)
    assert model.compilations == 1
    w = floats(4, 9)
    assert_same(model(x), x @ w)
    w = floats(9, 4, dtype=np.float64).T
    assert_same(model(x), x @ w)
    assert repr(model).endswith("float64[n, 9]>")
    assert model.compilations == 3


def test_a_captured_array_reshaped_in_place_is_seen():
    w = floats(2, 6)
    model = zimt.compile(lambda x: w.sum(0) * x, inputs=["f32[]"])
    assert_same(model(2.0), w.sum(0) * 2)
    w.resize(4, 3)
    assert_same(model(2.0), w.sum(0) * 2)


def test_nested_results_come_back_flat_and_in_order():
    model, x = zimt.compile(lambda x: {"b": (x + 1, [x + 2]), "a": x + 3}, inputs=["f32[n]"]), floats(3)
    assert_same(model(x), (x + 1, x + 2, x + 3))
    assert_same(list(model.run({"x": x}).values()), [x + 1, x + 2, x + 3])


@pytest.mark.parametrize("source", ["function", "onnx"])
def test_a_size_of_1_stretches_in_a_variant(source):
    arguments = (lambda a, b: a + b, ["f32[n]", "f32[m]"]) if source == "function" else (parse(ADD), None)
    model = zimt.compile(arguments[0], inputs=arguments[1])
    for n, m, compilations in [(4, 4, 1), (1, 1, 1), (4, 1, 2), (9, 1, 2), (1, 6, 3), (0, 1, 3), (5, 5, 3)]:
        assert_same(model(floats(n), floats(m, seed=1)), floats(n) + floats(m, seed=1))
        assert model.compilations == compilations
    with pytest.raises(zimt.ZimtError, match=r"b: .*3.*4"):
        model(floats(4), floats(3))


def test_shapes_fix_and_bound_dims():
    model = zimt.compile(lambda x: x.sum(1), inputs=["f32[batch, seq]"], shapes={"batch": 2, "seq": (1, 8)})
    for seq in (1, 8):
        assert_same(model(floats(2, seq)), floats(2, seq).sum(1))
    for shape, message in [
        ((2, 9), "x: seq is 9, but this model takes at most 8"),
        ((2, 0), "x: seq is 0, but this model takes at least 1"),
        ((3, 4), "x: axis 0 has size 3, but this model needs 2"),
    ]:
        with pytest.raises(zimt.ZimtError, match=message):
            model(floats(*shape))


@pytest.mark.parametrize("form", ["text", "path", "proto"])
def test_onnx_from_each_kind_of_source(tmp_path, form):
    path = save_model(tmp_path / "lookup.onnx")
    model = zimt.compile({"text": path, "path": tmp_path / "lookup.onnx", "proto": onnx.load(path)}[form])
    ids, scale = np.array([[0, 4, -1]]), floats(4)
    outputs = model.run({"scale": scale, "mask": ids, "ids": ids})
    assert_same(outputs, {"hidden": TABLE[ids] * scale, "lengths": ids.sum(1)})
    assert_same(model(ids, ids, scale), tuple(outputs.values()))


def test_a_variant_is_not_built_from_a_changed_file(tmp_path):
    model = zimt.compile(save_model(tmp_path / "add.onnx", ADD))
    save_model(tmp_path / "add.onnx", ADD.replace("Add(a, b)", "Sum(a, b, b)"))
    with pytest.raises(zimt.ZimtError, match="has changed"):
        model(floats(4), floats(1))


def test_loops_are_listed_without_extents_of_1():
    assert [k.loops for k in zimt.compile(lambda x: x / x.sum(-1, keepdims=True), inputs=["f32[a, b, 7]"]).kernels] == [
        "[a*b, 7]"
    ]
    assert [k.loops for k in zimt.compile(lambda x: x + 1, inputs=["f32[1, n, 1]"]).kernels] == ["[n]"]


def test_graph_text_holds_a_function_with_its_captured_arrays(tmp_path):
    weight, x = np.arange(200, dtype=np.float32).reshape(100, 2), np.ones((3, 100), np.float32)
    zimt.save_graph(lambda x: x @ weight, tmp_path / "m.zir", ["f32[batch, 100]"], {"batch": (1, 8)})
    expected = x @ weight
    weight += 1
    for _ in range(2):  # the second from the cache
        model = zimt.compile(tmp_path / "m.zir", shapes={"batch": (2, 20)})
        np.testing.assert_array_equal(model(x), expected)
        with pytest.raises(zimt.ZimtError, match="batch is 9, but this model takes at most 8"):
            model(np.ones((9, 100), np.float32))
    next(tmp_path.glob("*.safetensors")).unlink()
    with pytest.raises(zimt.ZimtError, match="safetensors"):
        zimt.compile(tmp_path / "m.zir", shapes={"batch": (2, 20)})


@pytest.mark.parametrize("external", [False, True])
def test_a_large_file_is_not_needed_once_it_is_compiled(tmp_path, external):
    rng = np.random.default_rng(0)
    table, matrix = rng.standard_normal((70_000, 64), np.float32), rng.standard_normal((64, 100), np.float32)
    source = parse(
        "(int64[n] ids) => (y) { rows = Gather(table, ids) y = MatMul(rows, matrix) }", table=table, matrix=matrix
    )
    onnx.save(source, tmp_path / "model.onnx", save_as_external_data=external, location="weights")
    model, ids = zimt.compile(tmp_path / "model.onnx"), np.array([0, 69_999, 5])
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    np.testing.assert_allclose(model(ids), table[ids] @ matrix, atol=1e-4)


def test_a_terminal_sees_the_progress(tmp_path):
    onnx.save(parse("(float[n] x) => (y) { y = Exp(x) }"), path := tmp_path / "[red]model.onnx")
    command = [sys.executable, "-c", "import sys, zimt; zimt.compile(sys.argv[1])", path]
    screen, terminal = os.openpty()
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "ZIMT_CACHE_SIZE": "0"}, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"[red]model.onnx: fusing" in shown.read(1 << 16)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
