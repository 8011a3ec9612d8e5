"""Joins linear layers that read one input, such as queries, keys and values, into one wider product."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from zimt.graph import Graph, Kind, Node, Value
from zimt.ops.elementwise import Elementwise, add
from zimt.ops.products import Matmul, matmul
from zimt.ops.sources import constant, repeated_constant
from zimt.ops.views import narrow
from zimt.passes.rewrite import Rules
from zimt.shapes import Constraints
from zimt.shapes.dtypes import Array


class _Layer(NamedTuple):
    result: Value
    weight: Array
    bias: Array | None


def merge_sibling_layers(graph: Graph, known: Constraints | None = None) -> Graph:
    users: defaultdict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].append(node)
    families: defaultdict[tuple[Value, bool], list[_Layer]] = defaultdict(list)
    for node in graph.nodes:
        layer = _as_layer(node, users[node.output]) if isinstance(node.op, Matmul) else None
        # Any other reader would lose its place in the product's epilogue.
        if layer and layer.result not in graph.outputs and all(u.op.kind is Kind.VIEW for u in users[layer.result]):
            families[node.inputs[0], layer.bias is None].append(layer)
    merged = {layer.result: (x, family) for (x, _), family in families.items() if len(family) > 1 for layer in family}
    wide: dict[Value, Value] = {}

    def as_slice(old: Value, new: dict[Value, Value]) -> Value | None:
        if old not in merged:
            return None
        x, family = merged[old]
        if family[0].result not in wide:
            product = matmul(new[x], constant(np.concatenate([layer.weight for layer in family], axis=1)))
            biases = [layer.bias for layer in family if layer.bias is not None]
            wide[family[0].result] = add(product, constant(np.concatenate(biases, axis=None))) if biases else product
        position = [layer.result for layer in family].index(old)
        start = sum(layer.weight.shape[1] for layer in family[:position])
        return narrow(wide[family[0].result], -1, start, old.shape[-1])

    return Rules("merge_sibling_layers")(graph, known, as_slice) if merged else graph


def _as_layer(product: Node, readers: list[Node]) -> _Layer | None:
    weight = repeated_constant(product.inputs[1], rank=2)
    if weight is None:
        return None
    if len(readers) == 1 and readers[0].op == Elementwise("add"):
        for term in readers[0].inputs:
            if (bias := repeated_constant(term, rank=1)) is not None:
                return _Layer(readers[0].output, weight, bias)
    return _Layer(product.output, weight, None)
