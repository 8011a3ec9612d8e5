"""Diagonals and triangles of the last two axes."""

from zimt.errors import ShapeError
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.indexing import axis_iota, gather
from zimt.ops.sources import iota
from zimt.ops.views import move_axes
from zimt.shapes import Dim, dim_max, dim_min


def diagonal_numbers(rows: Dim, columns: Dim) -> Value:
    """Which diagonal each element of a matrix is on: 0 for the main one, and positive above it."""
    return e.sub(axis_iota((rows, columns), 1), axis_iota((rows, columns), 0))


def triangle(x: Value, limit: e.Argument, upper: bool) -> Value:
    """Zeros beyond the diagonal numbered `limit`."""
    if x.rank < 2:
        raise ShapeError("the input must have at least two axes")
    numbers = diagonal_numbers(*x.shape[-2:])
    return e.select(e.less_equal(limit, numbers) if upper else e.less_equal(numbers, limit), x, 0)


def diagonal(x: Value, first: int, second: int, offset: Dim = 0) -> Value:
    """The two axes give way to a last one, along the diagonal."""
    x = move_axes(x, [first, second], [0, 1])
    row, column = dim_max(-offset, 0), dim_max(offset, 0)
    steps = iota(dim_max(dim_min(x.shape[0] - row, x.shape[1] - column), 0))
    return move_axes(gather(x, [steps if start == 0 else e.add(steps, start) for start in (row, column)]), [0], [-1])
