import gc
import random
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnx_helpers import assert_close, graph_of, load, normal, parse
from zimt.errors import ModelFileError, UnsupportedError, ZimtError
from zimt.frontends.onnx import read_model

X, W = normal(100), normal(100, seed=1)


def adder(opset=21):
    return parse("(float[100] x) => (y) { y = Add(x, w) }", opset, w=W)


def saved(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def with_external_data(location="model.data", **entries):
    model = adder()
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return model


def assert_adds(run):
    assert_close(run({"x": X}), {"y": X + W})


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("raw", [True, False])
def test_weight_encodings(tmp_path, dtype, shape, raw):
    weight = np.asarray(abs(normal(*shape)) * 9).astype(dtype)
    model = adder()
    code = onnx.helper.np_dtype_to_tensor_dtype(weight.dtype)
    model.graph.initializer.append(onnx.helper.make_tensor("v", code, shape, weight.tobytes() if raw else weight, raw))
    for source in model, saved(model, tmp_path / "model.onnx"):
        np.testing.assert_array_equal(read_model(source).graph.weights["v"], weight, strict=True)


def test_later_changes_to_the_source_do_not_show(tmp_path):
    model = adder()
    path = saved(model, tmp_path / "model.onnx")
    runs = [load(model), load(str(path))]
    model.graph.initializer[0].raw_data = bytes(400)
    model.graph.node[0].op_type = "Sub"
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    for run in runs:
        assert_adds(run)


def test_each_weight_is_held_once_and_freed_alone(tmp_path):
    size = 1 << 20
    weights = {name: np.ones(size, np.uint8) for name in "ab"}
    path = saved(parse("() => (a, b) {}", **weights), tmp_path / "model.onnx")
    tracemalloc.start()
    try:
        model = read_model(path)
        first = weakref.ref(model.graph.weights.pop("a"))
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert first() is None
    assert size < held < 1.2 * size
    assert peak < 2.2 * size


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "not an ONNX model"),
        (b"PK\x03\x04 an archive", "not an ONNX model"),
        (b"\x08\x0a", "not an ONNX model"),
    ],
)
def test_not_a_model(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelFileError, match=f"model.onnx.*{message}"):
        read_model(tmp_path / "model.onnx")


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(ModelFileError, match=r"absent\.onnx: No such file"):
        read_model(tmp_path / "absent.onnx")
    with pytest.raises(ModelFileError, match="Is a directory"):
        read_model(tmp_path)


def test_every_truncation_is_named(tmp_path):
    content = adder().SerializeToString()
    for length in range(1, len(content)):
        (tmp_path / "model.onnx").write_bytes(content[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            read_model(tmp_path / "model.onnx")


def test_damaged_files_give_a_valid_graph_or_a_zimt_error(tmp_path):
    (tmp_path / "model.data").write_bytes(W.tobytes())
    model = with_external_data(offset=0, length=400)
    text = '(float[n, 2] v) => (z) { c = Constant<value=int64[2] {1, 0}>() z = Pad<mode="edge">(v, c, "", k) }'
    model.graph.MergeFrom(parse(text, k=[1]).graph)
    rng = random.Random(0)
    refused = 0
    for _ in range(1000):
        content = bytearray(model.SerializeToString())
        content[rng.randrange(len(content))] = rng.choice([0, 1, 255, rng.randrange(256)])
        (tmp_path / "model.onnx").write_bytes(content)
        try:
            graph_of(tmp_path / "model.onnx")
        except ZimtError:
            refused += 1
    assert 500 < refused < 1000


@pytest.mark.parametrize("opset", [0, onnx.defs.onnx_opset_version() + 1])
def test_opset_out_of_range(opset):
    with pytest.raises(UnsupportedError, match=f"has opset {opset}"):
        read_model(adder(opset))


@pytest.mark.parametrize(
    ("declaration", "message"),
    [("string[1] x", "string is not supported"), ("seq(float[1]) x", "not a tensor"), ("float[] x", "no shape")],
)
def test_unsupported_input(declaration, message):
    with pytest.raises(UnsupportedError, match=f"input 'x'.*{message}"):
        read_model(parse(f"({declaration}) => (y) {{ y = Identity(x) }}"))


def test_unaligned_external_data(tmp_path):
    path = saved(with_external_data("weights/all.bin", offset=3), tmp_path / "model.onnx")
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/all.bin").write_bytes(b"abc" + W.tobytes() + b"d")
    assert read_model(path).graph.weights["w"].flags.aligned
    assert_adds(load(path))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.data"}, "absent.data is missing"),
        ({"offset": 4}, "truncated: it has 400 bytes, but 'w' ends at byte 404"),
        ({"length": 396}, "needs 400 bytes, but has 396"),
        ({"offset": -1}, "'w' is malformed"),
        ({"offset": "start"}, "'w' is malformed"),
        ({"location": ""}, "not inside the model's folder"),
        ({"location": "../outside.data"}, "not inside the model's folder"),
        ({"location": "{tmp_path}/outside.data"}, "not inside the model's folder"),
        ({"location": "link.data"}, "link that leaves the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    model = with_external_data(**{key: str(value).format(tmp_path=tmp_path) for key, value in entries.items()})
    path = saved(model, tmp_path / "folder/model.onnx")
    for file in tmp_path / "outside.data", path.with_name("model.data"):
        file.write_bytes(W.tobytes())
    path.with_name("link.data").symlink_to(tmp_path / "outside.data")
    with pytest.raises(ModelFileError, match=message):
        read_model(path)


def test_external_data_needs_a_path():
    with pytest.raises(ModelFileError, match="pass the model's path"):
        read_model(with_external_data())


@pytest.mark.parametrize("shared", [False, True])
def test_hugging_face_cache(tmp_path, shared):
    repository = tmp_path / "models--owner--name"
    saved(with_external_data(), repository / "blobs/1111")
    if shared:
        (tmp_path / "blobs/ab").mkdir(parents=True)
        (repository / "blobs/2222").symlink_to("../../blobs/ab/abcd")
    (repository / "blobs/2222").write_bytes(W.tobytes())
    folder = repository / "snapshots/commit/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/1111")
    (folder / "model.data").symlink_to("../../../blobs/2222")
    assert_adds(load(folder / "model.onnx"))
