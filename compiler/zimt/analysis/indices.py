"""What a graph's indexing needs: of its sizes where it computes the indices, and of its inputs where they are given."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple, cast

from zimt.graph import Graph, Kind, Node, Operand, Value
from zimt.ops.elementwise import Cast, Elementwise, Select
from zimt.ops.indexing import Gather, Scatter
from zimt.ops.sources import Iota, constant_array, contents, uniform_value
from zimt.ops.splices import Concat
from zimt.ops.views import replaced
from zimt.shapes import Dim, Shape, dtypes

_MAX_STEPS = 48  # from an index back to where it comes from
_EXACT = ("add", "sub", "mul", "neg", "min", "max")
_WIDE = (dtypes.i32, dtypes.i64)


class KnownIndex(NamedTuple):
    node: Node
    position: Dim
    size: Dim  # of the axis that it indexes
    elements: Dim  # of its tensor


def _indexed_axes(graph: Graph) -> Iterator[tuple[Node, Value, Dim]]:
    for node in graph.nodes:
        if isinstance(node.op, Gather | Scatter):
            indices = node.inputs[1 if isinstance(node.op, Gather) else 2 :]
            yield from ((node, index, size) for index, size in zip(indices, node.inputs[0].shape, strict=False))


def known_indices(graph: Graph) -> Iterator[KnownIndex]:
    """The first and last element of each index tensor that sizes alone decide. A counted one is extreme there."""

    @cache
    def element(steps: int, value: Value, index: Shape) -> Dim | None:
        return _element(value, index, partial(element, steps - 1)) if steps else None

    for node, indices, size in _indexed_axes(graph):
        for corner in tuple(n - 1 for n in indices.shape), (0,) * indices.rank:
            if indices.type.size != 0 and (position := element(_MAX_STEPS, indices, corner)) is not None:
                yield KnownIndex(node, position, size, indices.type.size)


def _element(value: Value, index: Shape, read: Callable[[Value, Shape], Dim | None]) -> Dim | None:
    if value.op is None or value.dtype not in _WIDE:
        return None
    op, operands = value.op.with_dims(value.graph.constraints.resolve), value.operands
    if isinstance(op, Iota):
        return index[0]
    if op.kind is Kind.SOURCE:
        table: Any = contents(value) if constant_array(value) is None else constant_array(value)
        is_inside = all(isinstance(at, int) and 0 <= at < size for at, size in zip(index, table.shape, strict=True))
        return table.item(*index) if is_inside else None
    if op.kind is Kind.VIEW:  # its rule only maps the index, so it passes a dim on as it would an expression
        source: Any = partial(read, operands[0])
        return cast(Dim | None, op.element(index, Operand(operands[0].type, source, str)))
    if isinstance(op, Concat):
        position = index[op.axis]
        for part in operands:
            length = part.shape[op.axis]
            if not (isinstance(position, int) and isinstance(length, int)):
                return None
            if position < length:
                return read(part, replaced(index, op.axis, position))
            position -= length
    if isinstance(op, Cast):
        return read(operands[0], index)
    if isinstance(op, Elementwise) and op.name in _EXACT and op.row.on_dims:
        parts = [read(operand, index) for operand in operands]
        return None if None in parts else op.row.on_dims(*parts)
    return None


def index_limits(graph: Graph) -> dict[Value, list[Dim]]:
    """For each input whose elements become indices, the numbers that they must stay below."""
    limits: dict[Value, list[Dim]] = {}
    pending = [(indices, size) for _, indices, size in _indexed_axes(graph)]
    seen: set[tuple[Value, Dim]] = set()
    while pending:
        value, limit = pending.pop()
        op, operands = value.op, value.operands
        if value.dtype not in dtypes.INTEGERS or (value, limit) in seen:
            continue
        seen.add((value, limit))
        if op is None:
            limits.setdefault(value, []).append(limit)
        elif op.kind is Kind.VIEW or isinstance(op, Cast | Concat | Select):
            pending += [(operand, limit) for operand in operands]
        elif isinstance(op, Gather):
            pending.append((operands[0], limit))
        elif isinstance(op, Elementwise) and op.name == "add":
            for operand, other in operands, operands[::-1]:
                if (offset := uniform_value(other)) is not None and _is_below(int(offset), limit):
                    pending.append((operand, limit - int(offset)))
    return limits


def _is_below(offset: int, limit: Dim) -> bool:
    """Adding the whole size is how exporters wrap a negative index, which says nothing of the others."""
    return not isinstance(limit, int) or offset < limit
