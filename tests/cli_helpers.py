"""Models and engines for the tests of the command line. Engine processes import this by name."""

import os
import time
from functools import partial

import numpy as np
import onnx
import onnx.parser

from zimt.errors import InputError

LOOKUP = """
    (int64[batch_size, sequence_length] ids, int64[batch_size, sequence_length] mask, float[4] scale)
    => (float[batch_size, sequence_length, 4] hidden, int64[batch_size] lengths) {
        rows = Gather(table, ids)
        hidden = Mul(rows, scale)
        last = Constant<value_ints = [1]>()
        lengths = ReduceSum<keepdims = 0>(mask, last)
    }"""
TABLE = np.arange(20, dtype=np.float32).reshape(5, 4)


def save_model(path, graph=LOOKUP):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, path)
    return str(path)


def mock_calls(log, engine):
    """Each engine behaves as its name says, and notes its calls in the log."""

    def call(setting="only"):
        with open(log, "a") as file:
            print(engine, setting, file=file)
        if engine == "raises":
            raise InputError("no such input")
        if engine == "dies":
            os._exit(3)
        time.sleep(0.05 if setting == "slow" else 0.001)
        return np.full(3, 2.0 if engine == "wrong" else 1.0)

    return [partial(call, "slow"), partial(call, "fast")] if engine == "tunable" else [call]
