"""Checks a node against the schema of its op, so that converters can trust their arguments."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from zimt.errors import ProgramError, ShapeError, UnsupportedError
from zimt.frontends.onnx.contrib import CONTRIB_OPS, contrib_schema
from zimt.frontends.onnx.model import OLDEST_OPSET, TYPE_STRINGS, OnnxNode
from zimt.graph import Value
from zimt.shapes.dtypes import NAMES, DType


class _Parameter(NamedTuple):
    name: str
    optional: bool
    type_variable: str | None  # parameters that share one have the same dtype
    dtypes: frozenset[DType]


class Schema:
    def __init__(self, schema: OpSchema) -> None:
        self.inputs = [
            _Parameter(
                formal.name,
                formal.option == OpSchema.FormalParameterOption.Optional,
                formal.type_str if formal.is_homogeneous else None,
                frozenset(dtype for dtype, text in TYPE_STRINGS.items() if text in formal.types),
            )
            for formal in schema.inputs
        ]
        self.counts = {
            "inputs": (schema.min_input, schema.max_input),
            "outputs": (schema.min_output, schema.max_output),
        }
        self.attributes: dict[str, Any] = {name: attribute.type for name, attribute in schema.attributes.items()}
        self.required = [name for name, attribute in schema.attributes.items() if attribute.required]

    def check(self, node: OnnxNode, operands: Sequence[Value | None]) -> None:
        for what, count in ("inputs", len(node.inputs)), ("outputs", len(node.outputs)):
            fewest, most = self.counts[what]
            if not fewest <= count <= most:
                limit = f"at least {fewest}" if count < fewest else f"at most {most}"
                raise ProgramError(f"the number of {what} is {count}, but must be {limit}")
        self._check_attributes(node)
        self._check_operands(operands)

    def _check_attributes(self, node: OnnxNode) -> None:
        for name in self.required:
            if name not in node.attributes:
                raise ProgramError(f"the attribute {name!r} is missing")
        for name, attribute in node.attributes.items():
            if name not in self.attributes:
                raise ProgramError(f"the op has no attribute {name!r} at this opset")
            if attribute.type != int(self.attributes[name]):
                raise ProgramError(f"the attribute {name!r} must be of type {self.attributes[name].name.lower()}")

    def _check_operands(self, operands: Sequence[Value | None]) -> None:
        bound: dict[str, DType] = {}
        for position, operand in enumerate(operands):
            parameter = self.inputs[min(position, len(self.inputs) - 1)]  # the last one may be variadic
            if operand is None:
                if not parameter.optional:
                    raise ProgramError(f"the input {parameter.name} is missing")
            elif operand.dtype not in parameter.dtypes:
                raise ShapeError(f"the input {parameter.name} cannot be {NAMES[operand.dtype]} at this opset")
            elif (
                parameter.type_variable
                and (first := bound.setdefault(parameter.type_variable, operand.dtype)) != operand.dtype
            ):
                raise ShapeError(f"the dtypes differ: {NAMES[first]} and {NAMES[operand.dtype]}")


def onnx_schema(op_type: str, opset: int) -> OpSchema | None:
    """The opset is that of the default domain. Each of the others has one version of an op that zimt reads."""
    domain, _, name = op_type.rpartition(".")
    version = onnx.defs.onnx_opset_version() if domain else opset
    return onnx.defs.get_schema(name, version, domain) if onnx.defs.has(name, version, domain) else None


@cache
def schema_for(op_type: str, opset: int) -> Schema:
    if op_type in CONTRIB_OPS:
        return Schema(contrib_schema(op_type))
    schema, oldest = onnx_schema(op_type, opset), onnx_schema(op_type, max(opset, OLDEST_OPSET))
    if schema is None or oldest is None:
        raise ProgramError(f"opset {opset} does not have this op")
    if schema.since_version != oldest.since_version:
        raise UnsupportedError(
            f"the op has changed between opset {opset} and {OLDEST_OPSET}, the oldest that zimt reads"
        )
    return Schema(schema)
