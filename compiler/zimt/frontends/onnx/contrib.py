"""Schemas for ONNX Runtime's own ops, which the onnx package lacks. Each is read from its converter's signature."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, get_args

from onnx.defs import OpSchema

from zimt.frontends.onnx.model import TYPE_STRINGS
from zimt.frontends.onnx.registry import C, Converter, op
from zimt.graph import Value
from zimt.shapes import dtypes

Floats: TypeAlias = Annotated[Value, "T"]  # the inputs of this kind have one dtype
Ints: TypeAlias = Annotated[Value, "I"]
Numbers: TypeAlias = Annotated[Value, "N"]

_KINDS = {"T": dtypes.FLOATS, "I": dtypes.INTEGERS, "N": dtypes.NUMBERS}
_ATTRIBUTE_TYPES: dict[Any, str] = {int: "INT", float: "FLOAT", str: "STRING", Sequence[int]: "INTS"}
_OPTION = OpSchema.FormalParameterOption

CONTRIB_OPS: dict[str, Converter] = {}


def contrib_op(name: str, domain: str = "com.microsoft") -> Callable[[C], C]:
    """Inputs are annotated with their kind. Attributes are keyword-only, and required unless they have a default."""
    op_type = f"{domain}.{name}" if domain else name

    def register(converter: C) -> C:
        CONTRIB_OPS[op_type] = converter
        return op(op_type)(converter)

    return register


def contrib_schema(op_type: str) -> OpSchema:
    inputs, variables, attributes = [], {}, []
    for name, parameter in inspect.signature(CONTRIB_OPS[op_type]).parameters.items():
        is_required, annotation = parameter.default is parameter.empty, parameter.annotation
        if parameter.kind is parameter.KEYWORD_ONLY:
            kind = getattr(OpSchema.AttrType, _ATTRIBUTE_TYPES[annotation])
            attributes.append(OpSchema.Attribute(name, kind, required=is_required))
            continue
        is_optional = type(None) in get_args(annotation)
        _, kind = get_args(get_args(annotation)[0] if is_optional else annotation)
        variable = kind if kind == "T" else name
        variables[variable] = [TYPE_STRINGS[dtype] for dtype in _KINDS[kind]]
        option = _OPTION.Optional if is_optional else _OPTION.Single
        inputs.append(OpSchema.FormalParameter(name, variable, param_option=option))
    return OpSchema(
        op_type,
        "",
        1,
        inputs=inputs,
        outputs=[OpSchema.FormalParameter("results", "T", param_option=_OPTION.Variadic)],
        type_constraints=[(variable, allowed, "") for variable, allowed in variables.items()],
        attributes=attributes,
    )
