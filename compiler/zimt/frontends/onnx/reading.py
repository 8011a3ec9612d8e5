"""Reads a model and its weights. Each weight goes from the file straight into an array of its own, or is mapped."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from zimt.errors import ModelFileError, UnsupportedError
from zimt.frontends.mapping import map_file
from zimt.frontends.onnx.model import (
    DTYPES,
    OLDEST_OPSET,
    Attribute,
    Input,
    OnnxFunction,
    OnnxGraph,
    OnnxModel,
    OnnxNode,
    Reference,
    Unreadable,
    type_name,
)
from zimt.frontends.onnx.wire import Span, parse_outline, parse_skeleton
from zimt.shapes.dtypes import Array

_DEFAULT_DOMAINS = ("", "ai.onnx")
LARGE_WEIGHT = 1 << 12  # elements
_MAPPED_FILE_BYTES = 16 << 20  # a mapping holds a descriptor, so a small file is not worth one
_MAX_ELEMENT_BYTES = 10  # as a varint
_LFS_POINTER = b"version https://git-lfs"


def read_model(source: str | os.PathLike[str] | ModelProto, mapped: bool = False) -> OnnxModel:
    """The result shares no memory with the source, unless the large weights of large files are to be `mapped`."""
    if isinstance(source, ModelProto):
        return _Reader(None).model(source, {})
    with _reading(Path(source)) as path:
        return _Reader(path, mapped=mapped).model(*_outline(path))


def read_function(function: FunctionProto) -> OnnxFunction:
    return _Reader(None).function(function)


def read_skeleton(path: Path) -> ModelProto:
    """The file's message, without the data of large weights."""
    with _reading(path), _opened(path) as (file, size):
        return parse_skeleton(file, size, LARGE_WEIGHT * _MAX_ELEMENT_BYTES)


def read_structure(model: ModelProto, path: Path | None) -> OnnxModel:
    """As `read_model`, for a skeleton or a whole model. Large weights are zeros that take no memory."""
    with _reading(path) if path else nullcontext():
        return _Reader(path, LARGE_WEIGHT).model(model, {})


def external_files(path: Path) -> list[PurePosixPath]:
    """The files that hold a model's external data, relative to its folder."""
    with _reading(path):
        model = _outline(path)[0]
        tensors = _tensors(model.graph, *(GraphProto(node=function.node) for function in model.functions))
        return sorted({_location(tensor) for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL})


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise ModelFileError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except DecodeError as error:
        raise ModelFileError(f"{path} is truncated, or is not an ONNX model: {error}") from None
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def _outline(path: Path) -> tuple[ModelProto, dict[int, Span]]:
    with _opened(path) as (file, size):
        return parse_outline(file, size)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    with path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
        if not head:
            raise ModelFileError("the file is empty")
        if head == _LFS_POINTER:
            raise ModelFileError("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`")
        yield file, file.seek(0, os.SEEK_END)


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(field, bytes):
        raise ModelFileError(f"the name {field!r} is not valid text")
    return field


def _tensors(*graphs: GraphProto) -> Iterator[TensorProto]:
    for graph in graphs:
        yield from graph.initializer
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            yield attribute.t
            yield from _tensors(attribute.g)


def _external_data(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: _text(entry.value) for entry in tensor.external_data}


def _location(tensor: TensorProto) -> PurePosixPath:
    text = _external_data(tensor).get("location", "")
    location = PurePosixPath(text)
    if not location.parts or location.is_absolute() or ".." in location.parts or "\0" in text:
        raise ModelFileError(f"the data of {tensor.name!r} is at {text!r}, which is not inside the model's folder")
    return location


def _opset(model: ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in _DEFAULT_DOMAINS]
    newest = onnx.defs.onnx_opset_version()
    if not model.opset_import:
        raise ModelFileError("the model names no opset, so it is truncated or is not an ONNX model")
    opset: int = max(versions, default=newest)
    if not 1 <= opset <= newest:
        raise UnsupportedError(f"the model has opset {opset}; zimt reads opsets {OLDEST_OPSET} to {newest}")
    return opset


def _op_type(domain: str, name: str) -> str:
    return _text(name if domain in _DEFAULT_DOMAINS else f"{domain}.{name}")


def _input(info: ValueInfoProto) -> Input:
    def size(axis: int, dim: onnx.TensorShapeProto.Dimension) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        # Some exporters name every unknown size "?", which does not make them equal.
        return dim.dim_param if any(map(str.isalpha, _text(dim.dim_param))) else f"{info.name}.{axis}"

    tensor = info.type.tensor_type
    if not info.type.HasField("tensor_type"):
        raise UnsupportedError(f"input {info.name!r} is not a tensor")
    if tensor.elem_type not in DTYPES:
        raise UnsupportedError(f"input {info.name!r}: the element type {type_name(tensor.elem_type)} is not supported")
    if not tensor.HasField("shape"):
        raise UnsupportedError(f"input {info.name!r} declares no shape, but its rank must be known")
    return Input(_text(info.name), DTYPES[tensor.elem_type], tuple(size(*axis) for axis in enumerate(tensor.shape.dim)))


