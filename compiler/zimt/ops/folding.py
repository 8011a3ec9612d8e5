"""Computes what is known while a graph is built: constants, and the contents of shape tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zimt.errors import InputError, ShapeError
from zimt.graph import Kind, Node, Value
from zimt.ops.elementwise import Cast, Elementwise, Select
from zimt.ops.indexing import Gather
from zimt.ops.reductions import Reduce
from zimt.ops.sources import MAX_CONTENTS, DimValue, constant, constant_array, contents, dim_value
from zimt.ops.views import Broadcast, concrete
from zimt.shapes import SymDim, dtypes
from zimt.shapes.dim import interval
from zimt.shapes.dtypes import Array


def fold(node: Node) -> Value | None:
    """The rewriter that every front end builds with."""
    if isinstance(node.op, DimValue) and not any(isinstance(dim, SymDim) for dim in node.op.dims):
        return constant(node.op.reference())
    if not node.inputs or node.op.kind is Kind.HOST or not node.op.folds:
        return None
    if not node.output.type.is_static or node.op.has_symbols:
        return None
    try:
        return _fold_constants(node) or _fold_contents(node)
    except InputError as error:
        raise ShapeError(str(error)) from None


def _known_array(value: Value) -> Array | None:
    """A constant, or a broadcast one, which takes no memory."""
    if isinstance(value.op, Broadcast) and value.type.is_static:
        inner = constant_array(value.operands[0])
        return None if inner is None else Broadcast(value.shape).reference(inner)
    return constant_array(value)


def _fold_constants(node: Node) -> Value | None:
    arrays = [array for value in node.inputs if (array := _known_array(value)) is not None]
    if len(arrays) < len(node.inputs):
        return None
    # Folding must not make the weights grow, nor read more than they hold.
    held = sum(np.prod([n for n, stride in zip(a.shape, a.strides, strict=True) if stride], dtype=int) for a in arrays)
    largest = max(*concrete([node.output.type.size]), *(array.size for array in arrays))
    if largest > max(held, MAX_CONTENTS) or (isinstance(node.op, Broadcast) and node.output.dtype in dtypes.FLOATS):
        return None
    with np.errstate(all="ignore"):
        return constant(node.op.reference(*arrays))


def _fold_contents(node: Node) -> Value | None:
    result = node.output
    if result.dtype not in dtypes.BITS or result.type.size > MAX_CONTENTS:  # type: ignore[operator]
        return None
    operands = [known for value in node.inputs if (known := contents(value)) is not None]
    dims = _apply_to_dims(node, operands) if len(operands) == len(node.inputs) else None
    if dims is None or any(dim is None for dim in dims.flat):
        return None
    least, greatest = dtypes.extremes(result.dtype)
    for dim in dims.flat:
        low, high = interval(dim)
        # Sizes are taken to fit 32 bits where a model casts them so; narrower types wrap.
        assumed_to_fit = isinstance(dim, SymDim) and result.dtype in (dtypes.i32, dtypes.i64)
        if not assumed_to_fit and (low < least or high > greatest):
            return None
    return dim_value(dims, result.dtype)


def _apply_to_dims(node: Node, operands: list[Array]) -> Array | None:
    op = node.op
    if isinstance(op, Elementwise):
        return _each(op.row.on_dims, operands) if op.row.on_dims else None
    if isinstance(op, Cast):
        return None if op.dtype == dtypes.boolean else operands[0]
    if isinstance(op, Select):
        return _each(lambda test, a, b: (a if test else b) if isinstance(test, int) else None, operands)
    if isinstance(op, Reduce) and op.combine in ("add", "mul"):
        return np.asarray((np.sum if op.combine == "add" else np.prod)(operands[0], op.axes, keepdims=True), object)
    if isinstance(op, Gather) and any(constant_array(index) is None for index in node.inputs[1:]):
        return None
    return op.reference(*operands) if op.kind in (Kind.VIEW, Kind.SPLICE) else None


def _each(function: Callable[..., Any], operands: list[Array]) -> Array:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)
