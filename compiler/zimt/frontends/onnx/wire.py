"""Parses a model file, but leaves the bytes of its weights on disk.

Protobuf can only parse a whole message, and would hold each weight a second time. A message is the
concatenation of its fields, so it is handed all but the fields on the way to an initializer's raw_data.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_DEPTH = 100  # as protobuf's own parser


class Span(NamedTuple):
    offset: int
    length: int


def parse_outline(file: BinaryIO, size: int) -> tuple[ModelProto, dict[int, Span]]:
    """The model, and where the raw data of its initializers lies, by their position."""
    model = ModelProto()
    spans = {}
    for graph in _merge_except(model, ModelProto.GRAPH_FIELD_NUMBER, file, Span(0, size)):
        model.graph.SetInParent()
        for tensor in _merge_except(model.graph, GraphProto.INITIALIZER_FIELD_NUMBER, file, graph):
            for data in _merge_except(model.graph.initializer.add(), TensorProto.RAW_DATA_FIELD_NUMBER, file, tensor):
                spans[len(model.graph.initializer) - 1] = data
    return model, spans


def parse_skeleton(file: BinaryIO, size: int, limit: int) -> ModelProto:
    """The model without any tensor's data that is over `limit` bytes, be it in a node, a subgraph or a function."""

    def merge(message: Message, span: Span, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise DecodeError(f"the field at byte {span.offset} is nested too deep")
        for number, whole, payload in _fields(file, span):
            field = message.DESCRIPTOR.fields_by_number.get(number) if payload and payload.length > limit else None
            if payload and field and field.message_type:
                part = getattr(message, field.name)
                merge(part if isinstance(part, Message) else part.add(), payload, depth + 1)
            elif not (field and isinstance(message, TensorProto)):
                _merge(message, file, whole)

    merge(model := ModelProto(), Span(0, size), 0)
    return model


def _merge_except(message: Message, number: int, file: BinaryIO, span: Span) -> list[Span]:
    """Parse the span into the message, except for one field. The result says where its values lie."""
    skipped = []
    for field, whole, payload in _fields(file, span):
        if field == number and payload:
            skipped.append(payload)
        else:
            _merge(message, file, whole)
    return skipped


def _merge(message: Message, file: BinaryIO, span: Span) -> None:
    file.seek(span.offset)
    message.MergeFromString(file.read(span.length))


def _fields(file: BinaryIO, span: Span) -> Iterator[tuple[int, Span, Span | None]]:
    """Each field's number and span, and the span of its payload if that has a length."""
    start, end = span.offset, span.offset + span.length
    while start < end:
        file.seek(start)
        number, wire_type = divmod(_varint(file), 8)
        length = _payload_length(file, wire_type)
        payload = Span(file.tell(), length)
        stop = payload.offset + length
        if stop > end:
            raise DecodeError(f"the field at byte {start} is cut short")
        yield number, Span(start, stop - start), payload if wire_type == _LENGTH_DELIMITED else None
        start = stop


def _payload_length(file: BinaryIO, wire_type: int) -> int:
    """How much of a field is left after its varint, if it has one."""
    if wire_type in _FIXED_WIDTHS:
        return _FIXED_WIDTHS[wire_type]
    if wire_type not in (_VARINT, _LENGTH_DELIMITED):
        raise DecodeError(f"no field starts at byte {file.tell() - 1}")
    number = _varint(file)
    return number if wire_type == _LENGTH_DELIMITED else 0


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError(f"the number before byte {file.tell()} is cut short")
