"""An ONNX model as plain Python, which holds nothing of the protobuf that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from zimt.errors import UnsupportedError
from zimt.shapes import dtypes
from zimt.shapes.dtypes import Array, DType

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


@dataclass(frozen=True)
class OnnxNode:
    op_type: str  # with its domain in front, unless that is the default one
    name: str
    inputs: tuple[str, ...]  # an optional one that is left out is ""
    outputs: tuple[str, ...]
    attributes: dict[str, Attribute]


@dataclass(frozen=True)
class OnnxGraph:
    weights: dict[str, Array | Unreadable]
    nodes: tuple[OnnxNode, ...]
    outputs: tuple[str, ...]

    def all_nodes(self) -> Iterator[OnnxNode]:
        """Those of subgraphs too."""
        for node in self.nodes:
            yield node
            for attribute in node.attributes.values():
                if isinstance(attribute.value, OnnxGraph):
                    yield from attribute.value.all_nodes()


@dataclass(frozen=True)
class OnnxModel:
    opset: int
    inputs: tuple[Input, ...]
    graph: OnnxGraph
    data_files: frozenset[Path]  # of its external data
