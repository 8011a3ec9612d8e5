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
    use_winograd,  # last: it hides the weights that the scales fold into
)


def optimize_convolutions(graph: Graph, known: Constraints | None = None) -> Graph:
    for graph_pass in _PASSES if has_windows(graph) else ():
        graph = graph_pass(graph, known)
    return graph
