import random

import numpy as np
import pytest

from graph_helpers import build, op_names
from zimt.errors import ShapeError
from zimt.graph import interpret, verify
from zimt.ops import elementwise as e
from zimt.ops.folding import fold
from zimt.ops.indexing import gather, take
from zimt.ops.reductions import reduce
from zimt.ops.sources import constant, constant_array, contents, dim_value
from zimt.ops.splices import concat
from zimt.ops.views import broadcast_to, flip, narrow, transpose
from zimt.shapes import dtypes


def test_constants_fold():
    graph = build(lambda: e.sqrt(transpose(constant([[4.0, 9.0]]), (1, 0))), rewriter=fold)
    assert constant_array(graph.outputs[0]).tolist() == [[2], [3]]


def test_weights_do_not_grow():
    column, row = np.ones((100, 1), np.float32), np.ones((1, 100), np.float32)
    assert op_names(build(lambda: e.add(constant(column), constant(row)), rewriter=fold))[-1] == "add"


def test_shape_arithmetic_keeps_its_contents():
    def function(x):
        shape = dim_value(x.shape)
        return concat([e.div(narrow(shape, 0, 1, 2), 2), reduce("mul", shape, keepdims=True)], 0)

    graph = build(function, "f32[n, m, 6]", rewriter=fold)
    assert list(map(str, contents(graph.outputs[0]))) == ["m//2", "3", "6*m*n"]
    assert op_names(graph) == ["dim_value"]


def test_a_cast_that_may_wrap_is_not_folded():
    graph = build(lambda x: e.cast(dim_value(x.shape), dtypes.i8), "bool[n]", rewriter=fold)
    assert contents(graph.outputs[0]) is None
    assert interpret(graph, [np.zeros(200, bool)])[0].tolist() == [-56]


def test_a_broadcast_folds_once_its_symbol_is_fixed():
    def function(x, three):
        ones = broadcast_to(constant(1), x.shape)
        e.add(x, three)
        return e.neg(ones)

    assert constant_array(build(function, "f32[n]", "f32[3]", rewriter=fold).outputs[0]).tolist() == [-1] * 3


def test_a_constant_index_out_of_range_fails_while_building():
    with pytest.raises(ShapeError, match="index 5 is out of range for size 2"):
        build(lambda: gather(constant([1, 2]), [constant([5])]), rewriter=fold)


STEPS = [
    *(e.add, e.sub, e.mul, e.maximum, e.minimum),
    lambda a, b: e.div(a, e.maximum(b, 1)),
    lambda a, b: e.rem(a, e.maximum(b, 1)),
    lambda a, b: e.div(a, -2),
    lambda a, b: e.rem(a, 0),
    lambda a, b: e.neg(a),
    lambda a, b: e.absolute(a),
    lambda a, b: flip(a, [0]),
    lambda a, b: e.select(e.less(a, b), a, b),
    lambda a, b: e.cast(e.equal(a, b), dtypes.i64),
    lambda a, b: e.cast(e.maximum(e.less(a, b), e.less(b, 2)), dtypes.i64),
    lambda a, b: e.cast(e.cast(a, dtypes.u8), dtypes.i64),
    lambda a, b: take(concat([a, b], 0), constant([4, -1, 1]), 0),
    lambda a, b: e.add(a, reduce("add", b)),
]


@pytest.mark.parametrize("seed", range(4))
def test_folding_keeps_results(seed):
    def function(x):
        rng = random.Random(program)
        values = [dim_value(x.shape), constant([rng.randint(-4, 4) for _ in range(3)])]
        for _ in range(6):
            values.append(rng.choice(STEPS)(rng.choice(values), rng.choice(values)))
        return values

    for program in range(30 * seed, 30 * seed + 30):
        plain, folded = (build(function, "bool[n, m, 3]", rewriter=rewriter) for rewriter in (None, fold))
        verify(folded)
        assert len(folded.nodes) <= len(plain.nodes)
        for shape in (0, 0, 3), (1, 4, 3), (7, 0, 3), (5, 2, 3):
            x = np.zeros(shape, bool)
            np.testing.assert_array_equal(interpret(folded, [x]), interpret(plain, [x]), f"program {program}")
