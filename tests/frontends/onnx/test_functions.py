import numpy as np
import onnx.parser
import pytest

from onnx_helpers import assert_close, assert_matches_onnxruntime, graph_of, load, normal, parse
from zimt.errors import ModelFileError, ProgramError, ShapeError, UnsupportedError
from zimt.frontends.onnx.registry import converter_for


def with_functions(nodes, *functions):
    model = parse(f"(float[n, 3] x) => (y) {{ {nodes} }}")
    model.opset_import.add(domain="own", version=1)
    head = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    model.functions.extend(onnx.parser.parse_function(head + text) for text in functions)
    return model


def test_attributes_pass_through_nested_calls():
    model = with_functions(
        "a = own.Outer<slope=0.5>(x) b = own.Outer(a) c = own.Leaky(b) y = own.Bare(c)",
        "Leaky <rate: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @rate>(a) }",
        "Outer <slope: float = 0.75> (a) => (b) { b = own.Leaky<rate: float = @slope>(a) }",
        "Bare <rate> (a) => (b) { b = LeakyRelu<alpha: float = @rate>(a) }",
    )
    x = normal(4, 3)
    assert_close(load(model)({"x": x}), {"y": np.where(x < 0, x * np.float32(0.5 * 0.75 * 0.25 * 0.01), x)})


def test_inputs_may_be_left_out_and_bodies_may_branch():
    model = with_functions(
        'top = Constant<value_float=0.5>() y, z = own.Bounded<k=0>(x, "", top)',
        """Bounded <k> (a, low, high) => (b, unused) {
            clipped = Clip(a, low, high)
            total = ReduceSum<keepdims=0>(a)
            small = Less(total, high)
            b = If(small) <then_branch = t () => (p) { p = Softmax<axis: int = @k>(clipped) },
                           else_branch = e () => (q) { q = Neg(clipped) }>
            unused = Abs(a)
        }""",
    )
    assert_matches_onnxruntime(model, {"x": abs(normal(2, 3))}, {"x": -abs(normal(4, 3))})


def test_overloads_are_told_apart():
    model = with_functions("a = own.F(x) y = own.F(a)", "F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Exp(a) }")
    model.graph.node[1].overload = model.functions[1].overload = "second"
    assert_close(load(model)({"x": normal(2, 3)}), {"y": np.exp(-normal(2, 3))})


DOUBLING = [f"F{n} (a) => (b) {{ t = own.F{n + 1}(a) b = own.F{n + 1}(t) }}" for n in range(40)]


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        (["F0 (a) => (b) { b = own.G(a) }", "G (a) => (b) { b = own.F0(a) }"], ModelFileError, "own.F0 calls itself"),
        (["F0 (a) => (b) { b = StringSplit(a) }"], UnsupportedError, "does not support: StringSplit"),
        (["F0 (a) => (b) { b = Add(a, x) }"], ModelFileError, "reads 'x', which no input"),
        (["F0 () => (b) { b = Constant<value_int=1>() }"], ProgramError, "inputs is 1, but must be at most 0"),
        (["F0 (a) => (b) { b = MatMul(a, a, a) }"], ProgramError, "(?s)own.F0.*MatMul.* at node 'b' of node 'y'"),
        (["F0 (a) => (b) { b = Softmax<axis=2>(a) }"], ShapeError, "axis 2 is out of range"),
        ([*DOUBLING, "F40 (a) => (b) { b = Neg(a) }"], UnsupportedError, "more than 2,000,000 nodes"),
    ],
)
def test_bad_function(functions, error, message):
    with pytest.raises(error, match=message):
        graph_of(with_functions("y = own.F0(x)", *functions))


@pytest.mark.parametrize(
    ("op_type", "node"), [("Selu", "y = Selu<gamma=2.0>(x)"), ("LayerNormalization", "y = LayerNormalization(x, w)")]
)
def test_an_op_without_a_rule_runs_the_body_that_onnx_gives_it(op_type, node, monkeypatch):
    def all_but_this(name, opset):
        return None if name == op_type else converter_for(name, opset)

    monkeypatch.setattr("zimt.frontends.onnx.scope.converter_for", all_but_this)
    assert_matches_onnxruntime(parse(f"(float[n, 3] x) => (y) {{ {node} }}", w=normal(3)), {"x": normal(2, 3)})


def test_an_old_opset_is_read_while_its_ops_have_not_changed():
    assert graph_of(parse("(float[n] x) => (y) { y = Relu(x) }", 6)).nodes
    with pytest.raises(UnsupportedError, match="changed between opset 6 and 7"):
        graph_of(parse("(float[n] x) => (y) { y = Add(x, x) }", 6))
