"""Ops that give a tensor another shape."""

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import Integers, dims, fixed, known_dims, length_of, require_count
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import views
from zimt.ops.control import as_dim, bind_dim
from zimt.ops.reductions import reduce
from zimt.ops.sources import dim_value
from zimt.shapes import Dim, dim_min, product


@op("Identity")
def identity(x: Value) -> Value:
    return x


@op("Reshape")
def reshape(x: Value, shape: Value, allowzero: int = 0) -> Value:
    sizes = known_dims(shape)
    if sizes is None:
        return views.reshape(x, dims(_resolved_at_run_time(x, shape, allowzero)))
    if not allowzero:
        if 0 in sizes[x.rank :]:
            raise ShapeError(f"a 0 in {sizes} copies an axis that the input does not have")
        sizes[: x.rank] = map(_copied_if_zero, sizes, x.shape)
    return views.reshape(x, sizes)


def _copied_if_zero(size: Dim, original: Dim) -> Dim:
    """A 0 stands for the input's size. A symbol that could be such a 0 is checked, which keeps shapes simple."""
    known = constraints()
    if size == original or (known.example(size) == 0 and known.decide(size, "==", 0)):
        return original
    if not isinstance(size, int):
        known.require(dim_min(original, 1), "<=", size, "a computed size is 0, which would copy the input's size")
    return size


def _resolved_at_run_time(x: Value, shape: Value, allowzero: int) -> Value:
    """The target, with real sizes in the place of 0 and -1."""
    rank = length_of(shape)
    shape = views.reshape(shape, [rank])
    if not allowzero:
        shape = e.select(e.equal(shape, 0), dim_value((*x.shape, *[0] * rank)[:rank]), shape)
    inferred = e.div(x.type.size, e.absolute(reduce("mul", shape)))
    return e.select(e.equal(shape, -1), inferred, shape)


@op("Flatten")
def flatten(x: Value, axis: int = 1) -> Value:
    cut = axis if axis == x.rank else views.normalize_axis(axis, x.rank)
    return views.reshape(x, [product(x.shape[:cut]), product(x.shape[cut:])])


@op("Squeeze")
def squeeze(x: Value, axes: Integers | None = None) -> Value:
    if axes is not None:
        return views.squeeze(x, fixed(axes, "axes"))
    known = constraints()
    for size in x.shape:
        if known.example(size) == 1:
            known.specialize(size)
        else:
            known.require(size, "!=", 1, "without axes, a size that varies must not be 1, as the rank would change")
    return views.reshape(x, [size for size in x.shape if size != 1])


@op("Unsqueeze")
def unsqueeze(x: Value, axes: Integers) -> Value:
    return views.expand_dims(x, fixed(axes, "axes"))


@op("Transpose")
def transpose(x: Value, perm: tuple[int, ...] | None = None) -> Value:
    return views.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@op("Expand")
def expand(x: Value, shape: Value) -> Value:
    if known_dims(shape) is not None:
        return views.broadcast_to(x, views.broadcast_shapes(x.shape, tuple(dims(shape))))
    # A run-time 1 keeps the input's size, so only the axes of size 1 get new symbols.
    rank = max(x.rank, length_of(shape))
    x = views.expand_dims(x, range(rank - x.rank))
    target = list(x.shape)
    for position, axis in enumerate(range(rank - length_of(shape), rank)):
        wanted = views.narrow(views.reshape(shape, [-1]), 0, position, 1)
        if target[axis] == 1:
            target[axis] = as_dim(wanted)
        else:
            bind_dim(e.select(e.equal(wanted, 1), target[axis], wanted), target[axis])
    return views.broadcast_to(x, target)


@op("Tile")
def tile(x: Value, repeats: Value) -> Value:
    counts = dims(repeats)
    require_count("repeats", counts, x.rank)
    return views.tile(x, counts)
