"""`zimt check` and `zimt.testing.check`, on sound programs and with faults put into the compiler."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

import zimt
from onnx_helpers import normal, parse
from zimt.cli import main
from zimt.kernel import expr
from zimt.ops.elementwise import Elementwise
from zimt.ops.splices import Concat
from zimt.ops.windows import Slide
from zimt.testing import CheckError, check, replay

TEXT = """
    (int64[batch, seq] ids, int64[batch, seq] mask) => (float[batch, seq, 4] y, int64[batch] lengths) {
        rows = Gather(table, ids)
        length = Shape<start = 1>(ids)
        places = Slice(positions, zero, length)
        placed = Add(rows, places)
        grown = Exp(placed)
        bent = Tanh(grown)
        negated = Neg(bent)
        y = Mul(negated, placed)
        lengths = ReduceSum<keepdims = 0>(mask, one)
    }"""


def text_model():
    return parse(TEXT, table=normal(5, 4), positions=normal(100, 4), zero=[0], one=[1])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    """The cache would keep code that has a fault in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZIMT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def break_tanh(patch, first_row=36, factor=0.5):
    """Compiled code scales tanh on axis 1, from a row on."""
    sound = Elementwise.element

    def element(self, index, *operands):
        right = sound(self, index, *operands)
        if self.name != "tanh":
            return right
        wrong = expr.apply("mul", right.dtype, right, expr.constant(factor, right.dtype))
        return expr.guard([index[1] - first_row], lambda: wrong, lambda: right)

    patch.setattr(Elementwise, "element", element)
    patch.setenv("ZIMT_CACHE_DIR", str(Path("cache of the fault").absolute()))


@pytest.mark.parametrize("against", [None, "onnxruntime"])
def test_sizes_reach_the_edges_and_bounds(against):
    report = check(text_model(), against=against)
    batches, lengths = ({sizes[name] for sizes in report.passed} for name in ("batch", "seq"))
    assert (len(report.passed), report.refused) == (24, [])
    assert {0, 1} <= batches & lengths
    assert max(lengths) == 100
    assert len(batches) > 8 < len(lengths)


def test_sizes_satisfy_constraints_that_tie_dims():
    def function(x, y, z):
        return np.concatenate([x, y]).reshape(-1, 7), np.outer(y, z).reshape(60)

    report = check(function, ["f32[a]", "f32[b]", "f32[c]"], cases=8)
    assert (len(report.passed), report.refused) == (8, [])
    assert all((x["a"] + x["b"]) % 7 == 0 and x["b"] * x["c"] == 60 for x in report.passed)


def test_indices_fill_their_range_and_stay_in_it(monkeypatch):
    seen = set()
    sound = zimt.ops.indexing.Gather.reference
    monkeypatch.setattr(
        zimt.ops.indexing.Gather, "reference", lambda op, x, at: seen.update(at.flat) or sound(op, x, at)
    )
    check(lambda table, ids: table[ids + 2], ["f32[9, 2]", "i32[n]"], sizes=[{"n": 100}])
    assert seen == set(range(2, 9))


@pytest.mark.parametrize("against", [[], ["--against", "onnxruntime"]])
def test_a_fault_is_shrunk_named_and_reproduced(capsys, monkeypatch, against):
    name = 'it\'s "a" [model].onnx'
    onnx.save(text_model(), name)
    with monkeypatch.context() as patch:
        break_tanh(patch)
        assert main(["check", name, "-o", "failures", *against]) == 1
        message = capsys.readouterr().err
        assert "at batch=1, seq=37:\n  y differs in 4 of 148 elements; the first, at [0, 36, 0]" in message
        assert "The first value that diverges is bent: f32[batch, seq, 4], from Tanh at node 'bent'" in message
        (script,) = Path("failures").glob("*/reproduce.py")
        assert str(script) in message
        script = str(script.absolute())
        patch.chdir("failures")
        with pytest.raises(CheckError, match="seq=37"):
            runpy.run_path(script)
    runpy.run_path(script)
    assert main(["check", name, "--cases", "3", "--shape", "batch=2,s=1:9", *against]) == 0
    assert "ok       batch=2, seq=9\nShapes and results agree" in capsys.readouterr().out


def test_a_small_fault_in_a_function_is_found(monkeypatch):
    weights = normal(8, 8)

    def layer(x):
        hidden = np.tanh(x @ weights)
        return {"size": 8, "rows": len(x), "y": hidden * 3 + x}

    with monkeypatch.context() as patch:
        break_tanh(patch, first_row=7, factor=1.001)
        with pytest.raises(
            AssertionError, match=r"(?s)against NumPy.*output1 differs.*from tanh at .*test_check"
        ) as caught:
            check(layer, ["f32[n, 8]"])
        assert caught.value.sizes == {"n": 1}
        with pytest.raises(CheckError):
            replay(caught.value.reproducer)
    replay(caught.value.reproducer)
    check(zimt.jit(layer), ["f32[n, 8]"], cases=4)


def test_a_function_is_held_against_numpy_itself(monkeypatch):
    """The trace is wrong, so the interpreter agrees with the compiled code."""
    from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS

    monkeypatch.setitem(IMPLEMENTATIONS, "cumsum", IMPLEMENTATIONS["cumprod"])
    with pytest.raises(CheckError) as caught:
        check(lambda x: np.cumsum(x), ["f64[n]"])
    assert caught.value.sizes == {"n": 2}
    with pytest.raises(CheckError, match="output0 differs in 1 of 2"):
        replay(caught.value.reproducer)


def test_writes_to_arguments_are_compared(monkeypatch):
    def bend(x):
        x[:] = np.tanh(x)

    check(bend, ["f32[2, n]"], cases=3)
    break_tanh(monkeypatch, first_row=2)
    with pytest.raises(CheckError, match="at n=3:\n  x differs"):
        check(bend, ["f32[2, n]"])


