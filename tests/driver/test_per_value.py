import numpy as np
import onnx
import pytest

import zimt
from onnx_helpers import normal, parse
from zimt import onnx_backend
from zimt.errors import InputError, ModelFileError, UnsupportedError, ZimtError

SUM = "(float[a, b] x, int64[k] axes) => (y) { y = ReduceSum<keepdims=0>(x, axes) }"


def test_each_value_is_compiled_once_for_all_sizes(monkeypatch):
    monkeypatch.setattr("zimt.driver.per_value.MAX_VARIANTS", 2)
    model = zimt.compile(parse(SUM))
    for rows, axes, compilations in (2, [0], 1), (3, [0, 1], 2), (4, [0], 2), (2, [1], 3), (5, [0], 3), (2, [0, 1], 4):
        np.testing.assert_allclose(model(normal(rows, 3), axes), normal(rows, 3).sum(tuple(axes)), 1e-5, strict=True)
        assert model.compilations == compilations


def test_only_the_deciding_inputs_are_taken_as_constants():
    text = """(float[2, 3] x, int64[1] a, int64[1] b) => (y) {
        twice = Add(a, a)
        wide = Unsqueeze(x, twice)
        y = ReduceSum<keepdims=0>(wide, b)
    }"""
    model = zimt.compile(parse(text))
    for seed in 0, 1:
        x = normal(2, 3, seed=seed)
        np.testing.assert_allclose(model.run({"x": x, "a": [1], "b": [0]})["y"], x.sum(0)[:, None], 1e-5, strict=True)
    assert model.compilations == 1


def test_a_file_has_a_cache_entry_for_each_value(tmp_path):
    onnx.save(parse(SUM), path := tmp_path / "sum.onnx")
    for axis in 0, 1, 0:
        np.testing.assert_allclose(zimt.compile(path)(normal(3, 3), [axis]), normal(3, 3).sum(axis), 1e-5)
    waiting = zimt.compile(path)
    onnx.save(parse(SUM.replace("ReduceSum", "ReduceMax")), path)
    with pytest.raises(ModelFileError, match="has changed"):
        waiting(normal(3, 3), [-1])


def test_refusals_name_the_input(tmp_path):
    model = zimt.compile(parse(SUM))
    with pytest.raises(UnsupportedError, match=r"(?s)cannot be exported.*decided by the input 'axes'"):
        model.export(tmp_path)
    with pytest.raises(InputError, match=r"axes decides .* at most 64 elements"):
        model(normal(2, 3), [0] * 65)
    with pytest.raises(ZimtError, match="axis 2 is out of range"):
        model(normal(2, 3), [2])
    with pytest.raises(UnsupportedError, match="come from small inputs"):
        zimt.compile(parse("(float[9, 9] x) => (y) { a = ArgMax(x) b = ReduceMax<keepdims=0>(a) y = CumSum(x, b) }"))


def test_the_backend_interface():
    x, node = normal(2, 3), onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    outputs = onnx_backend.run_node(node, [x, np.float32(0)])
    assert outputs[0] is outputs["y"]
    np.testing.assert_array_equal(outputs[0], np.minimum(x, 0))
    np.testing.assert_allclose(onnx_backend.run_model(parse(SUM), [x, [1]])[0], x.sum(1), 1e-5)
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
    with pytest.raises(InputError, match="the inputs are x, axes, but the number given is 1"):
        onnx_backend.prepare(parse(SUM)).run(x)
