import pytest

from graph_helpers import build
from zimt.graph import verify
from zimt.graph.verifier import InvalidGraphError
from zimt.ops import elementwise as e
from zimt.ops.control import cond
from zimt.ops.views import Transpose
from zimt.shapes import dtypes


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.nodes.reverse(), r"node 0 \(neg\) reads a value before it is defined"),
        (lambda graph: graph.nodes.append(graph.nodes[0]), "does not own its results"),
        (lambda graph: graph.nodes.pop(), "an output is not defined"),
        (lambda graph: setattr(graph.nodes[0], "op", e.Cast(dtypes.i8)), r"f32\[n, 2\], but infers i8\[n, 2\]"),
        (lambda graph: setattr(graph.nodes[0], "op", Transpose((1, 0))), r"but infers f32\[2, n\]"),
        (lambda graph: setattr(graph.nodes[0], "op", Transpose((0, 0))), "each of the 2 axes once"),
    ],
)
def test_damage_is_found(damage, message):
    graph = build(lambda x: e.neg(e.exp(x)), "f32[n, 2]")
    verify(graph)
    damage(graph)
    with pytest.raises(InvalidGraphError, match=message):
        verify(graph)


def test_bodies_are_verified():
    graph = build(lambda c, x: cond(c, lambda: [e.neg(e.exp(x))], lambda: [x]), "bool[]", "f32[n]")
    verify(graph)
    graph.nodes[0].op.then.nodes.reverse()
    with pytest.raises(InvalidGraphError, match="before it is defined"):
        verify(graph)
