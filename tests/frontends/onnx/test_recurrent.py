import numpy as np
import pytest

from onnx_helpers import assert_close, graph_of, load, normal, onnxruntime_of, parse
from zimt.errors import InputError, ProgramError
from zimt.ops.control import While
from zimt.ops.products import Matmul

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 5, 6


def layer(op, attributes="", directions=1, everything=True):
    """With `everything`, it has lengths, initial states and peepholes."""
    width = GATES[op] * HIDDEN
    weights = {"w": normal(directions, width, FEATURES) / 2, "r": normal(directions, width, HIDDEN) / 2}
    inputs, operands = f"float[t, b, {FEATURES}] x", "x, w, r"
    if everything:
        weights |= {"bias": normal(directions, 2 * width)} | (
            {"p": normal(directions, 3 * HIDDEN)} if op == "LSTM" else {}
        )
        inputs += f", int32[b] lengths, float[{directions}, b, {HIDDEN}] h"
        operands += ", bias, lengths, h" + ", h, p" * (op == "LSTM")
    outputs = "y, last" + ", cell" * (op == "LSTM")
    attributes = ", ".join(filter(None, [f"hidden_size={HIDDEN}", attributes]))
    return parse(f"({inputs}) => ({outputs}) {{ {outputs} = {op}<{attributes}>({operands}) }}", **weights)


def feed(steps, lengths, directions=1):
    batch = len(lengths)
    return {"x": normal(steps, batch, FEATURES), "lengths": np.int32(lengths), "h": normal(directions, batch, HIDDEN)}


@pytest.mark.parametrize(
    ("op", "attributes", "directions"),
    [
        ("RNN", 'direction="reverse", activations=["LeakyRelu"], activation_alpha=[0.3], clip=1.5', 1),
        ("GRU", 'direction="bidirectional", linear_before_reset=1', 2),
        (
            "GRU",
            'activations=["HardSigmoid", "ScaledTanh"], activation_alpha=[0.3, 0.9], activation_beta=[0.4, 2.0]',
            1,
        ),
        ("LSTM", 'direction="bidirectional"', 2),
        ("LSTM", 'input_forget=1, clip=0.7, activations=["Sigmoid", "Softsign", "Elu"], activation_alpha=[0.5]', 1),
    ],
)
def test_layer_matches_onnxruntime(op, attributes, directions):
    model = layer(op, attributes, directions)
    run, reference = load(model), onnxruntime_of(model)
    for inputs in feed(1, [1], directions), feed(7, [7, 2, 0, 5], directions):
        assert_close(run(inputs), reference(inputs), atol=1e-5)


def test_batch_first_layout_is_a_transposition():
    x = normal(4, 3, FEATURES)
    expected = onnxruntime_of(layer("LSTM", everything=False))({"x": x})
    expected = {name: np.moveaxis(array, -2, 0) for name, array in expected.items()}
    run = load(layer("LSTM", "layout=1", everything=False))
    assert_close(run({"x": x.swapaxes(0, 1)}), expected, atol=1e-5)
    assert [array.shape for array in run({"x": normal(3, 0, FEATURES)}).values()] == [(3, 0, 1, 6), *[(3, 1, 6)] * 2]


def test_only_the_state_is_multiplied_in_the_loop():
    (body,) = (node.op.body for node in graph_of(layer("LSTM")).nodes if isinstance(node.op, While))
    products = [node for node in body.nodes if isinstance(node.op, Matmul)]
    assert [node.inputs[1].shape for node in products] == [(HIDDEN, 4 * HIDDEN)]


def test_lengths_are_checked():
    run = load(layer("RNN"))
    for lengths in [2, 4], [-1, 2]:
        with pytest.raises(InputError, match="sequence_lens"):
            run(feed(3, lengths))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ('direction="bidirectional"', "axis 0 of W has the wrong size"),
        ('direction="up"', "direction='up'"),
        ('activations=["Tanh"]', "number of activations is 1, but must be 2"),
        ('activations=["Tanh", "Gelu"]', "activations='gelu'"),
        ("layout=2", "layout is 2"),
    ],
)
def test_bad_layer(attributes, message):
    with pytest.raises(ProgramError, match=message):
        graph_of(layer("GRU", attributes))
