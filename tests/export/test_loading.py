"""Exports, as Python and the command line use them."""

import gc
import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest

import zimt
import zimt_runtime
from cli_helpers import TABLE, save_model
from compile_helpers import assert_near
from export_helpers import compile_network, network, network_inputs, run
from zimt.cli import main
from zimt.shapes.dtypes import bf16


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports") / "a földer"
    compile_network().export(folder)
    return folder


@pytest.fixture
def export(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_an_export_serves_every_size_with_the_bits_of_the_jit(original):
    loaded, compiled = zimt_runtime.load(original), compile_network()
    assert (loaded.inputs, loaded.outputs) == (compiled.inputs, compiled.outputs)
    for sizes in (1, 1), (0, 4), (3, 17), (2, 130):
        inputs = network_inputs(*sizes)
        for ours, jitted, expected in zip(loaded(*inputs), compiled(*inputs), network(*inputs), strict=True):
            assert_near(ours, expected, 1e-5)
            assert_near(ours, jitted)


def test_errors_name_the_input(original):
    model, (ids, gain) = zimt_runtime.load(original, threads=1), network_inputs(1, 301)
    with pytest.raises(zimt.ZimtError, match="ids: seq is 301, but this model takes at most 300"):
        model(ids, gain)
    with pytest.raises(zimt.ZimtError, match=r"ids: .*index 50 is out of range"):
        model.run({"ids": [[50]], "gain": gain})


def test_the_command_exports_and_runs_without_the_compiler(tmp_path, pytestconfig, capsys):
    folder, target = tmp_path / "out", pytestconfig.option.target
    arguments = [save_model(tmp_path / "m.onnx"), "-o", str(folder), "--shape", "batch=2,seq=1:9", "--name", "lookup"]
    assert main(["compile", *arguments, "--target", target]) == 0
    assert "liblookup.so" in capsys.readouterr().out
    script = "import sys, zimt.cli; status = zimt.cli.main(sys.argv[1:]); print(*sys.modules); sys.exit(status)"
    shown = run(sys.executable, "-c", script, "run", folder, "--shape", "seq=3", "-o", tmp_path / "y.npz")
    modules = set(shown.splitlines()[-1].split())
    assert modules.isdisjoint({"llvmlite", "onnx", "ml_dtypes", "zimt_templates"})
    assert {name.split(".")[1] for name in modules if name.startswith("zimt.")} == {"cli", "errors"}
    assert np.load(tmp_path / "y.npz")["lengths"].tolist() == [3, 3]
    assert "at most 9" in run(sys.executable, "-m", "zimt", "run", folder, "--shape", "seq=10", status=1)


def test_a_new_export_in_the_same_folder_is_what_loads_next(tmp_path):
    weight, x = np.ones(100, np.float32), np.ones(100, np.float32)
    zimt.compile(lambda x: x * weight, inputs=["f32[100]"]).export(tmp_path)
    first = zimt_runtime.load(tmp_path)
    weight *= 3
    zimt.compile(lambda x: x + weight, inputs=["f32[100]"]).export(tmp_path)
    assert (first(x)[0], zimt_runtime.load(tmp_path)(x)[0]) == (1, 4)


def test_dropped_models_leave_no_files_open(original):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    results = [zimt_runtime.load(original)(*network_inputs(1, 3))[0] for _ in range(20)]
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) == before
    assert_near(results[0], network(*network_inputs(1, 3))[0], 1e-5)


def test_views_of_one_weight_are_stored_once(tmp_path):
    table = np.random.default_rng(0).standard_normal((300, 200), np.float32)
    function = lambda x: x * table + table[::-1] + (x.T * table.T[:, ::-1]).T  # noqa: E731
    zimt.compile(function, inputs=["f32[300, 200]"]).export(tmp_path)
    assert (tmp_path / "model.weights").stat().st_size < 1.01 * table.nbytes
    assert_near(zimt_runtime.load(tmp_path)(table), function(table))


def test_state_data_dependent_sizes_and_bfloat16(tmp_path):
    def step(total, x):
        total += 1
        return x[x > 0].astype(bf16)

    zimt.compile(step, inputs=["i32[n]", "f32[m]"]).export(tmp_path)
    total = np.zeros(3, np.int32)
    result = zimt_runtime.load(tmp_path)(total, np.array([1.5, -1, 2], np.float32))
    assert (total.tolist(), result.dtype, result.tolist()) == ([1, 1, 1], bf16, [1.5, 2])


