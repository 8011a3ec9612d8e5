import random
import re
from textwrap import dedent

import numpy as np
import onnx
import pytest

from onnx_helpers import graph_of, normal, parse
from zimt.errors import ModelFileError, ProgramError, ShapeError, UnsupportedError, ZimtError
from zimt.frontends.onnx.registry import CONVERTERS
from zimt.graph import Origin
from zimt.shapes import Constraints


def test_shape_chain_vanishes():
    text = """(float[batch, seq, 12] x) => (y) {
        shape = Shape(x)
        b = Gather(shape, zero)
        s = Gather(shape, one)
        rows = Mul(b, s)
        front = Unsqueeze<axes=[0]>(rows)
        target = Concat<axis=0>(front, back)
        y = Reshape(x, target)
    }"""
    assert str(graph_of(parse(text, 11, zero=0, one=1, back=[-1, 4]))) == dedent("""\
        graph(%0: f32[batch, seq, 12]):
          %1: f32[batch*seq, 3, 4] = reshape(%0, shape=(batch*seq, 3, 4))
          return %1""")


def test_slice_to_the_end_keeps_the_symbol():
    model = parse("(float[n] x) => (y) { y = Slice(x, a, b, axes, step) }", a=[-1], b=[-(2**63)], axes=[0], step=[-1])
    assert str(graph_of(model).outputs[0].type) == "f32[n]"


def test_inputs_and_outputs():
    model = parse("(float[batch, ?, 4, 5, 6] x, float[6] w) => (float[9] y, x) { y = Add(x, w) }", w=normal(6))
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    sizes[2].dim_value, sizes[3].dim_param = -1, "?"
    graph = graph_of(model)
    assert [(x.name, str(x.type)) for x in graph.inputs] == [("x", "f32[batch, x.1, x.2, x.3, 6]")]
    assert graph.output_names == ["y", "x"]
    assert graph.outputs[0].type == graph.inputs[0].type
    assert graph.nodes[-1].origin == Origin("Add", "node 'y'")


def test_sizes_fixed_beforehand():
    known = Constraints()
    known.require(known.declare("n"), "==", 7, "")
    assert graph_of(parse("(float[n] x) => (y) { y = Relu(x) }"), known).outputs[0].shape == (7,)


def test_every_unsupported_op_is_reported_at_once():
    text = """(float[n] x, bool c) => (y) {
        a = StringConcat(x, x)
        b = com.example.Relu(a)
        y = If(c) <then_branch = t () => (p) { p = StringConcat(b, b) },
                   else_branch = e () => (q) { q = StringSplit(b) }>
    }"""
    with pytest.raises(
        UnsupportedError, match=re.escape("StringConcat (2 nodes), StringSplit (1 node), com.example.Relu (1 node)")
    ):
        graph_of(parse(text))


def test_error_names_the_node_and_its_operands():
    model = parse("(float[n, 3] x) => (y) { y = MatMul(x, w) }", w=normal(4, 2))
    model.graph.node[0].name = "encoder/dense"
    with pytest.raises(ShapeError) as caught:
        graph_of(model)
    assert str(caught.value) == dedent("""\
        MatMul(f32[n, 3], f32[4, 2]) at node 'encoder/dense'
          the contracted sizes differ: 3 and 4""")


@pytest.mark.parametrize(
    ("nodes", "error", "message"),
    [
        ("y = Relu(a) a = Relu(x)", ModelFileError, "Relu at node 'y' reads 'a', which no input"),
        ("a = Relu(x)", ModelFileError, "an output reads 'y'"),
        ("y = Relu(x) y = Neg(x)", ModelFileError, "'y' is defined twice"),
        ("y = Add(x)", ProgramError, "number of inputs is 1, but must be at least 2"),
        ("y, z = Relu(x)", ProgramError, "number of outputs is 2, but must be at most 1"),
        ('y = Add(x, "")', ProgramError, "input B is missing"),
        ("y = Concat(x, x)", ProgramError, "attribute 'axis' is missing"),
        ("y = Softmax<axis=1.5>(x)", ProgramError, "'axis' must be of type int"),
        ("y = Squeeze<axes=[0]>(x)", ProgramError, "no attribute 'axes' at this opset"),
        ("y = RMSNormalization(x, x)", ProgramError, "opset 21 does not have this op"),
        ("y = Softmax<axis=2>(x)", ShapeError, "axis 2 is out of range"),
        ("y = Add(x, i)", ShapeError, "dtypes differ: f32 and i64"),
        ("y = Reshape(x, x)", ShapeError, "input shape cannot be f32"),
        ("y = ReduceSum(x, i)", UnsupportedError, "axes must be constant"),
        ("y = Cast<to=8>(x)", UnsupportedError, "string is not supported"),
        ('y = Constant<value_string="a">()', UnsupportedError, "'value_string' is not supported"),
        ('y = Gelu<approximate="sigmoid">(x)', UnsupportedError, "choices are none, tanh"),
        ("y = Identity(words)", UnsupportedError, "'words', a tensor of string"),
    ],
)
def test_bad_node(nodes, error, message):
    with pytest.raises(error, match=message):
        graph_of(parse(f"(float[n, 3] x, int64[1] i) => (y) {{ {nodes} }}", words=np.array(["a"], object)))


def random_model(rng, op_type):
    """A node with plausible dtypes and attribute types, and arbitrary ranks and values."""
    opset = rng.choice([v for v in range(7, onnx.defs.onnx_opset_version() + 1) if onnx.defs.has(op_type, v)])
    schema = onnx.defs.get_schema(op_type, opset)
    inputs, weights, names, chosen = [], [], [], {}
    for position, formal in enumerate(schema.inputs[: rng.randint(schema.min_input, len(schema.inputs))]):
        usable = [t for t in ("float", "float16", "int64", "uint8", "bool") if f"tensor({t})" in formal.types]
        code = getattr(onnx.TensorProto, chosen.setdefault(formal.type_str, rng.choice(usable or ["int32"])).upper())
        shape = [rng.choice([0, 1, 1, 2, 2, 3]) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
        names.append(f"x{position}")
        if rng.random() < 0.5:
            inputs.append(onnx.helper.make_tensor_value_info(names[-1], code, [rng.choice([n, "n"]) for n in shape]))
        else:
            array = np.random.default_rng(rng.randrange(99)).integers(-2, 3, shape)
            weights.append(
                onnx.numpy_helper.from_array(array.astype(onnx.helper.tensor_dtype_to_np_dtype(code)), names[-1])
            )
    samples = {"INT": rng.randint(-2, 3), "INTS": rng.choices(range(-2, 3), k=rng.randint(1, 4)), "FLOAT": 0.5}
    attributes = {
        name: samples[attribute.type.name]
        for name, attribute in sorted(schema.attributes.items())
        if attribute.type.name in samples and (attribute.required or rng.random() < 0.5)
    }
    outputs = ["y", "z", "w"][: rng.randint(schema.min_output, min(schema.max_output, 3))]
    node = onnx.helper.make_node(op_type, names, outputs, **attributes)
    graph = onnx.helper.make_graph([node], "random", inputs, [onnx.ValueInfoProto(name="y")], weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])


def test_random_nodes_give_a_valid_graph_or_a_zimt_error():
    rng = random.Random(0)
    outcomes = []
    for op_type in sorted(filter(onnx.defs.has, CONVERTERS)) * 15:
        try:
            outcomes.append(graph_of(random_model(rng, op_type)).output_names)
        except ZimtError:
            outcomes.append(None)
    assert 0.3 < outcomes.count(["y"]) / len(outcomes) < 0.9
