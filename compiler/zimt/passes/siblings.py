"""Joins linear layers that read one input, such as queries, keys and values, into one wider product.

A layer is a product by a constant matrix, and the elementwise ops after it. Layers join if they differ only in their
constants, as biases and the scales of quantized weights do. Products whose results meet, as a gate and what it gates
do, join without those ops.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zimt.graph import Graph, Kind, Node, Value, emit
from zimt.ops.elementwise import Elementwise
from zimt.ops.products import Matmul, WideningMatmul
from zimt.ops.sources import constant, per_channel, repeated_constant
from zimt.ops.views import Broadcast, Reshape, broadcast_to, concrete, narrow
from zimt.passes.rewrite import Rules
from zimt.shapes import Constraints

_MAX_DEPTH = 10  # of the ops after a product
_COMMUTATIVE = Elementwise("add"), Elementwise("mul")


class _Layer(NamedTuple):
    product: Value
    result: Value


def merge_sibling_layers(graph: Graph, known: Constraints | None = None) -> Graph:
    merged = {layer.result: family for family in _families(graph) if len(family) > 1 for layer in family}
    wide: dict[Value, Value] = {}

    def as_slice(old: Value, new: dict[Value, Value]) -> Value | None:
        if old not in merged:
            return None
        results = [layer.result for layer in merged[old]]
        if results[0] not in wide:
            wide[results[0]] = _joined(results, merged[old], new)
        start = sum(result.shape[-1] for result in results[: results.index(old)])
        return narrow(wide[results[0]], -1, start, old.shape[-1])

    return Rules("merge_sibling_layers")(graph, known, as_slice) if merged else graph


def _families(graph: Graph) -> list[list[_Layer]]:
    users: defaultdict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].append(node)
    by_input: defaultdict[Value, list[list[_Layer]]] = defaultdict(list)
    gated: defaultdict[object, list[_Layer]] = defaultdict(list)
    for node in graph.nodes:
        if not isinstance(node.op, Matmul | WideningMatmul) or repeated_constant(node.inputs[1], rank=2) is None:
            continue
        if meeting := _only_end(node.output, users, graph):
            gated[node.inputs[0], node.op, meeting].append(_Layer(node.output, node.output))
        result = node.output
        while len(users[result]) == 1 and users[result][0].op.kind is Kind.ELEMENTWISE and result not in graph.outputs:
            result = users[result][0].output
        # Any other reader would lose its place in the product's epilogue.
        if result in graph.outputs or any(user.op.kind is not Kind.VIEW for user in users[result]):
            continue
        layer, families = _Layer(node.output, result), by_input[node.inputs[0]]
        if family := next((x for x in families if _are_alike([x[0].result, result], [x[0], layer])), None):
            family.append(layer)
        else:
            families.append([layer])
    return [*(family for families in by_input.values() for family in families), *gated.values()]


def _only_end(product: Value, users: Mapping[Value, Sequence[Node]], graph: Graph) -> Value | None:
    """The one value in which the elementwise ops after a product end, if there is just one."""
    layer, ends = {product}, set()
    for _ in range(_MAX_DEPTH):
        ends |= {x for x in layer if x in graph.outputs or any(u.op.kind is not Kind.ELEMENTWISE for u in users[x])}
        layer = {user.output for x in layer - ends for user in users[x]}
    return ends.pop() if len(ends) == 1 and not layer else None


def _source(value: Value) -> Value:
    """Without the views that only repeat it."""
    while isinstance(value.op, Broadcast | Reshape):
        (inner,) = value.operands
        if isinstance(value.op, Reshape) and value.shape != (1,) * (value.rank - inner.rank) + inner.shape:
            break
        value = inner
    return value


def _operands(value: Value) -> Sequence[Value]:
    """Where the order is free, a constant comes last."""
    return sorted(value.operands, key=_is_constant) if value.op in _COMMUTATIVE else value.operands


def _is_constant(value: Value) -> bool:
    return per_channel(value) is not None


def _is_shared(values: Sequence[Value]) -> bool:
    """Whether they are one value, which is the same for all columns."""
    return len(set(values)) == 1 and values[0].shape[-1:] in ((), (1,))


def _are_products(values: Sequence[Value], layers: Sequence[_Layer]) -> bool:
    return all(value is layer.product for value, layer in zip(values, layers, strict=True))


def _are_alike(values: Sequence[Value], layers: Sequence[_Layer], depth: int = 0) -> bool:
    """There is a value for each of two layers."""
    first, second = values = list(map(_source, values))
    if _are_products(values, layers) or _is_shared(values) or all(map(_is_constant, values)):
        return first.dtype == second.dtype
    if depth == _MAX_DEPTH or first.op is None or first.op != second.op or first.op.kind is not Kind.ELEMENTWISE:
        return False
    return all(_are_alike(pair, layers, depth + 1) for pair in zip(*map(_operands, values), strict=True))


def _joined(values: Sequence[Value], layers: Sequence[_Layer], new: Mapping[Value, Value]) -> Value:
    """Values that are alike, side by side."""
    values, widths = list(map(_source, values)), concrete([layer.product.shape[-1] for layer in layers])
    first, shape = values[0], (*layers[0].product.shape[:-1], sum(widths))
    if _is_shared(values):
        return broadcast_to(new[first], shape)
    if _is_constant(first):
        parts = [np.broadcast_to(np.asarray(per_channel(x)), width) for x, width in zip(values, widths, strict=True)]
        return broadcast_to(constant(np.concatenate(parts)), shape)
    assert first.op
    if _are_products(values, layers):
        weight = np.concatenate([np.asarray(repeated_constant(x.operands[1], rank=2)) for x in values], axis=1)
        return emit(first.op, new[first.operands[0]], broadcast_to(constant(weight), (*shape[:-2], *weight.shape)))
    return emit(first.op, *(_joined(group, layers, new) for group in zip(*map(_operands, values), strict=True)))
