"""Recognises a matrix whose rows are made of contiguous runs, as the windows of an image are.

A schedule can read such a matrix where it lies, given the address of each run.
"""

from typing import NamedTuple

from zimt.kernel.expr import Axis, Expr, Form, rewrite
from zimt.kernel.fused import quotients_in
from zimt.shapes import Shape, ceil_div
from zimt.shapes.dim import Substitution, atoms_of, leaves_of, slope


class Runs(NamedTuple):
    number: Axis  # which run of the row
    position: Axis  # within the run
    load: Expr  # in terms of those two
    conditions: Shape  # a run exists where all are at least 0
    fill: Expr | None  # the constant that the other runs are made of


def runs_of_left(product: Expr) -> Runs | None:
    """The longest runs that the rows of a product's left matrix can be cut into."""
    operand, (axis,) = product.args[0], atoms_of(product.dims[0])
    assert isinstance(axis, Axis)
    load = operand.args[0] if operand.form is Form.GUARD and operand.args[1].form is Form.CONSTANT else operand
    if load.form is not Form.LOAD or load.children:
        return None
    cuts = [quotient.divisor for quotient in quotients_in(operand.dims + load.dims) if axis in quotient.leaves]
    for length in dict.fromkeys(cuts or [axis.extent]):
        if any(isinstance(leaf, Axis) for leaf in leaves_of(length)):
            continue
        number, position = Axis.of("run", ceil_div(axis.extent, length), True), Axis.of("along", length, True)
        (split,) = rewrite([operand], Substitution({axis: number.dim * length + position.dim}))
        runs = Runs(number, position, split, (), None)
        if split.form is Form.GUARD:
            runs = Runs(number, position, split.args[0], split.dims, split.args[1])
        is_contiguous = runs.load.form is Form.LOAD and slope(runs.load.dims[0], position) == 1
        if is_contiguous and not any(position in leaves_of(condition) for condition in runs.conditions):
            return runs
    return None
