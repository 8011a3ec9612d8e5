"""Ops that pick elements by their position."""

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.onnx.arguments import choose, scalar
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import indexing, matrices, searching
from zimt.ops.indexing import axis_iota
from zimt.ops.views import narrow, squeeze

_REDUCTIONS = {"none": None, "add": "add", "mul": "mul", "max": "max", "min": "min"}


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
        raise UnsupportedError("the last size of the indices decides a rank, so it must be fixed")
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
    return indexing.scatter(data, positions, updates, choose("reduction", reduction, _REDUCTIONS))


@op("ScatterND")
def scatter_nd(data: Value, indices: Value, updates: Value, reduction: str = "none") -> Value:
    return indexing.scatter(data, _coordinates(indices), updates, choose("reduction", reduction, _REDUCTIONS))


@op("Trilu")
def triangle(x: Value, k: Value | None = None, upper: int = 1) -> Value:
    return matrices.triangle(x, 0 if k is None else scalar(k), bool(upper))


@op("NonZero")
def nonzero(x: Value) -> Value:
    return searching.nonzero_table(x)
