"""Decides which values get a buffer. The others are computed inside the expressions that use them."""

from collections import defaultdict
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from zimt.graph import Graph, Kind, Node, Primitive, Value
from zimt.ops.elementwise import Cast, Elementwise
from zimt.ops.indexing import Gather
from zimt.ops.low_bit import Decode
from zimt.ops.mixing import Mix
from zimt.ops.products import Attention, WideningMatmul
from zimt.ops.views import Broadcast, Reshape, Transpose
from zimt.ops.windows import Windows, has_groups, padding_of, windows_under
from zimt.shapes import dtypes, surely
from zimt.shapes.dim import atoms_of
from zimt.shapes.piecewise import Quotient

_MAX_DEPTH = 24  # of one stage's expression
_MAX_FREE_COST = 6
_MAX_SCALAR_COST = 200  # a scalar is computed once for each task, not for each element
_FEW_CHANNELS = 8
_COMPUTED_ALONE = (Kind.REDUCTION, Kind.ANCHOR, Kind.OPAQUE, Kind.HOST)
_REPEATEDLY = object()  # stands for a reader that visits each element many times


class _Price(NamedTuple):
    """Of computing a value again, from the inputs."""

    cost: int
    tensors: frozenset[Value]


def stored_values(graph: Graph, on_gpu: bool) -> set[Value]:
    """A value is inlined if that computes each element once, or if computing it again is next to free.

    On a GPU, half precision is stored as it is, and each reader widens it.
    """
    free, mixed, gathered = _free_values(graph), _mixed_values(graph), _gathered_rows(graph)
    stored = set(graph.outputs)
    # A site is one way of indexing: readers with the same site share their expressions.
    sites: defaultdict[Value, set[object]] = defaultdict(set)
    depths: defaultdict[Value, int] = defaultdict(int)
    for node in reversed(graph.nodes):
        kind = node.op.kind
        if kind in _COMPUTED_ALONE:
            stored.update(node.outputs)
        if mixed.isdisjoint(node.outputs):
            stored.update(mixed.intersection(node.inputs))
        if kind is Kind.HOST:
            stored.update(node.inputs)
        elif kind is Kind.WRITE:
            stored.add(node.inputs[1])
        elif kind is Kind.ANCHOR:
            stored.update(filter(None, [*map(_reshape_to_store, node.inputs[:3]), _image_to_store(node.inputs[0])]))
            if isinstance(node.op, WideningMatmul):
                stored.update(_words_to_store(node.inputs[0]))
        elif isinstance(node.op, Windows) and padding_of(node.inputs[0]) is not None:
            free.add(node.inputs[0])
        elif node.op == Elementwise("mul") and windows_under(node.inputs[0]):
            stored.update(_filters_to_store(node.inputs[1]))
        elif isinstance(node.op, Gather) and node.output in gathered and padding_of(node.inputs[0]) is not None:
            image = node.inputs[0].operands[1]  # under the padding's tests, it could not be transposed in tiles
            stored.update([image] * _moves_last_axis(image.op))
        elif _moves_last_axis(node.op) and node.inputs[0] in gathered:
            stored.add(node.inputs[0])
        own: set[object] = {node}
        depth = 0
        if len(node.outputs) == 1 and kind is not Kind.SOURCE and (value := node.output) not in stored:
            shared = len(sites[value]) > 1 or _REPEATEDLY in sites[value]
            divides = is_uneven_reshape(value) and node.inputs[0].producer is not None
            widens = isinstance(node.op, Cast) and node.inputs[0].dtype in dtypes.HALVES and value.dtype == dtypes.f32
            is_cheap = kind is Kind.VIEW or isinstance(node.op, Decode) or value in free or (on_gpu and widens)
            if divides or depths[value] >= _MAX_DEPTH or (shared and not is_cheap):
                stored.add(value)
            else:
                own = {_REPEATEDLY} if shared else sites[value] if kind is Kind.ELEMENTWISE else {node}
                depth = depths[value] + 1
        for position, operand in enumerate(node.inputs):
            moved = own if kind is not Kind.SPLICE or _REPEATEDLY in own else {(node, position)}
            sites[operand] |= {_REPEATEDLY} if _reads_repeatedly(node, position, on_gpu) else moved
            depths[operand] = max(depths[operand], depth)
    return stored


def is_uneven_reshape(value: Value) -> bool:
    """Whether it joins axes that only a run-time check shows to fit. Indexing through it would divide in each lane."""
    if not isinstance(value.op, Reshape):
        return False
    before, after = value.operands[0].type.size, value.type.size
    return before != after and any(isinstance(atom, Quotient) for atom in atoms_of(before))


