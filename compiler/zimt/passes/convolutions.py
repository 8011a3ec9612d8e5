"""The rewrites that only a graph with convolutions or pools needs, in order."""

from zimt.graph import Graph
from zimt.ops.windows import has_windows
from zimt.passes.layout import keep_channels_last
from zimt.passes.scales import fold_channel_scales
from zimt.passes.simplify import simplify
from zimt.passes.winograd import use_winograd
from zimt.shapes import Constraints

_PASSES = (
    keep_channels_last,
    simplify,  # views that a transpose kept apart now meet
    fold_channel_scales,
)


def optimize_convolutions(graph: Graph, known: Constraints | None = None, in_halves: bool = False) -> Graph:
    if not has_windows(graph):
        return graph
    for graph_pass in _PASSES:
        graph = graph_pass(graph, known)
    return use_winograd(graph, known, in_halves)  # last: it hides the weights that the scales fold into
