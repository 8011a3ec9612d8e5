"""Finds caches: outputs that are an input with more appended, as `present` is `past` and the new keys.

One program serves plain calls and states. It reads such an input and writes its output through a capacity that is
known at run time. A plain call has none to spare, and copies the past. A state gives both the same buffer.
"""

from collections import Counter, defaultdict

from zimt.graph import Graph, Kind
from zimt.kernel.expr import Buffer
from zimt.ops.splices import Concat
from zimt.ops.views import replaced
from zimt.shapes import Dim
from zimt.shapes.types import row_major_strides
from zimt_runtime.signature import Tie

_Pair = tuple[int, int, int]  # an input, an output and their axis


def find_ties(graph: Graph, own_inputs: int) -> list[Tie]:
    """Among the first inputs, which are the caller's. A state has one length, so the most common one is taken."""
    by_lengths: defaultdict[tuple[Dim, Dim], list[_Pair]] = defaultdict(list)
    for input, output, axis in _appending_pairs(graph, own_inputs):
        by_lengths[graph.inputs[input].shape[axis], graph.outputs[output].shape[axis]].append((input, output, axis))
    pairs = max(by_lengths.values(), key=len, default=[])
    tied = {input for input, _, _ in pairs}
    given = {
        size: (position, axis)
        for position, value in reversed(list(enumerate(graph.inputs)))
        for axis, size in enumerate(value.shape)
        if position not in tied
    }
    ties = []
    for input, output, axis in pairs:
        empty = replaced(graph.inputs[input].shape, axis, 0)
        if not all(isinstance(size, int) or size in given for size in empty):
            return []  # nothing would tell an empty state its shape
        ties.append(Tie(input, output, axis, tuple((-1, x) if isinstance(x, int) else given[x] for x in empty)))
    return ties


def _appending_pairs(graph: Graph, own_inputs: int) -> list[_Pair]:
    written = {node.inputs[0] for node in graph.nodes if node.op.kind is Kind.WRITE}
    positions = {
        x: at for at, x in enumerate(graph.inputs[:own_inputs]) if x not in written and at not in graph.layouts
    }
    pairs = [
        (positions[value.operands[0]], output, value.op.axis)
        for output, value in enumerate(graph.outputs)
        if isinstance(value.op, Concat) and value.operands[0] in positions
        if not isinstance(value.operands[0].shape[value.op.axis], int)
    ]
    continuations = Counter(input for input, _, _ in pairs)
    return [pair for pair in pairs if continuations[pair[0]] == 1]


def with_capacity(buffer: Buffer, axis: int, capacity: Dim) -> Buffer:
    return Buffer(buffer.name, buffer.type, row_major_strides(replaced(buffer.type.shape, axis, capacity)))