def test_a_wrong_shape_rule_shows_in_the_interpreter(monkeypatch):
    sound = Concat.infer
    capped = lambda op, *parts: sound(op, *parts).with_shape([zimt.shapes.dim_min(2 * parts[0].shape[0], 20)])  # noqa: E731
    monkeypatch.setattr(Concat, "infer", capped)
    model = parse("(float[n] x) => (float[n] y) { unused = Concat<axis = 0>(x, x)  y = Relu(x) }")
    with pytest.raises(CheckError, match=r"at n=11:\n  unused has the shape \[22\], but f32\[min\(2\*n, 20\)\]"):
        check(model)


def test_a_wrong_import_shows_only_against_onnxruntime(monkeypatch):
    sound = Slide.windows_in
    monkeypatch.setattr(Slide, "windows_in", lambda slide, size: sound(slide._replace(ceil=False), size))
    text = """(float[1, 1, n] x) => (float y) {
        pooled = MaxPool<kernel_shape = [3], strides = [3], ceil_mode = 1>(x)  y = ReduceSum<keepdims = 0>(pooled) }"""
    check(parse(text), shapes={"n": (3, 99)}, cases=4)
    with pytest.raises(CheckError, match=r"at n=4:\n  pooled has the shape \[1, 1, 2\]") as caught:
        check(parse(text), shapes={"n": (3, 99)}, against="onnxruntime")
    with pytest.raises(CheckError, match="pooled has the shape"):
        replay(caught.value.reproducer)


def test_rounding_is_no_fault_unless_a_tolerance_says_so():
    def cancelling(x):
        return (
            (x * np.float32(1.1) + 1e4)
            - (x * np.float32(1.1) + np.float32(9999.5))
            + (x * x).sum(-1, keepdims=True) * 1e5 % 1
        )

    check(cancelling, ["f32[n, 100]"], sizes=[{"n": 50}])
    with pytest.raises(CheckError):
        check(cancelling, ["f32[n, 100]"], sizes=[{"n": 50}], tolerance=1e-4)


@pytest.mark.parametrize("against", [None, "onnxruntime"])
def test_random_values_and_sizes_from_data(against):
    text = """(float[n, 3] x) => (float[n, 3] noisy, int64[2, k] places) {
        noise = RandomNormalLike(x)  noisy = Add(x, noise)  positive = Relu(x)  places = NonZero(positive) }"""
    assert len(check(parse(text), against=against, cases=5).passed) == 5


def test_inputs_that_give_an_invalid_size_are_no_fault():
    model = parse("(int64[2] at, float depth, float[2] pair) => (float[2, k] y) { y = OneHot(at, depth, pair) }")
    with pytest.raises(CheckError, match=r"nothing was compared.*out of its bounds"):
        check(model, ranges={"depth": (0, 0.5)})
    assert check(model, ranges={"depth": (3, 5)}).passed


def test_numpy_may_be_the_less_accurate():
    assert check(lambda x: x.sum(0), ["f16[n, 9]"], sizes=[{"n": 4000}], ranges={"x": (1, 2)}).passed


def test_most_images_are_large_enough_for_every_layer():
    text = (
        "(float[1, 1, h, w] x) => (float[1, 1, a, b] y) { y = MaxPool<kernel_shape = [40, 40], strides = [40, 40]>(x) }"
    )
    sides = [min(sizes.values()) for sizes in check(parse(text), cases=12).passed]
    assert {0, 1, 40} <= set(sides)
    assert sum(side >= 40 for side in sides) == 8


def test_what_onnx_leaves_open_is_skipped():
    text = """(float[1, 1, n] x, float[m] y) => (float[1, 1, k] pooled, float mean) {
        pooled = MaxPool<kernel_shape = [2], strides = [2]>(x)  mean = ReduceMean<keepdims = 0>(y) }"""
    report = check(parse(text), against="onnxruntime", sizes=[{"n": 2, "m": 1}, {"n": 1, "m": 1}, {"n": 2, "m": 0}])
    assert [refusal.reason.split()[0] for refusal in report.refused] == ["MaxPool", "ReduceMean"]


def test_a_compiled_model_is_checked_as_it_is(monkeypatch):
    with monkeypatch.context() as patch:
        break_tanh(patch)
        model = zimt.compile(text_model())
    with pytest.raises(CheckError, match="at batch=1, seq=37"):
        check(model)


def test_sizes_that_the_reference_refuses_are_reported():
    def position_of(x):
        return normal_table[np.cumsum(x == x)]

    normal_table = normal(10)
    report = check(position_of, ["f32[n]"], sizes=[{"n": 9}, {"n": 10}])
    assert (report.passed, [x.sizes for x in report.refused]) == ([{"n": 9}], [{"n": 10}])
    with pytest.raises(CheckError, match=r"nothing was compared.*At n=10: IndexError"):
        check(position_of, ["f32[n]"], sizes=[{"n": 10}])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "torch"}, "the only engine"),
        ({"against": "onnxruntime"}, "only an ONNX model"),
        ({"sizes": [{"m": 1}]}, "there is no dim 'm'"),
        ({"sizes": [{}]}, "no size is given for n"),
        ({"sizes": [{"n": 0}]}, "break n >= 1, which max at"),
        ({"sizes": []}, "at least one case"),
        ({"ranges": {"y": (0, 1)}}, "the inputs are: x"),
        ({"ranges": {"x": (1, 0)}}, "takes a pair"),
        ({"tolerance": -1}, "at least 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(zimt.ZimtError, match=message):
        check(lambda x: np.max(x), ["f32[n]"], **options)
