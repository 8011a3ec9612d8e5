"""What every schedule does with axes: their sizes, ranges and points, and how a load steps along them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zimt.kernel.expr import Axis, Expr, Form
from zimt.kernel.ir import Operand, Val
from zimt.kernel.scope import Scope
from zimt.shapes import Dim, product
from zimt.shapes.dim import atoms_of, slope


class Range(NamedTuple):
    start: Val
    stop: Val

    @property
    def length(self) -> Val:
        return self.stop - self.start

    def part(self, start: Val, size: Operand) -> "Range":
        """The piece that begins at `start`."""
        return Range(start, (start + size).at_most(self.stop))


def span(scope: Scope, extent: Dim) -> Range:
    return Range(scope.b.constant(0), scope.dim(extent))


def size_of(axes: Iterable[Axis]) -> Dim:
    return product(axis.extent for axis in axes)


def contracted_axes(anchor: Expr) -> list[Axis]:
    return [axis for dim in anchor.dims for axis in atoms_of(dim) if isinstance(axis, Axis)]


def digits(number: Val, bases: Sequence[Val]) -> list[Val]:
    """Slowest first. The first digit, which needs no base, takes what the others leave."""
    found = []
    for base in reversed(bases):
        rest = number.unsigned_div(base.at_least(1))
        found.append(number - rest * base)
        number = rest
    return [number, *reversed(found)]


def unflattened(scope: Scope, axes: Sequence[Axis], flat: Val) -> Scope:
    """At point number `flat` of the axes."""
    return scope.at(dict(zip(axes, digits(flat, [scope.dim(axis.extent) for axis in axes[1:]]), strict=False)))


def is_strided(operand: Expr, *axes: Axis) -> bool:
    """Whether it is a plain load that steps evenly along the axes."""
    if operand.form is not Form.LOAD:
        return False
    steps = [slope(operand.dims[0], axis) for axis in axes]
    return all(step is not None and all(slope(step, axis) == 0 for axis in axes) for step in steps)


def is_transposed(load: Expr, rows: Axis, columns: Axis) -> bool:
    """Whether it is contiguous down the rows, and not along them."""
    return (
        is_strided(load, rows, columns)
        and slope(load.dims[0], rows) == 1
        and slope(load.dims[0], columns) not in (0, 1)
    )
