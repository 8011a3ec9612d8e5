import numpy as np
import pytest

import zimt
from onnx_helpers import assert_close, assert_matches_onnxruntime, graph_of, load, normal, onnxruntime_of, parse
from zimt.errors import InputError, ProgramError, ShapeError, UnsupportedError
from zimt.frontends.text import read_graph, write_graph
from zimt.graph import interpret
from zimt.shapes import Constraints

YES, NO = np.array(True), np.array(False)
NUMBERS = {"zero": 0, "one": 1, "first": [0], "second": [1], "last": [99999], "half": np.float32(0.5)}


def count(n):
    return np.array(n, np.int64)


CASES = {
    "branches of different sizes": (
        """(bool c, float[n, 3] x, float[m, 3] z) => (y, s) {
            a = If(c) <then_branch = t () => (p) { p = Concat<axis=0>(x, x) },
                       else_branch = e () => (q) { q = Relu(z) }>
            y = Neg(a)
            s = Shape(a)
        }""",
        [{"c": c, "x": normal(n, 3), "z": normal(5, 3)} for c in (YES, NO) for n in (0, 2)],
    ),
    "a size from data in a nested branch": (
        """(bool c, bool d, float[n] x) => (y) {
            y = If(c) <else_branch = e () => (q) { q = Neg(x) }, then_branch = t () => (p) {
                p = If(d) <else_branch = ee () => (v) { v = Slice(x, second, last) }, then_branch = tt () => (u) {
                    big = Greater(x, half)
                    places = NonZero(big)
                    flat = Squeeze(places, first)
                    u = Gather(x, flat)
                }>
            }>
        }""",
        [{"c": c, "d": d, "x": normal(n)} for c, d in ((YES, YES), (YES, NO), (NO, NO)) for n in (0, 9)],
    ),
    "sizes that suit only the branch that runs": (
        """(float[n, 3] x, float[m, 2] z) => (y) {
            rows = Shape<end=1>(x)
            others = Shape<end=1>(z)
            same = Equal(rows, others)
            y = If(same) <then_branch = t () => (p) { p = Concat<axis=1>(x, z) },
                          else_branch = e () => (q) { q = Concat<axis=1>(x, x) }>
        }""",
        [{"x": normal(n, 3), "z": normal(4, 2)} for n in (4, 2)],
    ),
    "a size of 1 that stretches in a branch": (
        """(bool c, float[n] x, float[m] z) => (y) {
            y = If(c) <then_branch = t () => (p) { p = Add(x, z) }, else_branch = e () => (q) { q = Neg(x) }>
        }""",
        [{"c": c, "x": normal(n), "z": normal(m)} for c, n, m in [(YES, 1, 3), (YES, 4, 1), (NO, 2, 3), (YES, 2, 2)]],
    ),
    "a counted loop": (
        """(int64 trips, float[n] x) => (y, rows) {
            y, rows = Loop(trips, "", x) <body = b (int64 i, bool c, float[n] s) => (c2, s2, row) {
                c2 = Identity(c)
                f = Cast<to=1>(i)
                s2 = Add(s, f)
                row = Mul(s, x)
            }>
        }""",
        [{"trips": count(trips), "x": normal(3)} for trips in (1, 4)],
    ),
    "as many rows as the data asks for": (
        """(int64 trips, bool go, float[n] x, float bound) => (y, rows, numbers) {
            y, rows, numbers = Loop(trips, go, x) <body = b (int64 i, bool c, float[n] s) => (c2, s2, row, j) {
                s2 = Add(s, half)
                top = ReduceMax<keepdims=0>(s2)
                c2 = Less(top, bound)
                row = Neg(s)
                j = Identity(i)
            }>
        }""",
        [
            {"trips": count(trips), "go": YES, "x": np.zeros(2, np.float32), "bound": np.array(bound, np.float32)}
            for trips, bound in [(2**63 - 1, 0), (2**63 - 1, 8), (2**63 - 1, 8.5), (2**63 - 1, 70), (20, 70)]
        ],
    ),
    "a state that grows until its size stops the loop": (
        """(bool go, float[1] x, int64 bound) => (y, totals) {
            y, totals = Loop("", go, x) <body = b (int64 i, bool c, float[?] s) => (c2, s2, total) {
                total = ReduceMean(s)
                more = Add(total, half)
                s2 = Concat<axis=0>(s, more)
                size = Size(s2)
                c2 = Less(size, bound)
            }>
        }""",
        [{"go": YES, "x": normal(1), "bound": count(bound)} for bound in (0, 3, 40)],
    ),
    "a state that grows in nested loops": (
        """(int64 trips, float[1] start, float[n, m] x) => (y) {
            y = Loop(trips, "", start) <body = outer (int64 i, bool c, float[?] s) => (c2, s2) {
                c2 = Identity(c)
                s2 = Loop(i, "", s) <body = inner (int64 j, bool d, float[?] t) => (d2, t2) {
                    d2 = Identity(d)
                    row = Gather(x, j)
                    t2 = Concat<axis=0>(t, row)
                }>
            }>
        }""",
        [{"trips": count(trips), "start": normal(1), "x": normal(3, 2)} for trips in (0, 1, 4)],
    ),
    "a scan along other axes, backwards": (
        """(float[b] s, float[b, t] x, float[t, b] z) => (y, rows, copies) {
            y, rows, copies = Scan<num_scan_inputs=2, scan_input_axes=[-1, 0], scan_input_directions=[1, 0],
                                   scan_output_axes=[1, 0], scan_output_directions=[0, 1],
                                   body = step (float[b] a, float[b] p, float[b] q) => (a2, row, copy) {
                scaled = Mul(a, p)
                a2 = Add(scaled, q)
                row = Neg(a2)
                copy = Identity(p)
            }>(s, x, z)
        }""",
        [{"s": normal(b), "x": normal(b, t), "z": normal(t, b)} for b, t in ((1, 1), (3, 5))],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_control_flow_matches_onnxruntime(name):
    text, feeds = CASES[name]
    assert_matches_onnxruntime(parse(text, **NUMBERS), *feeds)


@pytest.mark.parametrize("name", CASES)
def test_control_flow_survives_graph_text(name, tmp_path):
    text, feeds = CASES[name]
    model, feed = parse(text, **NUMBERS), feeds[-1]
    write_graph(graph_of(model), tmp_path / "model.zir")
    graph = read_graph(tmp_path / "model.zir", Constraints()).build()
    results = interpret(graph, [feed[x.name] for x in graph.inputs])
    assert_close(dict(zip(graph.output_names, results, strict=True)), onnxruntime_of(model)(feed))


def test_a_loop_that_never_runs_stacks_no_rows():
    run = load(parse(CASES["as many rows as the data asks for"][0], **NUMBERS))
    for trips, go in (0, YES), (-3, YES), (5, NO):
        results = run({"trips": count(trips), "go": go, "x": normal(2), "bound": np.float32(9)})
        assert_close(results, {"y": normal(2), "rows": np.zeros((0, 2), np.float32), "numbers": np.zeros(0, np.int64)})


def test_a_sum_may_start_as_a_scalar():
    text = """(float[n] x) => (y) {
        y = Loop(three, "", half) <body = b (int64 i, bool c, float s) => (c, s2) { s2 = Add(s, x) }>
    }"""
    assert_close(load(parse(text, three=3, **NUMBERS))({"x": normal(4)}), {"y": 3 * normal(4) + np.float32(0.5)})


def test_rows_whose_size_comes_from_data_must_agree():
    text = """(int64 trips, float[n] x) => (rows) {
        rows = Loop(trips, "") <body = b (int64 i, bool c) => (c, row) {
            start = Unsqueeze(i, first)
            stop = Add(start, two)
            row = Slice(x, start, stop)
        }>
    }"""
    run, x = load(parse(text, two=2, **NUMBERS)), normal(4)
    assert_close(run({"trips": count(3), "x": x}), {"rows": np.stack([x[:2], x[1:3], x[2:]])})
    with pytest.raises(InputError, match="the rows that a loop stacks differ in shape"):
        run({"trips": count(4), "x": x})


def test_the_scan_of_opset_8_has_a_batch_and_lengths():
    text = """(int64[b] lengths, float[b, 2] s, float[b, t, 2] x) => (y, rows) {
        y, rows = Scan<num_scan_inputs=1, directions=[1], body = step (float[2] a, float[2] p) => (a2, row) {
            a2 = Add(a, p)
            row = Neg(a2)
        }>(lengths, s, x)
    }"""
    model, feed = parse(text, 8), {"lengths": count([4, 1, 3]), "s": normal(3, 2), "x": normal(3, 4, 2)}
    run = load(model)
    assert_close(run(feed), onnxruntime_of(model)(feed))
    with pytest.raises(InputError, match="sequence_lens"):
        run(feed | {"lengths": count([4, 5, 3])})


def test_branches_of_different_ranks_get_a_variant_for_each_size():
    """This is how torch exports `squeeze` on an axis that varies."""
    text = """(float[n, 3] x) => (y) {
        rows = Shape<end=1>(x)
        single = Equal(rows, second)
        y = If(single) <then_branch = t () => (p) { p = Squeeze(x, first) }, else_branch = e () => (q) { q = Neg(x) }>
    }"""
    assert_matches_onnxruntime(parse(text, **NUMBERS), {"x": normal(1, 3)}, {"x": normal(2, 3)})


@pytest.mark.parametrize("seed", ["", ", seed=1.0"])
def test_each_turn_draws_other_numbers(seed):
    text = f"""(int64 k) => (rows) {{
        rows = Loop(k, "") <body = b (int64 i, bool c) => (c, row) {{ row = RandomUniform<shape=[4]{seed}>() }}>
    }}"""
    assert len(np.unique(load(parse(text))({"k": count(5)})["rows"])) >= 19


def test_a_branch_checks_its_own_needs():
    text = """(bool c, float[n, 3] x, float[m, 2] z) => (y) {
        y = If(c) <then_branch = t () => (p) { p = Concat<axis=1>(x, z) }, else_branch = e () => (q) { q = Neg(x) }>
    }"""
    model = zimt.compile(parse(text))
    assert model(NO, normal(2, 3), normal(4, 2)).shape == (2, 3)
    with pytest.raises(InputError, match="If at node 'y'"):
        model(YES, normal(2, 3), normal(4, 2))


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        ('y = Loop("", "", x) <body = b (i, c, s) => (c, s) {}>', ProgramError, "never ends"),
        ('y = Loop(k, "", x) <body = b (i, s) => (s, s) {}>', ShapeError, "inputs of a subgraph is 2, but must be 3"),
        ('y = Loop(k, "", x) <body = b (i, c, s) => (c) {}>', ShapeError, "has 1 results, but needs 2"),
        ('y = Loop(k, "", x) <body = b (i, c, s) => (i, s) {}>', ShapeError, "condition, but is i64"),
        ('y = Loop(k, "", x) <body = b (i, c, s) => (c, i) {}>', ShapeError, "dtypes differ"),
        ('y = Loop(k, "", x) <body = b (i, c, s) => (c, t) { t = Unsqueeze(s, first) }>', ShapeError, "its rank"),
        ('y = Loop(k, "", x) <body = b (i, c, s) => (c, t) { t = Add(s, i) }>', ShapeError, "Add.* at node 't'"),
        ("y = Scan<num_scan_inputs=2, body = b (p) => (p) {}>(x)", ProgramError, "num_scan_inputs is 2"),
        ("y = Scan<num_scan_inputs=1, body = b (p) => (p) {}>(k)", ShapeError, "axis 0 is out of range"),
        (
            'y = Loop(k, "") <body = b (i, c) => (c, t) { a = Unsqueeze(i, first) t = ReduceSum(x, a) }>',
            UnsupportedError,
            "axes must be constant",
        ),
    ],
)
def test_bad_control_flow(node, error, message):
    with pytest.raises(error, match=message):
        graph_of(parse(f"(float[n] x, int64 k) => (y) {{ {node} }}", **NUMBERS))
