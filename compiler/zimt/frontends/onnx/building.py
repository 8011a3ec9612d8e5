"""Walks a model's nodes in order, and has each op's converter build its primitives."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import zimt.frontends.onnx.ops  # noqa: F401  (fills the table)
from zimt.errors import InputError, ModelFileError, UnsupportedError
from zimt.frontends.onnx.model import OnnxGraph, OnnxModel, OnnxNode, Unreadable
from zimt.frontends.onnx.ops.dequantized import ON_BYTES, Dequantized
from zimt.frontends.onnx.registry import CONVERTERS, converter_for, parameters_of
from zimt.frontends.onnx.schemas import schema_for
from zimt.graph import Builder, Graph, Origin, Value, user_op
from zimt.ops.folding import fold
from zimt.ops.sources import MAX_CONTENTS, constant
from zimt.shapes import Constraints, TensorType
from zimt.shapes.dtypes import Array


def build_graph(
    model: OnnxModel, constraints: Constraints, values: Mapping[str, Array] | None = None, every_value: bool = False
) -> Graph:
    """The graph shares the model's weights. Input sizes are whatever `constraints` declares for their names.

    An input that `values` names is still an input, but the nodes read that constant in its place.
    With `every_value`, the outputs are all the tensors that the model's main graph names.
    """
    _refuse_unsupported(model.graph)
    with Builder(constraints, rewriter=fold) as builder:
        scope = _Scope(model.opset, {}, itertools.count())
        for name, dtype, sizes in model.inputs:
            shape = tuple(constraints.declare(size) if isinstance(size, str) else size for size in sizes)
            value = builder.input(TensorType(dtype, shape), name)
            scope.define(name, _in_place_of(value, values[name]) if values and name in values else value)
        outputs = scope.build(model.graph)
        if every_value:
            named = {name: value for name, value in scope.values.items() if isinstance(value, Value)}
            return builder.finish(list(named.values()), list(named))
        return builder.finish(outputs, model.graph.outputs)


def _in_place_of(value: Value, array: Array) -> Value:
    if array.size > MAX_CONTENTS:
        raise InputError(f"{value.name} decides the model's structure, so it may have at most {MAX_CONTENTS} elements")
    known = value.graph.constraints
    for size, actual in zip(value.shape, array.shape, strict=True):
        if not known.may_hold(size, "==", actual):
            raise InputError(f"{value.name}: the shape is {list(array.shape)}, but this model takes {value.type}")
        known.require(size, "==", actual, f"{value.name} has another length")
    return constant(array)


def _refuse_unsupported(graph: OnnxGraph) -> None:
    counts = Counter(node.op_type for node in graph.all_nodes() if node.op_type not in CONVERTERS)
    if counts:
        listed = ", ".join(f"{op_type} ({count} node{'s' * (count > 1)})" for op_type, count in sorted(counts.items()))
        raise UnsupportedError(f"the model uses ops that zimt does not support: {listed}")


class _Scope:
    """The values of one graph by name, in front of those of the graphs around it."""

    def __init__(self, opset: int, outer: Mapping[str, Value | Unreadable], node_numbers: Iterator[int]) -> None:
        self.opset, self.node_numbers = opset, node_numbers
        self.values: ChainMap[str, Value | Unreadable] = ChainMap({}, dict(outer))
        self.dequantized: dict[Value | None, Dequantized] = {}

    def define(self, name: str, value: Value | Unreadable) -> None:
        if name in self.values.maps[0]:
            raise ModelFileError(f"the value {name!r} is defined twice")
        self.values[name] = value

    def find(self, name: str, reader: str) -> Value:
        value = self.values.get(name)
        if value is None:
            raise ModelFileError(f"{reader} reads {name!r}, which no input, initializer or earlier node defines")
        if isinstance(value, Unreadable):
            raise UnsupportedError(f"{reader} reads {name!r}, {value.kind}, which is not supported")
        return value

    def build(self, graph: OnnxGraph) -> list[Value]:
        for name, weight in graph.weights.items():
            value = weight if isinstance(weight, Unreadable) else constant(weight)
            if isinstance(value, Value):
                value.name = value.name or name
            self.define(name, value)
        for node in graph.nodes:
            self._convert(node)
        return [self.find(name, "an output") for name in graph.outputs]

    def _convert(self, node: OnnxNode) -> None:
        origin = Origin(node.op_type, f"node {node.name!r}")
        operands = [self.find(name, str(origin)) if name else None for name in node.inputs]
        with user_op(origin, lambda: ", ".join(str(operand.type) for operand in operands if operand)):
            schema_for(node.op_type, self.opset).check(node, operands)
            converter = converter_for(node.op_type, self.opset)
            keywords = {name: self._argument(name, attribute.value) for name, attribute in node.attributes.items()}
            if unknown := keywords.keys() - parameters_of(converter):
                raise UnsupportedError(f"the attribute {min(unknown)!r} is not supported")
            if "outputs" in parameters_of(converter):
                keywords["outputs"] = len(node.outputs)
            if "node_number" in parameters_of(converter):
                keywords["node_number"] = next(self.node_numbers)
            converted = self._on_bytes(node.op_type, operands, keywords) or converter(*operands, **keywords)
            results = [converted] if isinstance(converted, Value) else converted
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"the node has {len(node.outputs)} outputs, but zimt computes {len(results)}")
        if node.op_type == "DequantizeLinear":
            self.dequantized[results[0]] = Dequantized(*operands, **keywords)  # type: ignore[arg-type]
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self.define(name, result)

    def _on_bytes(self, op_type: str, operands: list[Value | None], keywords: Mapping[str, Any]) -> Value | None:
        """Folding leaves no trace of a weight's bytes in the graph, so this cannot wait for a pass."""
        factors = [self.dequantized[operand] for operand in operands[:2] if operand in self.dequantized]
        if op_type not in ON_BYTES or len(factors) < 2:
            return None
        return ON_BYTES[op_type](*factors, *operands[2:], **keywords)

    def _argument(self, name: str, attribute: Any) -> Any:
        if isinstance(attribute, Unreadable):
            raise UnsupportedError(f"{name!r} is {attribute.kind}, which is not supported")
        if isinstance(attribute, OnnxGraph):
            return partial(_Scope(self.opset, self.values, self.node_numbers).build, attribute)
        return attribute
