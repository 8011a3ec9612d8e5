"""Steps that many of NumPy's functions share."""

from collections.abc import Collection
from typing import Any

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.operands import as_axis, as_value, promote
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import control, reductions, views
from zimt.ops import elementwise as e
from zimt.shapes import dtypes


def promote_arrays(*operands: Any) -> list[Value]:
    """For a function that makes arrays of its operands first, so that Python numbers are not weak."""
    return promote(*map(as_value, operands))


def as_floats(x: Any) -> Value:
    value = as_value(x)
    return value if value.dtype in dtypes.FLOATS else e.cast(value, dtypes.f64)


def as_native_floats(x: Any) -> Value:
    """For a function in which NumPy does not count bfloat16 as a float."""
    value = as_value(x)
    return value if value.dtype.kind == "f" else e.cast(value, dtypes.f64)


def written(a: Any) -> Tracer:
    if not isinstance(a, Tracer) or a.is_scalar:
        raise UnsupportedError("the array that is written must be an argument, or be made or captured by traced code")
    return a


def as_mask(x: Any) -> Value:
    return as_value(x, dtypes.boolean)


def never_scalar(value: Value) -> Value | Tracer:
    return value if value.rank else Tracer(value)


def flattened(x: Value) -> Value:
    return views.reshape(x, [x.type.size])


def along(a: Any, axis: Any) -> tuple[Value, int]:
    """For a function that works on the flattened array unless it is given an axis."""
    x = as_value(a)
    x = flattened(x) if axis is None or x.rank == 0 else x
    return x, as_axis(0 if axis is None else axis, x.rank)


def listed(x: Any) -> list[Any]:
    """The items of a sequence, or the one thing that is none."""
    return list(x) if isinstance(x, list | tuple | range) or getattr(x, "ndim", 0) > 0 else [x]


def is_literal(x: Any, number: int) -> bool:
    """Unlike `==`, this guards no run-time number."""
    return type(x) in (int, float) and x == number


def same_shape(a: Value, b: Value) -> bool:
    """The answer is guarded."""
    return a.rank == b.rank and all(constraints().decide(n, "==", m) for n, m in zip(a.shape, b.shape, strict=True))


def require_option(name: str, given: Any, *supported: Any) -> None:
    if not any(given is option or (isinstance(given, str) and given == option) for option in supported):
        raise UnsupportedError(f"{name}={given!r} is not supported; use {' or '.join(map(repr, supported))}")


def require_rank(x: Value | Tracer, ranks: Collection[int]) -> None:
    rank = x.rank if isinstance(x, Value) else x.ndim
    if rank not in ranks:
        raise ShapeError(f"an array of rank {' or '.join(map(str, ranks))} is needed, not of rank {rank}")


def require_none(faults: Value, reason: str) -> None:
    """For data that NumPy rejects. Unless it is constant, it is checked at each call."""
    control.require_false(reductions.reduce("max", e.cast(faults, dtypes.boolean)), reason)
