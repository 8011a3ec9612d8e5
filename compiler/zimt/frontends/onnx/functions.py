"""Decides what carries out a node: a function of the model, a converter, or the body that ONNX gives the op."""

from collections import Counter
from collections.abc import Mapping, Sequence

import onnx

from zimt.errors import ModelFileError, UnsupportedError
from zimt.frontends.onnx.model import Attribute, OnnxFunction, OnnxGraph, OnnxModel, OnnxNode
from zimt.frontends.onnx.reading import read_function
from zimt.frontends.onnx.registry import CONVERTERS
from zimt.frontends.onnx.schemas import onnx_schema
from zimt.graph import Value

MAX_DEPTH = 48  # of calls and subgraphs within each other, which Python's stack must hold
_MAX_NODES = 2_000_000  # with every call inlined


def require_convertible(model: OnnxModel) -> None:
    """One error lists all the ops that are lacking. A function that is never called may hold anything."""
    lacking: Counter[str] = Counter()
    sizes: dict[OnnxFunction, int] = {}

    def size_of(graph: OnnxGraph, opset: int, callers: tuple[OnnxFunction, ...]) -> int:
        total = 0
        for node in graph.all_nodes():
            function = model.functions.get(node.callee)
            if function is None:
                if node.op_type not in CONVERTERS and not has_body(node.op_type, opset):
                    lacking[node.op_type] += 1
            elif function in callers:
                raise ModelFileError(f"the function {node.op_type} calls itself, which ONNX forbids")
            elif len(callers) == MAX_DEPTH:
                raise UnsupportedError(f"the model's functions call each other more than {MAX_DEPTH} deep")
            elif function not in sizes:
                sizes[function] = size_of(function.body, function.opset or opset, (*callers, function))
            total += sizes[function] if function else 1
        return total

    if size_of(model.graph, model.opset, ()) > _MAX_NODES:
        raise UnsupportedError(f"with its functions inlined, the model has more than {_MAX_NODES:,} nodes")
    if lacking:
        listed = ", ".join(f"{op_type} ({count} node{'s' * (count > 1)})" for op_type, count in sorted(lacking.items()))
        raise UnsupportedError(f"the model uses ops that zimt does not support: {listed}")


def has_body(op_type: str, opset: int) -> bool:
    schema = onnx_schema(op_type, opset)
    return schema is not None and bool(schema.all_function_opset_versions)  # type: ignore[attr-defined]


def standard_body(node: OnnxNode, operands: Sequence[Value | None], opset: int) -> OnnxFunction:
    """The op in terms of others. Some bodies are made to fit the node's attributes and the operands' types."""
    schema = onnx_schema(node.op_type, opset)
    if schema is None or not has_body(node.op_type, opset):
        raise UnsupportedError(f"zimt does not support this op at opset {opset}")
    versions = schema.all_function_opset_versions  # type: ignore[attr-defined]
    version = max((version for version in versions if version <= opset), default=min(versions))
    if version in schema.function_opset_versions:  # type: ignore[attr-defined]
        encoded = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [_type_proto(x).SerializeToString() for x in operands]
        try:
            encoded = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, _node_proto(node, operands).SerializeToString(), types
            )
        except (ValueError, RuntimeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise UnsupportedError(f"ONNX cannot make the op's body for this node: {error}") from None
    function = onnx.FunctionProto.FromString(encoded)
    if not function.node:
        raise UnsupportedError("ONNX defines no body of the op for these attributes and inputs")
    function.attribute_proto.extend(x.default_value for x in schema.attributes.values() if x.default_value.type)
    return read_function(function)


def _type_proto(x: Value | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    sizes = [size if isinstance(size, int) else str(size) for size in x.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), sizes)


def _node_proto(node: OnnxNode, operands: Sequence[Value | None]) -> onnx.NodeProto:
    inputs = [name if x else "" for name, x in zip(node.inputs, operands, strict=True)]
    proto = onnx.helper.make_node(node.op_type.rpartition(".")[2], inputs, node.outputs)
    proto.attribute.extend(_attribute_protos(node.attributes))
    return proto


def _attribute_protos(attributes: Mapping[str, Attribute]) -> list[onnx.AttributeProto]:
    def plain(attribute: Attribute) -> object:
        if attribute.type == onnx.AttributeProto.GRAPH:
            return onnx.GraphProto.FromString(attribute.encoded)
        is_tensor = attribute.type == onnx.AttributeProto.TENSOR
        return onnx.numpy_helper.from_array(attribute.value) if is_tensor else attribute.value

    return [onnx.helper.make_attribute(name, plain(x), attr_type=x.type) for name, x in attributes.items()]
