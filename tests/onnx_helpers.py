"""Makes small ONNX models, runs them in zimt, and compares the results with ONNX Runtime's."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import zimt
from zimt.frontends.onnx import build_graph, read_model
from zimt.graph import verify
from zimt.shapes import Constraints


def parse(text, opset=21, **weights):
    """A model from a graph in ONNX's text syntax. A list of integers becomes an int64 weight."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> model {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def graph_of(source, constraints=None):
    graph = build_graph(read_model(source), constraints or Constraints())
    verify(graph)
    return graph


def load(source):
    """A function from {input name: array} to {output name: array}. Every test runs its models through this."""
    return zimt.compile(source).run


def assert_close(actual, expected, rtol=1e-5, atol=1e-6):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, rtol, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name, strict=True)


def onnxruntime_of(model):
    """As `load`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def assert_matches_onnxruntime(model, *input_sets):
    run, reference = load(model), onnxruntime_of(model)
    for inputs in input_sets:
        assert_close(run(inputs), reference(inputs))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
