"""What zimt saves reads back as the same graph."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest

import onnx_helpers
import zimt
from compile_helpers import assert_near, compile_graph, graph_of
from graph_helpers import build
from process_helpers import in_fresh_process
from text_helpers import load, round_trip
from tracing_helpers import assert_same
from zimt.errors import InputError
from zimt.frontends.numpy import trace_call
from zimt.frontends.text import parse_graph, write_graph
from zimt.graph import Builder, Kind, Origin, Primitive, constraints, emit, interpret, primitive, user_op
from zimt.graph.primitive import PRIMITIVES
from zimt.graph.printer import dump_graph
from zimt.ops import elementwise as e
from zimt.ops.indexing import take
from zimt.ops.sources import Literal, constant, constant_array
from zimt.ops.views import reshape
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify
from zimt.shapes import Dim, TensorType, dtypes, evaluate
from zimt.shapes.parsing import parse_type

TESTS = Path(__file__).parents[2]
RANDOM = runpy.run_path(str(TESTS / "test_random_programs.py"))
AWKWARD = ["it's", '"*/', "a\nb\r", "größe\u2028", "\\", "# {%0}", "", "if", "max", "n + 1", "\0", "\ud800"]


def assert_same_bits(actual, expected):
    assert [(x.dtype, x.shape, x.tobytes()) for x in actual] == [(x.dtype, x.shape, x.tobytes()) for x in expected]


@pytest.mark.parametrize("op", [op for op in PRIMITIVES if op.samples], ids=lambda op: op.__name__)
def test_samples(op):
    for sample in op.samples:
        with Builder() as builder:
            declare = builder.graph.constraints.declare
            operands = [builder.input(parse_type(text, declare)) for text in (*sample.operands, "u8[n, m]")]
            graph = builder.finish(builder.add(op(**sample.attributes), operands[:-1]))
        arrays = [np.ones([evaluate(n, {"n": 3, "m": 2}) for n in x.shape], x.dtype) for x in graph.inputs]
        assert_same_bits(interpret(round_trip(graph), arrays), interpret(graph, arrays))


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    program = RANDOM["Program"](seed)
    arguments = program.arguments({"a": 3, "b": 5, "c": 2}, seed)
    traced = trace_call(RANDOM["function_of"](program), arguments, {})
    inputs = traced.gather_inputs(tuple(arguments), {})
    read, expected = round_trip(traced.graph), interpret(traced.graph, inputs)
    assert_same_bits(interpret(read, inputs), expected)
    round_trip(simplify(read))


@pytest.mark.parametrize("folder", sorted((TESTS / "data" / "onnx").iterdir()), ids=lambda folder: folder.name)
def test_onnx_cases(folder, tmp_path):
    graph = onnx_helpers.graph_of(folder / "model.onnx")
    write_graph(graph, tmp_path / "model.zir")
    read = load(tmp_path / "model.zir")
    (text, weights), (again, loaded) = dump_graph(graph), dump_graph(read)
    assert again == text
    assert_same_bits(loaded.values(), weights.values())


def masked_in_a_loop(x):
    def step(state):
        kept = state[1][state[1] > 1]
        return state[0] + 1, zimt.cond(kept.sum() > 9, lambda y: y / 2, lambda y: y + y[2], state[1])

    return zimt.while_loop(lambda state: state[0] < 3, step, (np.int64(0), x))[1], x[x > 0][1:]


def test_control_flow_and_sizes_from_data():
    graph = graph_of(masked_in_a_loop, "f32[n]")
    run = compile_graph(round_trip(graph))
    for x in np.float32([3, -1, 2, 8]), -np.ones(3, np.float32):
        assert_same(list(run(x)), interpret(graph, [x]))


def test_attention_keeps_its_score():
    def attend(q, k, v):
        scores = np.tanh(q @ k.T * 0.5)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v

    graph = round_trip(recognize_attention(simplify(graph_of(attend, *["f32[n, 8]"] * 3))))
    assert "score = graph" in str(graph)
    arrays = np.random.default_rng(0).standard_normal((3, 5, 8), np.float32)
    assert_near(compile_graph(graph)(*arrays)[0], attend(*arrays))


def test_layouts_writes_and_integer_arguments():
    def function(x, y, k):
        y[k:] += 1
        return x * 2

    x, y = np.ones((3, 4), np.float32).T, np.zeros(10)[::2]
    graph = trace_call(function, (x, y, 2), {}).graph
    read = round_trip(graph)
    assert (read.layouts, read.any_order) == (graph.layouts, {0})
    (doubled,) = compile_graph(read)(x, y, 3)
    assert doubled.flags.f_contiguous
    assert y.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: x.reshape(4, -1), [6, 1]),
        (lambda x, y: x[7], [3, 1]),
        (lambda x, y: x[::2] + y[::3], [4, 9]),
        (lambda x, y: x[y.astype(np.int64) + 5], [2, 1]),
        (lambda x, y: zimt.cond(y.sum() > 0, lambda: x[5], lambda: y.sum()), [2, 1]),
    ],
)
def test_errors_at_run_time_read_the_same(function, shapes):
    graph, messages = graph_of(function, "f32[n]", "f32[m]"), []
    for version in round_trip(graph), graph:
        with pytest.raises(InputError, match=r"test_round_trips\.py") as caught:
            compile_graph(version)(*(np.ones(size, np.float32) for size in shapes))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("dtype", dtypes.NAMES, ids=dtypes.NAMES.values())
def test_constants_keep_their_bits(dtype, tmp_path):
    data = np.random.default_rng(0).integers(0, 2 if dtype == dtypes.boolean else 256, 600 * dtype.itemsize, np.uint8)
    values = data.view(dtype)
    arrays = [values[:1].reshape(()), values[:0].reshape(2, 0, 3), values.reshape(20, 30).T, *values.reshape(10, 6, 10)]
    if dtype in dtypes.FLOATS:
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype)
        arrays += [special, (special.view(f"u{dtype.itemsize}") + 1).view(dtype)]  # subnormals and payloads
    write_graph(build(lambda: list(map(constant, arrays))), tmp_path / "model.zir")
    assert_same_bits(map(constant_array, load(tmp_path / "model.zir").outputs), arrays)


@pytest.mark.parametrize("name", AWKWARD, ids=ascii)
def test_awkward_names(name, tmp_path):
    with Builder() as builder, user_op(Origin(name, name)):
        size = constraints().declare(name)
        ids = builder.input(TensorType(dtypes.i64, (size,)), name)
        table = constant(np.arange(100, dtype=np.float32))
        table.name = name
        graph = builder.finish([reshape(take(table, ids, 0), [2, -1])], [name])
    write_graph(graph, tmp_path / "model.zir")
    read = load(tmp_path / "model.zir")
    assert dump_graph(read)[0] == dump_graph(graph)[0]
    assert [read.inputs[0].name, read.nodes[0].output.name, *read.output_names] == [name] * 3
    run = compile_graph(read)
    assert run(np.array([3, 7]))[0].tolist() == [[3], [7]]
    with pytest.raises(InputError, match="multiple of 2") as caught:
        run(np.array([3]))
    assert name in str(caught.value)


def test_a_new_primitive_needs_no_code(monkeypatch):
    registry = [*PRIMITIVES]
    monkeypatch.setattr(importlib.import_module("zimt.graph.primitive"), "PRIMITIVES", registry)
    monkeypatch.setattr("zimt.frontends.text.building.PRIMITIVES", registry)

    @primitive(Kind.OPAQUE)
    class FancyPad(Primitive):
        widths: tuple[tuple[Dim, int], ...]
        scale: float
        table: Literal
        mode: str | None = None
        samples, reference = (), None

        def infer(self, x):
            return x

    def function(x):
        return emit(FancyPad(((x.shape[0] + 1, 2),), -1e-7, Literal(np.arange(3)), "edge"), x)

    graph = build(function, "f32[n]")
    assert round_trip(graph).nodes[0].op == graph.nodes[0].op


def test_the_short_form_reads_back():
    graph = graph_of(masked_in_a_loop, "f32[n]")
    read = parse_graph(str(graph))
    assert str(read) == str(graph)
    x = np.float32([3, -1, 2, 8])
    assert_same(list(compile_graph(read)(x)), interpret(graph, [x]))


def test_graphs_that_differ_in_one_detail_differ_in_text():
    def text(name="x", output="y", place="a.py:1", most=9, reason="too long", example=None, zero=0.0):
        with Builder() as builder, user_op(Origin("add", place)):
            x = builder.input(TensorType(dtypes.f32, (constraints().declare("n", example=example),)), name)
            constraints().require(x.shape[0] * x.shape[0], "<=", most, reason)
            return dump_graph(builder.finish([e.add(x, zero)], [output]))[0]

    changes = {"name": "z", "output": "z", "place": "a.py:2", "most": 8, "reason": "?", "example": 3, "zero": -0.0}
    assert len({text(), text(), *(text(**{key: value}) for key, value in changes.items())}) == 1 + len(changes)


@in_fresh_process
def test_dumping_imports_nothing_heavy():
    import sys

    import numpy as np

    from zimt.frontends.numpy import trace_call
    from zimt.graph.printer import dump_graph

    assert dump_graph(trace_call(lambda x: x + 1, (np.ones(3),), {}).graph)[0].startswith("zir 1\n")
    assert sys.modules.keys().isdisjoint({"safetensors", "onnx", "llvmlite"})
