"""A product with a small constant matrix, spelled out so that its zeros cost nothing."""

import numpy as np

from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops.views import replaced
from zimt.shapes import Shape, TensorType
from zimt.shapes.dtypes import Array


@primitive(Kind.SPLICE)
class Mix(Primitive):
    """Element i along the axis is the sum of `matrix[i][j]` times element j, over the factors that are not 0.

    A kernel computes all the elements along the axis at one point, so that they share their loads.
    """

    axis: int
    matrix: tuple[tuple[float, ...], ...]
    samples = (Sample("f32[n, 3, m]", axis=1, matrix=((1.0, 0.0, -1.0), (0.5, 2.0, 0.0))),)

    def infer(self, x: TensorType) -> TensorType:
        constraints().require(x.shape[self.axis], "==", len(self.matrix[0]), "the contracted sizes differ")
        return x.with_shape(replaced(x.shape, self.axis, len(self.matrix)))

    def reference(self, x: Array) -> Array:
        rows = [sum(factor * x.take(at, self.axis) for at, factor in enumerate(row) if factor) for row in self.matrix]
        return np.stack(rows, self.axis)

    def element(self, index: Shape, x: Operand) -> Expr:
        def from_row(number: int) -> Expr:
            if number == len(self.matrix) - 1:
                return self._sum(number, index, x)
            is_this_row = [number - index[self.axis]]
            return expr.guard(is_this_row, lambda: self._sum(number, index, x), lambda: from_row(number + 1))

        return from_row(0)

    def _sum(self, number: int, index: Shape, x: Operand) -> Expr:
        terms = [(factor, x[replaced(index, self.axis, at)]) for at, factor in enumerate(self.matrix[number]) if factor]
        (factor, total), *others = sorted(terms, key=lambda term: term[0] != 1)
        if factor != 1:
            total = expr.apply("mul", x.dtype, total, expr.constant(factor, x.dtype))
        for factor, term in others:
            total = expr.apply("fma", x.dtype, term, expr.constant(factor, x.dtype), total)
        return total


def mix(x: Value, matrix: Array, axes: tuple[int, ...]) -> Value:
    """Along each of the axes in turn. No row of the matrix is all zeros."""
    for axis in axes:
        x = emit(Mix(axis, tuple(map(tuple, matrix.tolist()))), x)
    return x
