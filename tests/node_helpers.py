"""Models of one node, whose sizes are symbolic."""

import re

import numpy as np
import onnx

from onnx_helpers import assert_close, load, onnxruntime_of, parse


def node_model(inputs, node, opset=22, **weights):
    """From inputs and a node in ONNX's text syntax. A list of floats becomes a float32 weight."""
    outputs = ", ".join(re.findall(r"\w+", node.partition("=")[0]))
    arrays = {name: np.asarray(x) for name, x in weights.items()}
    arrays = {name: x.astype(np.float32) if x.dtype == np.float64 else x for name, x in arrays.items()}
    model = parse(f"({inputs}) => ({outputs}) {{ {node} }}", opset, **arrays)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def feed_of(model, **given):
    """Random inputs. A keyword is an input's array, or the value of a size."""
    rng, feed = np.random.default_rng(0), {}
    for port in model.graph.input:
        tensor = port.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if port.name in given:
            feed[port.name] = np.asarray(given[port.name], dtype)
            continue
        shape = [given[size.dim_param] if size.dim_param else size.dim_value for size in tensor.shape.dim]
        numbers = (
            rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2 if dtype.kind == "b" else 4, shape)
        )
        feed[port.name] = np.asarray(numbers, dtype)
    return feed


def check_node(model, *cases, reference=None, atol=1e-5):
    """Each case is keywords for `feed_of`. The reference is ONNX Runtime unless another is given."""
    run, reference = load(model), reference or onnxruntime_of(model)
    for case in cases:
        feed = feed_of(model, **case)
        assert_close(run(feed), reference(feed), atol=atol)


def result_shapes(model, **given):
    """For sizes at which ONNX Runtime fails or crashes."""
    return [result.shape for result in load(model)(feed_of(model, **given)).values()]