def test_a_captured_array_that_is_written_is_refused(tmp_path):
    total = np.zeros(3, np.float32)
    with pytest.raises(zimt.ZimtError, match="total is captured and written to"):
        zimt.compile(lambda x: np.add(total, x, out=total), inputs=["f32[3]"]).export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_size_of_one_stretches_only_where_shapes_says_so(tmp_path):
    a, b = np.ones(5, np.float32), np.ones(1, np.float32)
    for shapes in {}, {"m": 1}:
        zimt.compile(lambda a, b: a + b, inputs=["f32[n]", "f32[m]"], shapes=shapes).export(tmp_path / str(len(shapes)))
    with pytest.raises(zimt.ZimtError, match="b: axis 0 has size 1, but this model needs 5"):
        zimt_runtime.load(tmp_path / "0")(a, b)
    assert zimt_runtime.load(tmp_path / "1")(a, b).tolist() == [2] * 5


AWKWARD = ['say "hi"\\', "*/ #error /*", "two\nlines\\\n", "größe 長 ??/ %s %n {{ x }}"]


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_names_stay_text(tmp_path, target):
    ids, output, dim, node = AWKWARD
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["table", ids], [output], name=node + output)],
        "awkward",
        [onnx.helper.make_tensor_value_info(ids, onnx.TensorProto.INT64, [dim + output])],
        [onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(TABLE, "table")],
    )
    zimt.compile(onnx.helper.make_model(graph)).export(tmp_path, target=target)
    model = zimt_runtime.load(tmp_path)
    assert model.run({ids: [4]})[output].tolist() == [TABLE[4].tolist()]
    with pytest.raises(zimt.ZimtError, match="größe 長"):
        model([5])
    run("make", "CFLAGS=-Wall -Wextra -Werror", cwd=tmp_path)
    assert run("./main", f"{dim}{output}=2", cwd=tmp_path).startswith(f"{output}: [2, 4] 0 1 2 3")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:10], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data + b"\0", "too long"),
        (lambda data: data[:40] + b"-" + data[41:], "not the weights file that was exported with this library"),
    ],
)
def test_damaged_weights_are_refused(export, damage, message):
    path = export / "model.weights"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(zimt.ZimtError, match=rf"model\.weights: .*{message}"):
        zimt_runtime.load(export)


def test_the_weights_of_another_export_of_the_same_size_are_refused(tmp_path):
    weight = np.ones(100, np.float32)
    model = zimt.compile(lambda x: x * weight, inputs=["f32[100]"])
    model.export(tmp_path / "a")
    weight[99] = 2
    model.export(tmp_path / "b")
    shutil.copy(tmp_path / "b/model.weights", tmp_path / "a")
    with pytest.raises(zimt.ZimtError, match="not the weights file"):
        zimt_runtime.load(tmp_path / "a")


@pytest.mark.parametrize("name", ["manifest.json", "libmodel.so", "model.weights"])
@pytest.mark.parametrize("kept", [None, 0.02, 0.6])
def test_a_missing_or_cut_file_is_named(export, name, kept):
    data = (export / name).read_bytes()
    (export / name).unlink()
    if kept:
        (export / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(zimt.ZimtError, match=name):
        zimt_runtime.load(export)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields.update(version=2), "format version 2; this zimt reads version 1"),
        (lambda fields: fields.update(architecture="s390x"), "exported for s390x"),
        (lambda fields: fields.update(name="../x"), "outside its folder"),
        (lambda fields: fields.pop("signature"), "'signature' is missing"),
        (lambda fields: fields["signature"]["outputs"][0].update(dtype="float64"), "does not match the manifest"),
    ],
)
def test_an_edited_manifest_is_refused(export, edit, message):
    fields = json.loads((export / "manifest.json").read_text())
    edit(fields)
    (export / "manifest.json").write_text(json.dumps(fields))
    with pytest.raises(zimt.ZimtError, match=message):
        zimt_runtime.load(export)


def test_a_manifest_saved_by_another_editor_loads(export):
    text = (export / "manifest.json").read_text()
    (export / "manifest.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert zimt_runtime.load(export).inputs[0].name == "ids"


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"name": "my-model"}, "must be a C identifier"),
        ({"name": "zimt"}, "must be a C identifier"),
        ({"cpu": "pentium"}, "unknown cpu 'pentium'"),
        ({"cpu": ["x86-64-v3", "aarch64"]}, "one architecture"),
        ({"target": "tpu"}, "target 'tpu'"),
    ],
)
def test_bad_choices(tmp_path, choices, message):
    with pytest.raises(zimt.ZimtError, match=message):
        zimt.compile(lambda x: x, inputs=["f32[n]"]).export(tmp_path, **choices)


@pytest.mark.parametrize(("variable", "tool"), [("CC", "cc"), ("AR", "ar")])
def test_a_missing_tool_is_named(tmp_path, monkeypatch, variable, tool):
    model = zimt.compile(lambda x: x, inputs=["f32[n]"])
    monkeypatch.setenv(variable, "not-installed")
    with pytest.raises(zimt.ZimtError, match=f"needs `{tool}`, but not-installed was not found"):
        model.export(tmp_path)
