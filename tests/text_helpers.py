"""Takes graphs through their text."""

from textwrap import dedent

from zimt.frontends.text import parse_graph, read_graph
from zimt.graph import verify
from zimt.graph.printer import dump_graph
from zimt.shapes import Constraints


def round_trip(graph):
    """The graph as read back, which must give the same text and the same weights again."""
    text, weights = dump_graph(graph)
    read = parse_graph(text, weights)
    again, same_weights = dump_graph(read)
    assert again == text
    assert all(same_weights[key] is array for key, array in weights.items())
    verify(read)
    return read


def load(path):
    return read_graph(path, Constraints()).build()


def assert_rewrites(graph_pass, before, after=None):
    """A golden test. Without `after`, the pass must leave the graph as it is."""
    result = graph_pass(parse_graph(before))
    verify(result)
    assert str(result) == dedent(after or before).strip()