def _reads_repeatedly(node: Node, position: int, on_gpu: bool) -> bool:
    if isinstance(node.op, Attention):
        return position in (1, 2) or (position == 0 and on_gpu)  # a CPU stages each query once
    if node.op.kind is Kind.ANCHOR:
        return True
    return isinstance(node.op, Broadcast | Windows) or (isinstance(node.op, Gather) and position == 0)


def _free_values(graph: Graph) -> set[Value]:
    """Scalars, and values that are a few cheap ops on one input: storing those saves no memory traffic."""
    prices: dict[Value, _Price] = {}

    def leaf(value: Value) -> _Price:
        return _Price(0, frozenset() if value.type.size == 1 else frozenset([value]))

    prices.update((value, leaf(value)) for value in graph.inputs)
    for node in graph.nodes:
        if node.op.kind in (Kind.SOURCE, *_COMPUTED_ALONE):
            kept = (value for value in node.outputs if node.op.kind is Kind.SOURCE or value.type.size == 1)
            prices.update((value, leaf(value)) for value in kept)
        elif node.op.kind in (Kind.VIEW, Kind.ELEMENTWISE) and all(x in prices for x in node.inputs):
            own = node.op.row.cost if isinstance(node.op, Elementwise) else int(node.op.kind is Kind.ELEMENTWISE)
            operands = [prices[x] for x in set(node.inputs)]
            tensors = frozenset().union(*(price.tensors for price in operands))
            cost = own + sum(price.cost for price in operands if bool(price.tensors) == bool(tensors))
            if len(tensors) <= 1 and cost <= (_MAX_FREE_COST if tensors else _MAX_SCALAR_COST):
                prices[node.output] = _Price(cost, tensors)
    return set(prices)


def _reshape_to_store(operand: Value) -> Value | None:
    """A reshape that joins transposed axes has no strides, and a matrix operand is fastest with them."""
    while operand.op and operand.op.kind is Kind.VIEW:
        (source,) = operand.operands
        if isinstance(operand.op, Reshape) and isinstance(source.op, Transpose):
            only_splits = set(accumulate(source.shape, mul)) <= {1, *accumulate(operand.shape, mul)}
            return None if only_splits else operand
        operand = source
    return None


def _mixed_values(graph: Graph) -> set[Value]:
    """Mixes and their epilogues. They are cheap only for a kernel that stores them whole."""
    mixed: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node.op, Mix) or (node.op.kind is Kind.ELEMENTWISE and not mixed.isdisjoint(node.inputs)):
            mixed.add(node.output)
    return mixed


def _moves_last_axis(op: Primitive | None) -> bool:
    return isinstance(op, Transpose) and op.perm[-1] != len(op.perm) - 1


def _gathered_rows(graph: Graph) -> set[Value]:
    """Values whose last axis is read as one run from a place that data chooses. Across it, each lane would gather."""
    rows: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node.op, Gather):
            data, *indices = node.inputs
            if data.rank > len(indices) and not (
                _moves_last_axis(data.op) or surely(data.shape[-1], "<=", _FEW_CHANNELS)
            ):
                rows.add(node.output)
        elif node.op.kind is Kind.ELEMENTWISE and not rows.isdisjoint(node.inputs):
            rows.add(node.output)
    return rows


def _image_to_store(matrix: Value) -> Value | None:
    """A product reads an image in place if its channels are contiguous.

    A few channels are stored with their padding, which makes a whole row of taps contiguous.
    """
    while isinstance(matrix.op, Reshape | Transpose | Mix):
        (matrix,) = matrix.operands
    if not isinstance(matrix.op, Windows):
        return None
    (image,) = matrix.operands
    if padding_of(image) is not None and (has_groups(matrix) or not surely(image.shape[-1], "<=", _FEW_CHANNELS)):
        image = image.operands[1]
    while image.op and image.op.kind is Kind.VIEW:
        if _moves_last_axis(image.op):
            break
        (image,) = image.operands
    return image


def _words_to_store(matrix: Value) -> tuple[Value, ...]:
    """However cheap narrow numbers are to compute, staging them as words for each panel is not."""
    while isinstance(matrix.op, Broadcast | Reshape):
        (matrix,) = matrix.operands
    return () if isinstance(matrix.op, Windows) else (matrix,)


def _filters_to_store(factor: Value) -> tuple[Value, ...]:
    """A depthwise convolution reads its weights at every pixel, so they are transposed once."""
    source = factor.operands[0] if isinstance(factor.op, Broadcast) else None
    while source and isinstance(source.op, Reshape | Transpose):
        (source,) = source.operands
    return factor.operands if source and not isinstance(source.op, Broadcast) else ()
