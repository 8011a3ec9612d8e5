"""Reductions, running reductions and sorting."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel.expr import Expr, Form, apply, identity
from zimt.ops.elementwise import FUNCTIONS, bit_or, cast, div, equal, mul, not_equal, select, sub, widen
from zimt.ops.indexing import axis_iota
from zimt.ops.views import concrete, move_axes, normalize_axes, normalize_axis, squeeze
from zimt.shapes import Shape, TensorType, dtypes, product
from zimt.shapes.dtypes import Array

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _require_combinable(combine: str, x: TensorType) -> None:
    if x.dtype not in FUNCTIONS[combine].accepts - dtypes.HALVES:
        raise ShapeError(f"{combine} does not reduce {dtypes.NAMES[x.dtype]}")


@primitive(Kind.REDUCTION)
class Reduce(Primitive):
    """Combines by add, mul, max or min. The axes stay, with size 1; over nothing, the result is the identity."""

    combine: str
    axes: tuple[int, ...]
    samples = (
        *(
            Sample(f"{dtype}[n, m]", combine=c, axes=(axis,))
            for dtype in ("f32", "i8")
            for c in _UFUNCS
            for axis in (0, 1)
        ),
        Sample("bool[n, 3, m]", combine="max", axes=(0, 2)),
        Sample("f64[n, m]", combine="add", axes=(0, 1)),
    )

    def infer(self, x: TensorType) -> TensorType:
        _require_combinable(self.combine, x)
        return x.with_shape(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def reference(self, x: Array) -> Array:
        wide = dtypes.f64 if x.dtype in dtypes.FLOATS else x.dtype
        total = _UFUNCS[self.combine].reduce(x, self.axes, wide, keepdims=True, initial=identity(self.combine, x.dtype))
        return np.asarray(total).astype(x.dtype)


@primitive(Kind.SPLICE)
class UnrolledReduce(Reduce):
    """Over a few elements, which fusion then treats as elementwise work."""

    samples = (Sample("f32[n, 3]", combine="add", axes=(1,)), Sample("i8[2, n, 2]", combine="max", axes=(0, 2)))

    def element(self, index: Shape, x: Operand) -> Expr:
        choices = (
            range(*concrete([size])) if axis in self.axes else [index[axis]] for axis, size in enumerate(x.shape)
        )
        terms = (x[position] for position in itertools.product(*choices))
        return functools.reduce(self._with_term, terms)

    def _with_term(self, total: Expr, term: Expr) -> Expr:
        if (self.combine, term.form, term.detail) == ("add", Form.APPLY, "mul") and term.dtype in dtypes.FLOATS:
            return apply("fma", term.dtype, *term.args, total)
        return apply(self.combine, term.dtype, total, term)


@primitive(Kind.OPAQUE)
class Scan(Primitive):
    """The running result of a reduction, each element included in its own."""

    combine: str
    axis: int
    samples = (Sample("f32[n, m]", combine="add", axis=1), Sample("i32[n, m]", combine="max", axis=0))

    def infer(self, x: TensorType) -> TensorType:
        _require_combinable(self.combine, x)
        return x

    def reference(self, x: Array) -> Array:
        return _UFUNCS[self.combine].accumulate(x, self.axis, x.dtype)


@primitive(Kind.OPAQUE)
class Sort(Primitive):
    """Sorts the last axis: ascending, stable, NaN last. It gives the elements, or where they came from."""

    positions: bool
    samples = (Sample("f32[n, m]", positions=False), Sample("i8[n, m]", positions=True))

    def infer(self, x: TensorType) -> TensorType:
        return x.with_dtype(dtypes.i64) if self.positions else x

    def reference(self, x: Array) -> Array:
        return np.argsort(x, kind="stable") if self.positions else np.sort(x, kind="stable")


def reduce(combine: str, x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
    """Over all axes unless some are given. On bool, max is `any` and min is `all`."""
    chosen = tuple(sorted(normalize_axes(range(x.rank) if axes is None else axes, x.rank)))
    result = cast(emit(Reduce(combine, chosen), widen(x)), x.dtype) if chosen else x
    return result if keepdims else squeeze(result, chosen)


def mean(x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
    chosen = normalize_axes(range(x.rank) if axes is None else axes, x.rank)
    total = reduce("add", widen(x), chosen, keepdims)
    return cast(div(total, product(x.shape[axis] for axis in chosen)), x.dtype)


def variance(x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
    chosen = tuple(axes)
    deviation = sub(widen(x), mean(widen(x), chosen, keepdims=True))
    return cast(mean(mul(deviation, deviation), chosen, keepdims), x.dtype)


def arg_extreme(combine: str, x: Value, axis: int, keepdims: bool = False, last: bool = False) -> Value:
    """Where the first (or last) max or min stands. A NaN beats every number."""
    axis = normalize_axis(axis, x.rank)
    constraints().require(x.shape[axis], ">=", 1, f"an empty axis has no {combine}")
    hit = equal(x, reduce(combine, x, [axis], keepdims=True))
    if x.dtype in dtypes.FLOATS:
        hit = bit_or(hit, not_equal(x, x))
    pick = "max" if last else "min"
    return reduce(pick, select(hit, axis_iota(x.shape, axis), identity(pick, dtypes.i64)), [axis], keepdims)


def scan(combine: str, x: Value, axis: int) -> Value:
    return cast(emit(Scan(combine, normalize_axis(axis, x.rank)), widen(x)), x.dtype)


def sort(x: Value, axis: int, positions: bool = False) -> Value:
    result = move_axes(emit(Sort(positions), move_axes(widen(x), [axis], [-1])), [-1], [axis])
    return result if positions else cast(result, x.dtype)
