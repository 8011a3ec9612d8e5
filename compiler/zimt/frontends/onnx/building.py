"""Turns a model into a graph of primitives."""

from collections.abc import Mapping

import zimt.frontends.onnx.ops  # noqa: F401  (fills the table)
from zimt.errors import Decider, InputError
from zimt.frontends.onnx.functions import require_convertible
from zimt.frontends.onnx.model import OnnxModel
from zimt.frontends.onnx.scope import Scope
from zimt.graph import Builder, Graph, Value
from zimt.ops.folding import fold
from zimt.ops.sources import MAX_CONTENTS, constant
from zimt.shapes import Constraints, TensorType
from zimt.shapes.dtypes import Array


def build_graph(
    model: OnnxModel, constraints: Constraints, values: Mapping[Decider, Array] | None = None, every_value: bool = False
) -> Graph:
    """The graph shares the model's weights. Input sizes are whatever `constraints` declares for their names.

    `values` fixes inputs and their sizes. Such an input is still one, but the nodes read a constant in its place.
    With `every_value`, the outputs are all the tensors that the model's main graph names.
    """
    require_convertible(model)
    with Builder(constraints, rewriter=fold) as builder:
        scope = Scope(model.opset, model.functions)
        for name, dtype, sizes in model.inputs:
            shape = tuple(constraints.declare(size) if isinstance(size, str) else size for size in sizes)
            scope.define(name, _as_given(builder.input(TensorType(dtype, shape), name), name, values or {}))
        outputs = scope.build(model.graph)
        if every_value:
            named = {name: value for name, value in scope.values.items() if isinstance(value, Value)}
            return builder.finish(list(named.values()), list(named))
        return builder.finish(outputs, model.graph.outputs)


def _as_given(value: Value, name: str, values: Mapping[Decider, Array]) -> Value:
    array, known = values.get(name), value.graph.constraints
    if array is not None and array.size > MAX_CONTENTS:
        raise InputError(f"{name} decides the model's structure, so it may have at most {MAX_CONTENTS} elements")
    for axis, size in enumerate(value.shape):
        actual = values.get((name, axis)) if array is None else array.shape[axis]
        if actual is not None:
            if not known.may_hold(size, "==", int(actual)):
                raise InputError(f"{name}: axis {axis} has size {actual}, which does not fit {value.type}")
            known.require(size, "==", int(actual), "the model was compiled for another size")
    return value if array is None else constant(array)
