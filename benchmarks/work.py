"""The least time that a model can take: its products at the arithmetic peak, or its matrices at memory's bandwidth."""

import numpy as np

from benchmarks.limits import Limits
from zimt.cli.engines import Feed
from zimt.driver.pipeline import graph_passes
from zimt.driver.sources import build_graph, open_source
from zimt.graph import Node
from zimt.kernel.target import cpu_target
from zimt.ops.products import Attention, Matmul, WideningMatmul
from zimt.ops.sources import constant_array
from zimt.ops.views import Broadcast
from zimt.passes.packing import is_exact_in
from zimt.shapes import Dim, dtypes, evaluate, symbols_of


def least_seconds(path: str, feed: Feed, limits: Limits) -> float:
    """After zimt's passes, so Winograd's savings count, and so do weights that are exact in 16 bits."""
    graph = build_graph(open_source(path, None), {}, {}).graph
    for graph_pass in graph_passes(cpu_target(), None):
        graph = graph_pass(graph, graph.constraints)
    axes = [axis for value in graph.inputs for axis in zip(value.shape, feed[value.name].shape, strict=True)]
    sizes = {leaf.name: size for dim, size in axes for leaf in symbols_of(dim) if dim == leaf.dim}
    products = [node for node in graph.nodes if isinstance(node.op, Matmul | WideningMatmul | Attention)]
    # A lane of four bytes takes one float32, or four 8-bit integers.
    flops = sum(evaluate(_operations(node), sizes) * node.inputs[0].dtype.itemsize / 4 for node in products)
    moved = sum(map(_weight_bytes, products)) + sum(array.nbytes for array in feed.values())
    return max(flops / limits.flops, moved / limits.read_bytes)


def _operations(node: Node) -> Dim:
    left, right = node.inputs[:2]
    rows = left.type.with_shape(left.shape[:-1]).size
    width = left.shape[-1] + (node.output.shape[-1] if isinstance(node.op, Attention) else 0)
    return 2 * rows * right.shape[-1] * width


def _weight_bytes(node: Node) -> int:
    matrix = node.inputs[1]
    weight = constant_array(matrix.operands[0] if isinstance(matrix.op, Broadcast) else matrix)
    if weight is None:
        return 0
    is_narrow = weight.dtype == np.float32 and any(is_exact_in(half, weight) for half in dtypes.HALVES)
    return weight.nbytes // (2 if is_narrow else 1)
