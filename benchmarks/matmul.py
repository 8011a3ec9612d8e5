"""float32 matrix products, against NumPy's BLAS and the measured peak."""

from functools import partial

import numpy as np

import zimt
from benchmarks.arrays import make_arrays, normal
from benchmarks.functions import function_calls
from benchmarks.programs.products import left_transposed, plain, right_transposed
from benchmarks.suite import Suite, percent, shown
from zimt.cli.racing import Call
from zimt_runtime.signature import Array

ENGINES = ("numpy", "zimt")
_CONSTANT = "a @ constant"
_PRODUCTS = {"a @ b": plain, "a @ b.T": right_transposed, "a.T @ b": left_transposed, _CONSTANT: plain}

# A form, and its sizes: any batch, then rows, depth and columns.
_CASES = [
    *((form, sizes) for sizes in ((2048, 2048, 2048), (1531, 1237, 1789)) for form in _PRODUCTS),
    *((form, (rows, 2048, 2048)) for rows in (1, 4) for form in ("a @ b", "a @ b.T", _CONSTANT)),
    ("a @ b", (96, 128, 64, 128)),
    ("a @ b", (8, 515, 257, 389)),
]


def run(suite: Suite) -> None:
    table = []
    for form, sizes in _CASES:
        *batch, rows, depth, columns = sizes
        if not suite.wants(case := f"{form} {'x'.join(map(str, sizes))}{' batched' * len(batch)}"):
            continue
        left = normal(depth, rows) if form == "a.T @ b" else normal(*batch, rows, depth)
        right = normal(columns, depth) if form == "a @ b.T" else normal(*batch, depth, columns)
        a, b = make_arrays(left, right)
        product = _PRODUCTS[form](a, b)
        row = suite.race(case, partial(_calls, form, a, b, suite.threads), [product])
        suite.figures[case]["flops"] = flops = 2 * depth * product.size
        rates = {f"{e} GFLOP/s": shown(flops / row.seconds(e) / 1e9, "{:.0f}".format) for e in suite.workers}
        row.columns = rates | {"of peak": percent(flops / row.seconds("zimt") / suite.limits.flops)}
        table.append(row)
    suite.show("Matrix products (rows x depth x columns)", table)


def _calls(form: str, a: Array, b: Array, threads: int, engine: str) -> list[Call]:
    if engine != "zimt" or form != _CONSTANT:
        return function_calls(_PRODUCTS[form], [a, b], threads, engine)
    import onnx.parser

    graph = f"product (float[rows, {b.shape[0]}] a) => (float[rows, {b.shape[1]}] c) {{ c = MatMul(a, b) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(b, "b"))
    return [partial(zimt.compile(model, threads=threads), np.copy(a))]
