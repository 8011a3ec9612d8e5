"""Composites whose sizes come from data."""

from zimt.graph import Value, constraints, current
from zimt.ops import elementwise as e
from zimt.ops.control import BindDim, as_dim
from zimt.ops.indexing import scatter, take
from zimt.ops.reductions import reduce, scan
from zimt.ops.sources import iota
from zimt.ops.views import broadcast_together, narrow, reshape
from zimt.shapes import Dim, dim_max, dim_min, dtypes
from zimt.shapes.types import row_major_strides


def count_true(mask: Value) -> Dim:
    """How many elements of a bool tensor are true. The same mask gives the same dim."""
    count = reduce("add", e.cast(reshape(mask, [mask.type.size]), dtypes.i64))
    for node in reversed(current().graph.nodes):
        if isinstance(node.op, BindDim) and node.inputs == (count,):
            return constraints().resolve(node.op.dim)
    return as_dim(count, "count")


def flat_nonzero(x: Value) -> Value:
    """The row-major positions of the elements that are not zero."""
    mask = e.cast(x, dtypes.boolean)
    count, flat = count_true(mask), reshape(mask, [x.type.size])
    # The zeros all go to one spare slot at the end.
    slots = e.select(flat, e.sub(scan("add", e.cast(flat, dtypes.i64), 0), 1), count)
    return narrow(scatter(e.full([count + 1], 0, dtypes.i64), [slots], iota(x.type.size)), 0, 0, count)


def nonzero(x: Value) -> list[Value]:
    """For each axis, the int64 coordinates of the elements that are not zero, in row-major order."""
    flat = flat_nonzero(x)
    quotients = [flat if stride == 1 else e.div(flat, stride) for stride in row_major_strides(x.shape)]
    return [e.rem(quotient, x.shape[axis]) if axis else quotient for axis, quotient in enumerate(quotients)]


def stretch_together(*values: Value) -> list[Value]:
    """As `broadcast_together`, but a size that comes from data also stretches where it turns out to be 1."""
    known = constraints()
    stretched = list(values)
    for axis in range(-max(value.rank for value in values), 0):
        sizes = list(dict.fromkeys(x.shape[axis] for x in stretched if x.rank >= -axis and x.shape[axis] != 1))
        if len(sizes) < 2 or not known.depends_on_data(*sizes):
            continue
        common: Dim = 1
        for size in sorted(sizes, key=known.depends_on_data):
            common = _common_size(common, size)
        for position, x in enumerate(stretched):
            if x.rank >= -axis and x.shape[axis] != common and known.depends_on_data(common, x.shape[axis]):
                stretched[position] = take(x, e.minimum(iota(common), x.shape[axis] - 1), axis)
    return broadcast_together(*stretched)


def _common_size(a: Dim, b: Dim) -> Dim:
    """Where only one of the sizes comes from data, it is `b`."""
    known = constraints()
    if a == 1 or not known.depends_on_data(b):
        return known.broadcast(a, b)
    if known.example(a) is not None and known.decide(a, "==", 1):
        return b
    if known.prove(a, "!=", 1):
        known.require((b - 1) * (b - a), "==", 0, "the sizes do not broadcast")
        return known.resolve(a)
    known.require((a - 1) * (b - 1) * (b - a), "==", 0, "the sizes do not broadcast")
    return known.resolve(dim_max(a, b) * dim_min(dim_min(a, b), 1))
