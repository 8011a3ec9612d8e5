"""An ONNX model as plain Python, which holds nothing of the protobuf that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx

from zimt.errors import UnsupportedError
from zimt.shapes import dtypes
from zimt.shapes.dtypes import Array, DType

OLDEST_OPSET = 7  # an older model is read if its ops have not changed since
DTYPES: dict[int, DType] = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)): dtype for dtype in dtypes.ALL}
_TYPE_NAMES: dict[int, str] = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()}
TYPE_STRINGS = {dtype: f"tensor({_TYPE_NAMES[code]})" for code, dtype in DTYPES.items()}  # as schemas spell them


def type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"number {code}")


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        raise UnsupportedError(f"the element type {type_name(code)} is not supported")
    return DTYPES[code]


class Unreadable(NamedTuple):
    """Stands for a weight or an attribute of a kind that zimt lacks. It is refused where it is used."""

    kind: str


class Input(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int | str, ...]  # each size is fixed, or the name of a symbol


class Attribute(NamedTuple):
    type: int  # an AttributeProto.AttributeType
    value: Any
    encoded: bytes = b""  # a graph as its protobuf, where ONNX may need it to make the op's body


class Reference(NamedTuple):
    """Stands for an attribute of the node that calls the function."""

    name: str


Callee: TypeAlias = tuple[str, str]  # an op type and an overload


@dataclass(frozen=True)
class OnnxNode:
    op_type: str  # with its domain in front, unless that is the default one
    name: str
    inputs: tuple[str, ...]  # an optional one that is left out is ""
    outputs: tuple[str, ...]
    attributes: dict[str, Attribute]
    overload: str = ""

    @property
    def callee(self) -> Callee:
        return self.op_type, self.overload


@dataclass(frozen=True)
class OnnxGraph:
    weights: dict[str, Array | Unreadable]
    nodes: tuple[OnnxNode, ...]
    outputs: tuple[str, ...]
    inputs: tuple[str, ...] = ()

    def all_graphs(self) -> Iterator[OnnxGraph]:
        yield self
        for node in self.nodes:
            for attribute in node.attributes.values():
                if isinstance(attribute.value, OnnxGraph):
                    yield from attribute.value.all_graphs()

    def all_nodes(self) -> Iterator[OnnxNode]:
        """Those of subgraphs too."""
        return (node for graph in self.all_graphs() for node in graph.nodes)

    def names_read(self) -> Iterator[str]:
        yield from (name for node in self.all_nodes() for name in node.inputs)
        yield from (name for graph in self.all_graphs() for name in graph.outputs)


@dataclass(frozen=True, eq=False)
class OnnxFunction:
    body: OnnxGraph
    defaults: dict[str, Attribute]
    opset: int | None  # None if it is the caller's


@dataclass(frozen=True)
class OnnxModel:
    opset: int
    inputs: tuple[Input, ...]
    graph: OnnxGraph
    data_files: frozenset[Path]  # of its external data
    functions: dict[Callee, OnnxFunction] = field(default_factory=dict)
