import pytest

from graph_helpers import build, op_names
from zimt.errors import ShapeError, UnsupportedError
from zimt.graph import Kind, Origin, Primitive, interpret, primitive, user_op
from zimt.ops import elementwise as e
from zimt.ops.control import as_dim, cond, while_loop
from zimt.ops.sources import constant, iota
from zimt.ops.views import reshape


def test_equal_nodes_are_shared():
    graph = build(lambda x: e.add(e.exp(x), e.exp(x)), "f32[n]")
    assert op_names(graph) == ["exp", "add"]


def test_constants_are_shared_only_when_their_bits_are_equal():
    values = build(lambda: [constant(0.0), constant(0.0), constant(-0.0), constant(0)]).outputs
    assert [values.index(value) for value in values] == [0, 0, 2, 3]


def test_unused_nodes_go_and_effects_stay():
    def function(x, size):
        e.exp(x)
        as_dim(size)
        return x

    assert op_names(build(function, "f32[n]", "i64[]")) == ["bind_dim"]


def test_types_follow_what_is_learnt_later():
    graph = build(lambda x, y: [e.exp(y), e.add(x, y)], "f32[n]", "f32[m]")
    assert {str(value.type) for value in graph.inputs + graph.outputs} == {"f32[n]"}


def test_a_rewriter_replaces_nodes():
    def drop_negations(node):
        return node.inputs[0] if node.op.name == "neg" else None

    assert op_names(build(lambda x: e.exp(e.neg(x)), "f32[n]", rewriter=drop_negations)) == ["exp"]


def test_nodes_and_facts_carry_their_origin():
    def function(x, y):
        with user_op(Origin("plus", "model.py:3")):
            total = e.add(x, y)
        return e.exp(total)

    graph = build(function, "f32[n]", "f32[m]")
    assert [str(node.origin) for node in graph.nodes] == ["plus at model.py:3", ""]
    assert [fact.origin for fact in graph.constraints.imposed] == ["plus at model.py:3"]


def test_an_error_names_the_outermost_op():
    def function(x, y):
        with user_op(Origin("linear", "model.py:41"), lambda: "x, y"), user_op(Origin("inner")):
            return e.add(x, y)

    with pytest.raises(ShapeError) as caught:
        build(function, "f32[2]", "f32[3]")
    assert str(caught.value) == "linear(x, y) at model.py:41\n  the sizes do not broadcast: 2 and 3"


def test_a_value_of_another_graph_is_refused():
    (stray,) = build(e.exp, "f32[n]").outputs
    with pytest.raises(UnsupportedError, match="outside the function"):
        build(lambda x: e.add(x, stray), "f32[n]")


def test_rank_is_limited():
    with pytest.raises(UnsupportedError, match="rank 33"):
        build(lambda x: reshape(x, [1] * 33), "f32[]")


def test_a_primitive_needs_all_its_rules():
    with pytest.raises(TypeError, match="lacks infer, reference, samples, element"):
        primitive(Kind.VIEW)(type("Bare", (Primitive,), {}))


@pytest.mark.parametrize(("flag", "expected"), [(True, [-1, -2]), (False, [3, 4])])
def test_branches_capture_different_values(flag, expected):
    graph = build(lambda c, x, y: cond(c, lambda: [e.neg(x)], lambda: [y]), "bool[]", "i64[n]", "i64[n]")
    assert interpret(graph, [flag, [1, 2], [3, 4]])[0].tolist() == expected


def test_a_loop_gives_a_size():
    def function(limit):
        (power,) = while_loop(lambda v: e.less(v[0], limit), lambda v: [e.mul(v[0], 2)], [constant(1)])
        return iota(as_dim(power))

    assert interpret(build(function, "i64[]"), [5])[0].tolist() == list(range(8))
