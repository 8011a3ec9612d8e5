"""Ops that pick elements by their position."""

from collections.abc import Callable, Sequence
from functools import partial

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import choose, scalar
from zimt.frontends.onnx.provenance import ask_for
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import indexing, matrices, searching
from zimt.ops.arithmetic import floor_divide, floor_mod
from zimt.ops.indexing import axis_iota
from zimt.ops.sources import constant
from zimt.ops.views import narrow, squeeze
from zimt.shapes import dtypes


def _scatter_mean(data: Value, positions: Sequence[Value], updates: Value) -> Value:
    """Each term is divided before it is added, so that no sum overflows. Integers carry their remainders along."""
    if data.dtype == dtypes.boolean:
        raise ShapeError("bools have no mean")
    is_float = data.dtype in dtypes.FLOATS
    wide = dtypes.f64 if is_float else dtypes.u64 if data.dtype == dtypes.u64 else dtypes.i64
    counts = indexing.scatter(e.full(data.shape, 1, wide), positions, constant(1, wide), "add")

    def total(part: Callable[[Value, Value], Value]) -> Value:
        terms = part(e.cast(updates, wide), indexing.gather(counts, positions))
        return indexing.scatter(part(e.cast(data, wide), counts), positions, terms, "add")

    mean = total(e.div) if is_float else e.add(total(floor_divide), e.div(total(floor_mod), counts))
    return e.cast(mean, data.dtype)


_SCATTERS: dict[str, Callable[[Value, Sequence[Value], Value], Value]] = {
    "none": indexing.scatter,
    **{combine: partial(indexing.scatter, combine=combine) for combine in ("add", "mul", "max", "min")},
    "mean": _scatter_mean,
}


@op("Gather")
def gather(data: Value, indices: Value, axis: int = 0) -> Value:
    return indexing.take(data, indices, axis)


@op("GatherElements")
def gather_elements(data: Value, indices: Value, axis: int = 0) -> Value:
    return indexing.take_along_axis(data, indices, axis)


def _coordinates(indices: Value) -> list[Value]:
    """One index tensor for each position on the last axis."""
    if indices.rank == 0 or indices.shape[-1] == 0:
        raise ShapeError("the last axis of the indices must hold at least one coordinate")
    if not isinstance(count := indices.shape[-1], int):
        ask_for(count, "the last size of the indices decides a rank, so it must be fixed")
    return [squeeze(narrow(indices, -1, position, 1), [-1]) for position in range(count)]


@op("GatherND")
def gather_nd(data: Value, indices: Value, batch_dims: int = 0) -> Value:
    if not 0 <= batch_dims < min(data.rank, indices.rank):
        raise ShapeError(f"batch_dims is {batch_dims}, but must be less than both ranks")
    for axis in range(batch_dims):
        constraints().require(data.shape[axis], "==", indices.shape[axis], "the batch sizes differ")
    batch = [axis_iota(indices.shape[:-1], axis) for axis in range(batch_dims)]
    return indexing.gather(data, [*batch, *_coordinates(indices)])


@op("Scatter")
@op("ScatterElements")
def scatter_elements(data: Value, indices: Value, updates: Value, axis: int = 0, reduction: str = "none") -> Value:
    if data.rank != indices.rank:
        raise ShapeError(f"the indices must have the data's rank, {data.rank}, not {indices.rank}")
    positions = indexing.indices_along_axis(indices, axis)
    return choose("reduction", reduction, _SCATTERS)(data, positions, updates)


@op("ScatterND")
def scatter_nd(data: Value, indices: Value, updates: Value, reduction: str = "none") -> Value:
    return choose("reduction", reduction, _SCATTERS)(data, _coordinates(indices), updates)


@op("Trilu")
def triangle(x: Value, k: Value | None = None, upper: int = 1) -> Value:
    return matrices.triangle(x, 0 if k is None else scalar(k), bool(upper))


@op("NonZero")
def nonzero(x: Value) -> Value:
    return searching.nonzero_table(x)
