from textwrap import dedent

import numpy as np

from graph_helpers import build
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
