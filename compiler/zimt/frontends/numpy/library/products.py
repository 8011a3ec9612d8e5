"""Products of vectors, matrices and tensors."""

import functools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.aliasing import ReadOnly
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.shaping import diagonal
from zimt.frontends.numpy.library.support import flattened, promote_arrays, require_rank
from zimt.frontends.numpy.operands import as_axes, as_axis, as_dtype, as_tracer, as_value, require_cast, ufunc_loop
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import products, splices, views
from zimt.ops.einsum import contract, parse


@implements(np.matmul, "linalg.matmul")
def matmul(a: Any, b: Any, /, out: None = None, *, dtype: Any = None, casting: Any = "same_kind") -> Value:
    operands, _ = ufunc_loop(np.matmul, [a, b], dtype, casting)
    return products.matmul(*operands)


@implements("matvec")
def matvec(a: Any, b: Any, /, out: None = None) -> Value:
    return vecdot(a, views.expand_dims(as_value(b), [-2]))


@implements("vecmat")
def vecmat(a: Any, b: Any, /, out: None = None) -> Value:
    return vecdot(views.expand_dims(as_value(a), [-1]), b, axis=-2)


@implements(np.vecdot, "linalg.vecdot")
def vecdot(a: Any, b: Any, /, out: None = None, *, axis: Any = -1, dtype: Any = None) -> Value:
    x, y = (views.move_axes(v, [as_axis(axis, v.rank)], [-1]) for v in ufunc_loop(np.vecdot, [a, b], dtype)[0])
    constraints().require(x.shape[-1], "==", y.shape[-1], "the contracted sizes differ")
    return contract([x, y], [range(-x.rank, 0), range(-y.rank, 0)], range(-max(x.rank, y.rank), -1))


def _contracted(x: Value, y: Value, x_axes: Sequence[int], y_axes: Sequence[int]) -> Value:
    if len(x_axes) != len(y_axes):
        raise ShapeError(f"{len(x_axes)} axes cannot be contracted with {len(y_axes)}")
    partners = dict(zip(y_axes, x_axes, strict=True))
    for theirs, ours in partners.items():
        constraints().require(x.shape[ours], "==", y.shape[theirs], "the contracted sizes differ")
    left, right = range(x.rank), [partners.get(axis, x.rank + axis) for axis in range(y.rank)]
    return contract([x, y], [left, right], [label for label in (*left, *right) if label not in x_axes])


@implements(np.tensordot, "linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    x, y = promote_arrays(a, b)
    ours, theirs = axes if isinstance(axes, list | tuple) else (range(-axes, 0), range(axes))
    return Tracer(_contracted(x, y, as_axes(ours, x.rank), as_axes(theirs, y.rank)))


@implements(np.dot, method=True)
def dot(a: Any, b: Any, out: None = None) -> Value:
    x, y = promote_arrays(a, b)
    return _contracted(x, y, [x.rank - 1], [max(y.rank - 2, 0)]) if x.rank and y.rank else _contracted(x, y, [], [])


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Value:
    x, y = promote_arrays(a, b)
    return _contracted(x, y, [x.rank - 1], [y.rank - 1]) if x.rank and y.rank else _contracted(x, y, [], [])


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Value:
    return inner(flattened(as_value(a)), flattened(as_value(b)))


@implements(np.outer, "linalg.outer")
def outer(a: Any, b: Any, out: None = None) -> Any:
    return call("multiply.outer", flattened(as_value(a)), flattened(as_value(b)))


@implements(np.kron)
def kron(a: Any, b: Any) -> Value:
    operands = promote_arrays(a, b)
    rank = max(x.rank for x in operands)
    x, y = (views.expand_dims(v, range(rank - v.rank)) for v in operands)
    blocks = contract([x, y], [range(0, 2 * rank, 2), range(1, 2 * rank, 2)], range(2 * rank))
    return views.reshape(blocks, map(operator.mul, x.shape, y.shape))


@implements(np.cross, "linalg.cross")
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Tracer:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = (views.move_axes(v, [int(k)], [-1]) for v, k in zip(promote_arrays(a, b), (axisa, axisb), strict=True))
    for vectors in x, y:
        constraints().require(vectors.shape[-1], "==", 3, "a cross product takes vectors of three")

    def term(i: int, j: int) -> Value:
        return e.mul(views.narrow(x, -1, i, 1), views.narrow(y, -1, j, 1))

    result = splices.concat([e.sub(term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))], -1)
    return Tracer(views.move_axes(result, [-1], [int(axisc)]), as_axis(axisc, result.rank) == result.rank - 1)


@implements(np.trace, method=True)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: None = None) -> Any:
    return call("sum", diagonal(a, offset, axis1, axis2), -1, dtype)


implements("linalg.trace")(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements("linalg.multi_dot")
def multi_dot(arrays: Any) -> Value:
    operands = promote_arrays(*arrays)
    for x in operands:
        require_rank(x, [1, 2])
    if operands[-1].rank == 1:
        return functools.reduce(lambda right, left: dot(left, right), reversed(operands))
    return functools.reduce(dot, operands)


@implements("linalg.matrix_power")
def matrix_power(a: Any, n: Any) -> Any:
    x, exponent = as_tracer(a), operator.index(n)
    rows, columns = (x.value.shape[as_axis(axis, x.ndim)] for axis in (-2, -1))
    constraints().require(rows, "==", columns, "the matrix must be square")
    if exponent < 0:
        raise UnsupportedError("a negative power of a matrix is not supported")
    if exponent < 2:
        return x if exponent else views.broadcast_to(call("eye", rows, dtype=x.dtype).value, x.value.shape)
    half = matrix_power(matmul(x, x), exponent // 2)
    return matmul(half, x) if exponent % 2 else half


def _equation(arguments: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    """In NumPy's other form, each operand is followed by a list of its labels."""
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    letters = string.ascii_uppercase + string.ascii_lowercase

    def spelt(labels: Any) -> str:
        return "".join("..." if label is Ellipsis else letters[label] for label in labels)

    output = f"->{spelt(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelt, arguments[1::2])) + output, arguments[:-1:2]


@implements(np.einsum)
def einsum(*arguments: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Tracer:
    equation, operands = _equation(arguments)
    values = list(map(as_value, operands))
    inputs, output = parse(equation, [x.rank for x in values])
    if len(values) == 1 and output and set(output) == set(inputs[0]):  # nothing is summed, and NumPy gives a view
        if len(output) == values[0].rank:
            return as_tracer(operands[0]).transposed(map(inputs[0].index, output))
        return as_tracer(operands[0]).view_by(ReadOnly(lambda x: contract([x], inputs, output)))
    for x in values if dtype is not None else ():
        require_cast(x.dtype, as_dtype(dtype), casting)
    values = promote_arrays(*values) if dtype is None else [as_value(x, dtype) for x in values]
    return Tracer.result(contract(values, inputs, output), row_major=False)
