"""`zimt shapes` and `zimt.infer_shapes`. ONNX Runtime says which sizes and shapes are real."""

import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import zimt
from onnx_helpers import normal, onnxruntime_of, parse
from zimt.cli import main

DECODER = """
    (float[batch, past, 64] cache, float[batch, seq, 64] new, float[batch, total, 64] bias, float[batch, seq, 64] x)
    => (float[batch, total, 64] y, float[batch, seq, 64] z) {
        joined = Concat<axis = 1>(cache, new)
        both = Concat<axis = 2>(joined, bias)
        y = Add(joined, bias)
        length = Shape<start = 1, end = 2>(x)
        positions = Slice(table, zero, length, zero)
        z = Concat<axis = 0>(x)
        rows = Transpose<perm = [1, 0, 2]>(x)
        column = Unsqueeze(positions, one)
        wide = Concat<axis = 1>(rows, column)
    }"""
HEAD = """
    (float[batch, 6] x) => (float[batch, 3, 2] y) { flat = Relu(x)  y = Reshape(flat, target) }"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report_of(capsys):
    def report(model, *options):
        if not isinstance(model, str):
            onnx.save(model, "model.onnx")
            model = "model.onnx"
        assert main(["shapes", model, "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return report


def decoder():
    return parse(DECODER, table=normal(512, 64), zero=[0], one=[1])


def constraints_in(report):
    return {x["constraint"]: x["origin"] for x in report["constraints"]}


def test_every_value_has_a_type():
    types = {name: str(type) for name, type in zimt.infer_shapes(decoder()).items()}
    assert types["joined"] == types["bias"] == types["y"] == "f32[batch, past + seq, 64]"
    assert (types["length"], types["positions"], types["wide"]) == ("i64[1]", "f32[seq, 64]", "f32[seq, batch + 1, 64]")
    assert zimt.infer_shapes(decoder(), shapes={"past": 0, "batch": 2})["both"].shape[::2] == (2, 128)


def test_functions_and_graph_text_have_types_too():
    def function(x, y):
        return np.concatenate([x, x], 1)[:, 1:] * 2, y[y > 0]

    inputs = ["f32[b, n]", "i32[n]"]
    zimt.save_graph(function, "graph.zir", inputs, shapes={"n": (1, 9)})
    for types in zimt.infer_shapes(function, inputs=inputs, shapes={"n": (1, 9)}), zimt.infer_shapes("graph.zir"):
        assert [str(types[name]) for name in ("x", "output0", "output1")] == [
            "f32[b, n]",
            "f32[b, 2*n - 1]",
            "i32[count0]",
        ]


def test_absorbed_facts_are_listed_with_their_nodes(report_of):
    assert constraints_in(report_of(decoder())) == {
        "seq <= 512": "Concat at node 'wide'",
        "total == past + seq": "Concat at node 'both'",
    }
    blocks = parse("(float[n, h] x) => (float[n, a, 32] y) { y = Reshape(x, target) }", target=[0, -1, 32])
    assert constraints_in(report_of(blocks)) == {"h % 32 == 0": "Reshape at node 'y'"}


def test_graph_text_keeps_the_origins_of_bounds(report_of):
    zimt.save_graph(decoder(), "graph.zir", shapes={"seq": (2, 600)})
    found = constraints_in(report_of("graph.zir"))
    assert (found["seq >= 2"], found["seq <= 512"]) == ("the shapes option", "Concat at node 'wide'")


COUNTED = """(float[n] x, float[m] y) => (float[k] z) {
    count = Size(x)  end = Add(count, two)  at = Range(one, end, one)  z = Gather(y, at) }"""
PAIRED = "(float[n] x, float[m] y) => (float[k, 3] z) { joined = Concat<axis = 0>(x, y)  z = Reshape(joined, threes) }"
GRID = """(float[n] x, float[m] y) => (float[3, 4] z) {
    column = Unsqueeze(x, last)  outer = Mul(column, y)  z = Reshape(outer, grid) }"""


@pytest.mark.parametrize(
    ("text", "constraint"), [(COUNTED, "n + 2 <= m"), (PAIRED, "(m + n) % 3 == 0"), (GRID, "m*n == 12")]
)
def test_constraints_say_just_where_onnxruntime_runs(report_of, text, constraint):
    constants = {"one": np.int64(1), "two": np.int64(2), "threes": [-1, 3], "last": [1], "grid": [3, 4]}
    model = parse(text, **constants)
    assert list(constraints_in(report_of(model))) == [constraint]
    run = onnxruntime_of(model)
    for n, m in itertools.product(range(1, 7), repeat=2):
        if eval(constraint):
            run({"x": normal(n), "y": normal(m)})
        else:
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                run({"x": normal(n), "y": normal(m)})


def test_only_data_gives_fresh_symbols(report_of):
    report = report_of(parse("(float[n, 3] x) => (int64[2, k] y) { y = NonZero(x) }"))
    assert report["outputs"]["y"] == {"type": "i64[2, count0]", "dtype": "i64", "shape": [2, "count0"]}
    assert (report["from_data"], report["wrong"]) == ({"count0": "NonZero at node 'y'"}, [])


def test_an_axis_that_a_constant_fixes(report_of):
    report = report_of(parse(HEAD, target=[1, 3, 2]))
    fixed = {"axis": 0, "dim": "batch", "size": 1, "origin": "Reshape at node 'y'", "or_one": False}
    assert report["fixed"] == [{"value": "x"} | fixed, {"value": "y"} | fixed]
    assert report_of(parse(HEAD, target=[-1, 3, 2]))["fixed"] == []
    (stretching,) = report_of(parse("(float[n] x) => (float[4] y) { y = Add(x, w) }", w=normal(4)))["fixed"]
    assert (stretching["size"], stretching["or_one"]) == (4, True)


@pytest.mark.parametrize(
    ("dtype", "declared", "cause"),
    [
        (1, ["2*n", 3], None),
        (1, ["n + n", None], None),
        (1, ["anything", "?"], None),
        (1, ["n", 3], "at n=1, axis 0 is 2, not 1"),
        (1, ["Min(2*n, 1000)", 3], "at n=501, axis 0 is 1002, not 1000"),
        (1, [2, 3], "at n=2, axis 0 is 4, not 2"),
        (1, ["2*n", 4], "axis 1 is 3, not 4"),
        (1, ["rows", 3], "at n=1, axis 0 is 2, not 1 as rows is in y"),
        (1, ["2*n"], "the rank differs"),
        (7, ["2*n", 3], "the element type differs"),
    ],
)
def test_wrong_declarations(report_of, dtype, declared, cause):
    model = parse("(float[n, 3] x) => (float[rows, 3] y) { twice = Concat<axis = 0>(x, x)  y = Relu(x) }")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("twice", dtype, declared))
    assert [(x["value"], x["cause"]) for x in report_of(model)["wrong"]] == [("twice", cause)] * bool(cause)


def test_the_text_shows_names_as_they_are(capsys):
    model = parse(HEAD, target=[1, 3, 2])
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "[/red]\x1b"
    onnx.save(model, "model.onnx")
    assert main(["shapes", "model.onnx", "--all"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert r"'[/red]\x1b' f32[1, 6]" in text
    assert "batch == 1 Reshape at node 'y'" in text
    assert "x axis 0, batch, is 1" in text


def dense(where):
    model = parse("(float[n, 1024] x) => (float[7, m] y) { turned = Transpose(w)  p = MatMul(x, turned)  y = Relu(p) }")
    weight = onnx.numpy_helper.from_array(normal(1000, 1024), "w")
    if where == "node":
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
    else:
        model.graph.initializer.append(weight)
    onnx.save(model, "model.onnx", save_as_external_data=where == "external", location="weights.bin")


@pytest.mark.parametrize("where", ["initializer", "node", "external"])
def test_large_weights_are_not_read(where):
    dense(where)
    zimt.infer_shapes("model.onnx")
    tracemalloc.start()
    types = zimt.infer_shapes("model.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert str(types["y"]) == "f32[n, 1000]"
    assert peak < 400_000


def test_a_large_weight_that_decides_a_size_is_read():
    text = "(float[n] x) => (float[a, b] y) { target = Slice(table, start, end)  y = Reshape(x, target) }"
    onnx.save(parse(text, table=np.arange(10_000), start=[7], end=[9]), "model.onnx")
    assert str(zimt.infer_shapes("model.onnx")["y"]) == "f32[7, 8]"


@pytest.mark.parametrize("where", ["initializer", "external"])
@pytest.mark.parametrize("output", ["copy.onnx", "elsewhere/copy.onnx"])
def test_the_annotated_file_works(report_of, where, output):
    dense(where)
    Path("elsewhere").mkdir()
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert report_of("model.onnx", "-o", output)["wrong"]
    assert report_of(output, "-o", f"{output}.again")["wrong"] == []
    onnx.checker.check_model(output, full_check=True)
    declared = {
        x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim]
        for x in onnx.load(output).graph.value_info
    }
    assert declared == {"turned": [1024, 1000], "p": ["n", 1000]}
    x = normal(3, 1024)
    (y,) = onnxruntime.InferenceSession(output).run(None, {"x": x})
    np.testing.assert_allclose(y, np.maximum(x @ normal(1000, 1024).T, 0), atol=1e-3)
    assert {path: path.read_bytes() for path in before} == before


def test_annotations_hold_where_a_dim_of_1_stretches(report_of):
    report_of(
        parse("(float[n] x) => (int64[1] s, float[4] y) { r = Relu(x)  s = Shape(r)  y = Add(r, w) }", w=normal(4)),
        "-o",
        "copy.onnx",
    )
    session = onnxruntime.InferenceSession("copy.onnx")
    assert [session.run(["s"], {"x": normal(n)})[0].item() for n in (1, 4)] == [1, 4]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("model.onnx", "one of the model's own files"),
        ("link.onnx", "one of the model's own files"),
        ("weights.bin", "one of the model's own files"),
        ("other/copy.onnx", "that name is taken"),
        ("absent/copy.onnx", "cannot write absent/copy.onnx"),
    ],
)
def test_annotating_destroys_nothing(capsys, output, message):
    dense("external")
    Path("link.onnx").symlink_to("model.onnx")
    Path("other").mkdir()
    Path("other/weights.bin").write_text("of another model")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert main(["shapes", "model.onnx", "-o", output]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_truncated_file_is_named(capsys):
    dense("node")
    Path("model.onnx").write_bytes(Path("model.onnx").read_bytes()[:100_000])
    assert main(["shapes", "model.onnx"]) == 1
    assert "model.onnx is truncated" in capsys.readouterr().err
