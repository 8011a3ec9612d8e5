"""Walks a graph's nodes in order, and has each op's converter build its primitives. Functions are inlined."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from zimt.errors import ModelFileError, ProgramError, UnsupportedError
from zimt.frontends.onnx.arguments import Subgraph, require_count
from zimt.frontends.onnx.functions import MAX_DEPTH, standard_body
from zimt.frontends.onnx.model import Attribute, Callee, OnnxFunction, OnnxGraph, OnnxNode, Reference, Unreadable
from zimt.frontends.onnx.ops.dequantized import ON_BYTES, Dequantized
from zimt.frontends.onnx.registry import Converter, converter_for, parameters_of
from zimt.frontends.onnx.schemas import schema_for
from zimt.graph import Origin, Value, user_op
from zimt.ops.random import Stream
from zimt.ops.sources import constant

_MAX_LOOP_DEPTH = 6  # a loop builds its body several times, so the time grows as a power of this


@dataclass
class Scope:
    """The values of one graph by name, in front of those that it reads from the graphs around it."""

    opset: int
    functions: Mapping[Callee, OnnxFunction]
    stream_numbers: Iterator[int] = field(default_factory=itertools.count)
    dequantized: dict[Value | None, Dequantized] = field(default_factory=dict)
    attributes: Mapping[str, Attribute] = field(default_factory=dict)  # of the call that this is the body of
    depth: int = 0
    caller: str = ""  # where that call stands, for messages
    iterations: tuple[Value, ...] = ()  # the counters of the loops around it
    outer: Mapping[str, Value | Unreadable | None] = field(default_factory=dict)
    values: dict[str, Value | Unreadable | None] = field(default_factory=dict)  # None for an input that is left out

    def define(self, name: str, value: Value | Unreadable | None) -> None:
        if name in self.values:
            raise ModelFileError(f"the value {name!r} is defined twice")
        self.values[name] = value

    def build(self, graph: OnnxGraph) -> list[Value]:
        self._run(graph)
        return list(map(self._output, graph.outputs))

    def _run(self, graph: OnnxGraph) -> None:
        for name, weight in graph.weights.items():
            value = weight if isinstance(weight, Unreadable) else constant(weight)
            if isinstance(value, Value):
                value.name = value.name or name
            self.define(name, value)
        for node in graph.nodes:
            self._convert(node)

    def _find(self, name: str, reader: str) -> Value | None:
        table = self.values if name in self.values else self.outer
        if name not in table:
            raise ModelFileError(f"{reader} reads {name!r}, which no input, initializer or earlier node defines")
        value = table[name]
        if isinstance(value, Unreadable):
            raise UnsupportedError(f"{reader} reads {name!r}, {value.kind}, which is not supported")
        return value

    def _output(self, name: str) -> Value:
        value = self._find(name, "an output")
        if value is None:
            raise ModelFileError(f"an output reads {name!r}, an input that is left out")
        return value

    def _convert(self, node: OnnxNode) -> None:
        origin = Origin(node.op_type, f"node {node.name!r}{self.caller}")
        operands = [self._find(name, str(origin)) if name else None for name in node.inputs]
        if node.attributes:
            node = replace(node, attributes=dict(self._bound_attributes(node)))
        with user_op(origin, lambda: ", ".join(str(operand.type) for operand in operands if operand)):
            results: Sequence[Value | None]
            if function := self.functions.get(node.callee):
                results = self._call(function, node, operands, origin)
            else:
                schema_for(node.op_type, self.opset).check(node, operands)
                if converter := converter_for(node.op_type, self.opset):
                    results = self._apply(converter, node, operands)
                else:
                    _require_readable(node)
                    body = standard_body(node, operands, self.opset)  # which never means a function of the model
                    results = replace(self, functions={})._call(body, node, operands, origin)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"the node has {len(node.outputs)} outputs, but zimt computes {len(results)}")
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self.define(name, result)

    def _bound_attributes(self, node: OnnxNode) -> Iterator[tuple[str, Attribute]]:
        """One that refers to an attribute which the call lacks is left out."""
        for name, attribute in node.attributes.items():
            if not isinstance(attribute.value, Reference):
                yield name, self._closed(attribute)
            elif attribute.value.name in self.attributes:
                yield name, self._closed(self.attributes[attribute.value.name])

    def _closed(self, attribute: Attribute) -> Attribute:
        graph = attribute.value
        if not isinstance(graph, OnnxGraph):
            return attribute
        visible = {**self.outer, **self.values}
        captured = {name: visible[name] for name in graph.names_read() if name in visible}
        return attribute._replace(value=Subgraph(graph, captured, partial(self._nest, graph)))

    def _nest(
        self, graph: OnnxGraph, outer: Mapping[str, Any], inputs: Sequence[Value], iteration: Value | None
    ) -> list[Value]:
        require_count("the inputs of a subgraph", graph.inputs, len(inputs))
        iterations = (*self.iterations, iteration) if iteration else self.iterations
        if len(iterations) > _MAX_LOOP_DEPTH:
            raise UnsupportedError(f"loops are nested more than {_MAX_LOOP_DEPTH} deep")
        inner = self._inner(outer=outer, values={}, iterations=iterations)
        for name, value in zip(graph.inputs, inputs, strict=True):
            inner.define(name, value)
        with _naming_the_inner_node():
            return inner.build(graph)

    def _inner(self, **changes: Any) -> Scope:
        if self.depth == MAX_DEPTH:
            raise UnsupportedError(f"functions and subgraphs are nested more than {MAX_DEPTH} deep")
        return replace(self, depth=self.depth + 1, **changes)

    def _apply(self, converter: Converter, node: OnnxNode, operands: Sequence[Value | None]) -> Sequence[Value]:
        _require_readable(node)
        keywords = {name: attribute.value for name, attribute in node.attributes.items()}
        if unknown := keywords.keys() - parameters_of(converter):
            raise UnsupportedError(f"the attribute {min(unknown)!r} is not supported")
        if "outputs" in parameters_of(converter):
            keywords["outputs"] = len(node.outputs)
        if "stream" in parameters_of(converter):
            keywords["stream"] = Stream(next(self.stream_numbers), self.iterations)
        converted = self._on_bytes(node.op_type, operands, keywords) or converter(*operands, **keywords)
        results = [converted] if isinstance(converted, Value) else converted
        if node.op_type == "DequantizeLinear":
            self.dequantized[results[0]] = Dequantized(*operands, **keywords)  # type: ignore[arg-type]
        return results

    def _on_bytes(self, op_type: str, operands: Sequence[Value | None], keywords: Mapping[str, Any]) -> Value | None:
        """Folding leaves no trace of a weight's bytes in the graph, so this cannot wait for a pass."""
        factors = [self.dequantized[operand] for operand in operands[:2] if operand in self.dequantized]
        if op_type not in ON_BYTES or len(factors) < 2:
            return None
        return ON_BYTES[op_type](*factors, *operands[2:], **keywords)

    def _call(
        self, function: OnnxFunction, node: OnnxNode, operands: Sequence[Value | None], origin: Origin
    ) -> list[Value | None]:
        body = function.body
        for what, given, taken in ("inputs", node.inputs, body.inputs), ("outputs", node.outputs, body.outputs):
            if len(given) > len(taken):
                raise ProgramError(f"the number of {what} is {len(given)}, but must be at most {len(taken)}")
        inner = self._inner(
            opset=function.opset or self.opset,
            attributes=function.defaults | node.attributes,
            caller=f" of {origin.place}",
            outer={},
            values=dict(itertools.zip_longest(body.inputs, operands)),
        )
        with _naming_the_inner_node():
            inner._run(body)
        return [inner._output(name) if used else None for name, used in zip(body.outputs, node.outputs, strict=False)]


def _require_readable(node: OnnxNode) -> None:
    for name, attribute in node.attributes.items():
        if isinstance(attribute.value, Unreadable):
            raise UnsupportedError(f"{name!r} is {attribute.value.kind}, which is not supported")


@contextmanager
def _naming_the_inner_node() -> Iterator[None]:
    """The node around it is about to sign the error."""
    try:
        yield
    except ProgramError as error:
        error.args, error.call = (str(error),), None
        raise
