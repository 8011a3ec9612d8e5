"""Determinants of the last two axes."""

from collections.abc import Sequence

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.control import while_loop
from zimt.ops.indexing import axis_iota, gather, unstack
from zimt.ops.networks import widened
from zimt.ops.reductions import arg_extreme, reduce
from zimt.ops.sources import iota
from zimt.ops.splices import pad
from zimt.ops.views import expand_dims, move_axes, reshape
from zimt.shapes import dtypes, product

_LARGEST_EXPANDED = 3


@widened
def determinant(x: Value) -> Value:
    if x.rank < 2:
        raise ShapeError("the input must have at least two axes")
    constraints().require(x.shape[-2], "==", x.shape[-1], "the matrices must be square")
    *batch, _, size = x.shape
    if isinstance(size, int) and 1 <= size <= _LARGEST_EXPANDED:
        return _by_cofactors([unstack(row, -1) for row in unstack(x, -2)])
    return reshape(_by_elimination(reshape(x, [product(batch), size, size])), batch)


def _by_cofactors(rows: Sequence[Sequence[Value]]) -> Value:
    top, *others = rows
    if not others:
        return top[0]
    minors = (_by_cofactors([[*row[:column], *row[column + 1 :]] for row in others]) for column in range(len(top)))
    total, *terms = map(e.mul, top, minors)
    for number, term in enumerate(terms):
        total = e.add(total, term) if number % 2 else e.sub(total, term)
    return total


def _by_elimination(matrices: Value) -> Value:
    """With partial pivoting. Rows are not swapped: a pivot's sign counts the unused rows above it."""
    count, size, _ = matrices.shape
    if not constraints().prove(size, ">=", 1):
        matrices = pad(matrices, [(0, 0), (0, 1), (0, 1)])  # so that there is something to index
    batch, rows = iota(count), axis_iota(matrices.shape[:2], 1)

    def eliminate(state: list[Value]) -> list[Value]:
        step, result, unused, matrices = state
        column = e.select(unused, gather(move_axes(matrices, [2], [0]), [step]), 0)
        chosen = arg_extreme("max", e.select(unused, e.absolute(column), -1), 1, keepdims=True)
        pivot_row = gather(matrices, [expand_dims(batch, [1]), chosen])
        pivot = reduce("add", e.select(e.equal(rows, chosen), column, 0), [1], keepdims=True)
        signs = e.select(e.bit_and(unused, e.less(rows, chosen)), -1, e.scalar(1, result.dtype))
        result = e.mul(result, e.mul(pivot, reduce("mul", signs, [1], keepdims=True)))
        factors = expand_dims(e.div(column, e.select(e.equal(pivot, 0), 1, pivot)), [2])
        unused = e.bit_and(unused, e.not_equal(rows, chosen))
        return [e.add(step, 1), result, unused, e.sub(matrices, e.mul(factors, pivot_row))]

    unused = e.full(matrices.shape[:2], True, dtypes.boolean)
    start = [e.scalar(0, dtypes.i64), e.full([count, 1], 1, matrices.dtype), unused, matrices]
    return while_loop(lambda state: e.less(state[0], size), eliminate, start)[1]
