"""Ops that make a tensor from attributes or sizes."""

from typing import Any

import numpy as np

from zimt.errors import ProgramError
from zimt.frontends.onnx.arguments import dims, known_dims, require_count, scalar
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import arange, floor_divide
from zimt.ops.control import as_dim
from zimt.ops.indexing import axis_iota
from zimt.ops.sources import constant, dim_value, iota
from zimt.ops.views import broadcast_to
from zimt.shapes import dtypes
from zimt.shapes.dtypes import Array


@op("Constant")
def literal(
    value: Any = None, value_int: Any = None, value_ints: Any = None, value_float: Any = None, value_floats: Any = None
) -> Value:
    forms = {None: [value], np.int64: [value_int, value_ints], np.float32: [value_float, value_floats]}
    given = [constant(form, dtype) for dtype in forms for form in forms[dtype] if form is not None]
    require_count("values", given, 1)
    return given[0]


@op("ConstantOfShape")
def constant_of_shape(shape: Value, value: Array | None = None) -> Value:
    return broadcast_to(scalar(constant(np.float32(0) if value is None else value)), dims(shape))


@op("Shape")
def shape_of(x: Value, start: int = 0, end: int | None = None) -> Value:
    return dim_value(x.shape[start:end])


@op("Size")
def size_of(x: Value) -> Value:
    return dim_value(x.type.size)


@op("Range")
def count(start: Value, limit: Value, delta: Value, stash_type: int = 1) -> Value:
    first, stop, step = (e.widen(scalar(x)) for x in (start, limit, delta))
    if known_dims(step) == [0]:
        raise ProgramError("delta cannot be zero")
    if start.dtype in dtypes.FLOATS:
        steps = e.ceil(e.div(e.cast(e.sub(stop, first), dtypes.f64), e.cast(step, dtypes.f64)))
    else:
        first, stop, step = (e.cast(x, dtypes.i64) for x in (first, stop, step))
        match [known_dims(x) for x in (first, stop, step)]:
            case [[low], [high], [int(stride)]]:
                return arange(low, high, stride, start.dtype)
        steps = e.neg(floor_divide(e.sub(first, stop), step))
    positions = iota(as_dim(e.maximum(e.cast(steps, dtypes.i64), 0)))
    return e.cast(e.add(e.mul(e.cast(positions, step.dtype), step), first), start.dtype)


@op("EyeLike")
def eye_like(x: Value, dtype: int | None = None, k: int = 0) -> Value:
    require_count("axes", x.shape, 2)
    on_diagonal = e.equal(e.sub(axis_iota(x.shape, 1), axis_iota(x.shape, 0)), k)
    return e.cast(on_diagonal, x.dtype if dtype is None else dtype_of(dtype))
