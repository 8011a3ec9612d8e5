"""Folds batch normalisation, and any other constant scale for each channel, into a convolution's weights."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zimt.graph import Graph, Value
from zimt.ops.elementwise import Elementwise, Function, add, div, mul, sub
from zimt.ops.products import Matmul, matmul
from zimt.ops.sources import constant, per_channel, repeated_constant
from zimt.ops.windows import windows_under
from zimt.passes.rewrite import Rules
from zimt.shapes import Constraints
from zimt.shapes.dtypes import Array


class _Affine(NamedTuple):
    """(patches @ weight) * scale + shift, with the last two in float64."""

    patches: Value
    weight: Array
    scale: Array
    shift: Array


def fold_channel_scales(graph: Graph, known: Constraints | None = None) -> Graph:
    readers = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    chains: dict[Value, _Affine] = {}
    for node in graph.nodes:
        if isinstance(node.op, Matmul) and windows_under(node.inputs[0]):
            if (weight := repeated_constant(node.inputs[1], rank=2)) is not None:
                chains[node.output] = _Affine(node.inputs[0], weight, np.ones(()), np.zeros(()))
        elif isinstance(node.op, Elementwise):
            source = next((value for value in node.inputs if value in chains and readers[value] == 1), None)
            if source and (longer := _followed_by(chains[source], node.op.row, node.inputs, node.inputs.index(source))):
                del chains[source]
                chains[node.output] = longer
    scaled = {value: chain for value, chain in chains.items() if np.any(chain.scale != 1)}

    def folded(old: Value, new: dict[Value, Value]) -> Value | None:
        if old not in scaled:
            return None
        patches, weight, scale, shift = scaled[old]
        product = matmul(new[patches], constant(weight * scale.astype(old.dtype)))
        return add(product, constant(shift, old.dtype)) if shift.any() else product

    return Rules("fold_channel_scales")(graph, known, folded) if scaled else graph


def _followed_by(chain: _Affine, step: Function, operands: Sequence[Value], side: int) -> _Affine | None:
    """With the chain as one of the operands. None unless the step is affine too, and leaves every weight finite."""
    numbers = per_channel(operands[1 - side]) if step in ((add, mul) if side else (add, mul, sub, div)) else None
    if numbers is None:
        return None
    with np.errstate(all="ignore"):
        shift = step.reference(chain.shift, numbers.astype(np.float64))
        scale = chain.scale if step in (add, sub) else step.reference(chain.scale, numbers.astype(np.float64))
        extremes = [shift] if step in (add, sub) else [shift, np.abs(chain.weight).max(0, initial=1) * scale]
        is_finite = all(np.isfinite(part.astype(numbers.dtype)).all() for part in extremes)
    return chain._replace(scale=scale, shift=shift) if is_finite else None