class _Reader:
    def __init__(self, path: Path | None, most_elements: float = math.inf, mapped: bool = False) -> None:
        self.path, self.most_elements = path, most_elements
        self.data_files: set[Path] = set()
        self.map_file = cache(map_file) if mapped else None

    def model(self, model: ModelProto, spans: Mapping[int, Span]) -> OnnxModel:
        if not model.graph.output:
            raise ModelFileError("there is no graph with outputs, so this is truncated or is not an ONNX model")
        opset, graph = _opset(model), self.graph(model.graph, spans)
        inputs = tuple(_input(x) for x in model.graph.input if x.name not in graph.weights)
        functions = {(_op_type(x.domain, x.name), x.overload): self.function(x) for x in model.functions}
        return OnnxModel(opset, inputs, graph, frozenset(self.data_files), functions)

    def function(self, function: FunctionProto) -> OnnxFunction:
        body = OnnxGraph({}, tuple(map(self.node, function.node)), tuple(function.output), tuple(function.input))
        given = [entry for entry in function.attribute_proto if not entry.ref_attr_name]
        defaults = {entry.name: Attribute(entry.type, self.attribute(entry)) for entry in given}
        versions = [entry.version for entry in function.opset_import if entry.domain in _DEFAULT_DOMAINS]
        return OnnxFunction(body, defaults, max(versions, default=None))

    def graph(self, graph: GraphProto, spans: Mapping[int, Span]) -> OnnxGraph:
        weights = {_text(x.name): self.tensor(x, spans.get(number)) for number, x in enumerate(graph.initializer)}
        weights |= {sparse.values.name: Unreadable("a sparse tensor") for sparse in graph.sparse_initializer}
        inputs = tuple(x.name for x in graph.input if x.name not in weights)
        return OnnxGraph(weights, tuple(map(self.node, graph.node)), tuple(_text(y.name) for y in graph.output), inputs)

    def node(self, node: NodeProto) -> OnnxNode:
        def encoded(entry: AttributeProto) -> bytes:
            return entry.g.SerializeToString() if node.domain not in _DEFAULT_DOMAINS else b""

        attributes = {
            entry.name: Attribute(entry.type, self.attribute(entry), encoded(entry)) for entry in node.attribute
        }
        name = node.name or next(iter(node.output), "")
        return OnnxNode(
            _op_type(node.domain, node.op_type), name, tuple(node.input), tuple(node.output), attributes, node.overload
        )

    def attribute(self, attribute: AttributeProto) -> Any:
        if attribute.ref_attr_name:
            return Reference(attribute.ref_attr_name)
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.INTS:
                return tuple(attribute.ints)
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.FLOATS:
                return tuple(attribute.floats)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in attribute.strings)
            case AttributeProto.TENSOR:
                return self.tensor(attribute.t, None)
            case AttributeProto.GRAPH:
                return self.graph(attribute.g, {})
        return Unreadable(f"an attribute of type {AttributeProto.AttributeType.Name(attribute.type).lower()}")

    def tensor(self, tensor: TensorProto, span: Span | None) -> Array | Unreadable:
        if tensor.data_type not in DTYPES:
            return Unreadable(f"a tensor of {type_name(tensor.data_type)}")
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a size is negative")
            if math.prod(tensor.dims) > self.most_elements:
                return np.broadcast_to(np.zeros((), DTYPES[tensor.data_type]), tuple(tensor.dims))
            if tensor.data_location == TensorProto.EXTERNAL:
                return self.external(tensor)
            if self.path and span:
                return self.load(tensor, self.path, span)
            return onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise ModelFileError(f"the tensor {tensor.name!r} is malformed: {error}") from None

    def external(self, tensor: TensorProto) -> Array:
        location = _location(tensor)
        if self.path is None:
            raise ModelFileError(f"the data of {tensor.name!r} is in the file {location}; pass the model's path")
        file = external_path(self.path, location)
        self.data_files.add(file)
        entries = _external_data(tensor)
        return self.load(tensor, file, Span(int(entries.get("offset", 0)), int(entries.get("length", _bytes(tensor)))))

    def load(self, tensor: TensorProto, file: Path, span: Span) -> Array:
        if span.length != _bytes(tensor) or span.offset < 0:
            raise ValueError(f"it needs {_bytes(tensor)} bytes, but has {span.length} at offset {span.offset}")
        size, end = file.stat().st_size, span.offset + span.length
        if size < end:
            raise ModelFileError(
                f"{file.name} is truncated: it has {size} bytes, but {tensor.name!r} ends at byte {end}"
            )
        dtype, count = DTYPES[tensor.data_type], math.prod(tensor.dims)
        if self.map_file and count > LARGE_WEIGHT and size >= _MAPPED_FILE_BYTES:
            return np.frombuffer(self.map_file(file), dtype, count, span.offset).reshape(tensor.dims)
        return np.fromfile(file, dtype, count, offset=span.offset).reshape(tensor.dims)


def external_path(model: Path, location: PurePosixPath) -> Path:
    file = model.parent / location
    if not any(map(Path(os.path.realpath(file)).is_relative_to, _homes(model))):
        raise ModelFileError(f"the external data file {location} is a link that leaves the model's folder")
    if not file.is_file():
        raise ModelFileError(f"the external data file {file} is missing")
    return file


def _homes(model: Path) -> list[Path]:
    """The folders that links to external data may lead into.

    A Hugging Face cache links REPO/snapshots/COMMIT/FILE into REPO/blobs, and may link on to blobs beside REPO.
    """
    folder = model.parent.resolve()
    repositories = [above.parent for above in folder.parents if above.match("*--*/snapshots")]
    blobs = [owner / "blobs" for repository in repositories for owner in (repository, repository.parent)]
    return [folder, model.resolve().parent, *blobs]


def _bytes(tensor: TensorProto) -> int:
    return int(math.prod(tensor.dims)) * DTYPES[tensor.data_type].itemsize
