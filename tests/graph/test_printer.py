from textwrap import dedent

import numpy as np

from graph_helpers import build
from zimt.graph import Origin, constraints, user_op
from zimt.graph.printer import dump_graph
from zimt.ops import elementwise as e
from zimt.ops.control import as_dim, cond
from zimt.ops.reductions import reduce
from zimt.ops.sources import constant, iota
from zimt.ops.views import reshape
from zimt.shapes import dtypes


def test_attributes_and_constants():
    def function(x):
        total = reduce("add", reshape(x, [-1, 2]), [1], keepdims=True)
        return [e.cast(total, dtypes.bf16), constant([[1, 2], [3, 4]]), constant(np.zeros(9, np.float32))]

    assert str(build(function, "f32[n, 6]")) == dedent("""\
        graph(%0: f32[n, 6]):
          %1: f32[3*n, 2] = reshape(%0, shape=(3*n, 2))
          %2: f32[3*n, 1] = reduce(%1, combine='add', axes=(1,))
          %3: bf16[3*n, 1] = cast(%2, dtype=bf16)
          %4: i64[2, 2] = constant(value=[[1, 2], [3, 4]])
          %5: f32[9] = constant(value=...)
          return %3, %4, %5""")


def test_a_node_without_results():
    assert str(build(lambda size: iota(as_dim(size, "count")), "i64[]")) == dedent("""\
        graph(%0: i64[]):
          bind_dim(%0, dim=count0)
          %1: i64[count0] = iota(size=count0)
          return %1""")


def test_bodies():
    assert str(build(lambda c, x: cond(c, lambda: [e.neg(x)], lambda: [x]), "bool[]", "f32[n]")) == dedent("""\
        graph(%0: bool[], %1: f32[n]):
          %2: f32[n] = if(%0, %1)
            then = graph(%0: f32[n]):
              %1: f32[n] = neg(%0)
              return %1
            otherwise = graph(%0: f32[n]):
              return %0
          return %2""")


def test_the_exact_form_adds_what_compiling_reads():
    weight = np.ones((65, 2), np.float32).T

    def function(x):
        with user_op(Origin("reshape", "model.py:3")):
            constraints().require(x.shape[0], "<=", 512, "too long")
            return [reshape(x, [4, -1]), constant(weight), constant([-0.0, np.nan, -np.nan, 0.1], np.float32)]

    text, weights = dump_graph(build(function, "f32[n]"))
    assert text == dedent("""\
        zir 1
        symbol(n, most=512, multiple_of=4)
        imposed(n <= 512, reason='too long', origin='reshape at model.py:3')
        imposed(n == 4*(n//4), reason='a reshape cannot change the number of elements', origin='reshape at model.py:3')
        graph(%0: f32[n]):
          %1: f32[4, n//4] = reshape(%0, shape=(4, n//4)) {op='reshape', at='model.py:3'}
          %2: f32[2, 65] = constant(value=weights['w0']) {op='reshape', at='model.py:3'}
          %3: f32[4] = constant(value=[-0.0, nan, bits(0xffc00000), 0.1]) {op='reshape', at='model.py:3'}
          return %1, %2, %3
        """)
    assert list(weights) == ["w0"]
    assert weights["w0"] is weight
