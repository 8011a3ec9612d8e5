"""Keeps images channels-last from one convolution or pool to the next.

Each of those ops transposes its input and its result. The result's transpose sinks through the ops that follow, until
it meets the next layer's and the two cancel.
"""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from zimt.graph import Graph, Node, Primitive, Value, emit
from zimt.ops.elementwise import Bitcast, Cast, Elementwise, Select
from zimt.ops.reductions import Reduce
from zimt.ops.splices import Concat, UpdateSlice
from zimt.ops.views import Broadcast, Slice, Transpose, broadcast_to, invert, transpose
from zimt.ops.windows import Windows, channels_first, channels_last
from zimt.passes.rewrite import Rules
from zimt.passes.simplify import merge_transposes
from zimt.shapes import Constraints

T = TypeVar("T")

_WORKS_IN_ANY_ORDER = (Elementwise, Select, Cast, Bitcast, Slice, UpdateSlice, Concat, Reduce)

_cancelling = Rules("keep_channels_last")
_cancelling.rule(Transpose)(merge_transposes)


def keep_channels_last(graph: Graph, known: Constraints | None = None) -> Graph:
    turned = _turned_images(graph)

    def sunk(old: Value, new: dict[Value, Value]) -> Value | None:
        if old not in turned or not isinstance(old.op, _WORKS_IN_ANY_ORDER):
            return None
        operands = (channels_last(new[operand]) for operand in old.operands)
        return channels_first(emit(_for_channels_last(old.op, old.rank), *operands))

    return _cancelling(graph, known, sunk)


def _turned_images(graph: Graph) -> set[Value]:
    """The values that have their channels second, but come from an image that has them last.

    With one spatial axis, both transposes are the same op, and only this history tells them apart.
    """
    images: set[Value] = set()
    turned: set[Value] = set()
    for node in graph.nodes:
        rank = node.inputs[0].rank if node.inputs else 0
        if isinstance(node.op, Windows):
            images.add(node.output)
        elif not turned.isdisjoint(node.inputs):
            if isinstance(node.op, _WORKS_IN_ANY_ORDER):
                turned.add(node.output)
            elif rank > 2 and node.op == Transpose(_reordered(range(rank))):
                images.add(node.output)
        elif not images.isdisjoint(node.inputs):
            turns = rank > 2 and node.op == Transpose(invert(_reordered(range(rank))))
            (turned if turns else images).update(node.outputs)
    return turned


def _reordered(items: Sequence[T]) -> tuple[T, ...]:
    return (items[0], *items[2:], items[1])


def _for_channels_last(op: Primitive, rank: int) -> Primitive:
    position = _reordered(range(rank)).index
    match op:
        case Slice():
            return Slice(_reordered(op.starts), _reordered(op.steps), _reordered(op.shape))
        case UpdateSlice():
            return UpdateSlice(_reordered(op.starts), _reordered(op.steps))
        case Concat():
            return Concat(position(op.axis))
        case Reduce():
            return dataclasses.replace(op, axes=tuple(sorted(map(position, op.axes))))
    return op


@_cancelling.rule(Transpose)
def transpose_before_broadcasting(node: Node) -> Value | None:
    """A bias or a mask stays recognisable as one, and a constant one folds."""
    (x,) = node.inputs
    if not (isinstance(node.op, Transpose) and isinstance(x.op, Broadcast)):
        return None
    (narrow,) = x.operands
    return broadcast_to(narrow if narrow.type.size == 1 else transpose(narrow, node.op.perm), node.output.shape)
