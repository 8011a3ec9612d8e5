"""Composites whose sizes come from data."""

import functools
from collections.abc import Iterable, Iterator

from zimt.graph import Graph, Kind, Node, Value, constraints, current, emit
from zimt.ops import elementwise as e
from zimt.ops.control import BindDim, as_dim
from zimt.ops.indexing import Gather, Scatter, scatter, take
from zimt.ops.reductions import reduce, scan
from zimt.ops.sources import iota
from zimt.ops.views import Broadcast, Slice, broadcast_to, broadcast_together, narrow, reshape, squeeze
from zimt.shapes import Dim, SymDim, dim_max, dim_min, dtypes, symbols_of
from zimt.shapes.types import row_major_strides


def count_true(mask: Value) -> Dim:
    """How many elements of a bool tensor are true. The same mask gives the same dim."""
    count = reduce("add", e.cast(reshape(mask, [mask.type.size]), dtypes.i64))
    for node in reversed(current().graph.nodes):
        if isinstance(node.op, BindDim) and node.inputs == (count,):
            return constraints().resolve(node.op.dim)
    return as_dim(count, "count")


def _slots(mask: Value) -> Value:
    """Where each element goes when those under the mask are packed. The others share one spare slot at the end."""
    flat = reshape(mask, [mask.type.size])
    return e.select(flat, e.sub(scan("add", e.cast(flat, dtypes.i64), 0), 1), count_true(mask))


def compress(data: Value, mask: Value) -> Value:
    """`data[mask]`, for a bool mask that has the shape of the leading axes."""
    count, rest = count_true(mask), data.shape[mask.rank :]
    rows = reshape(data, [mask.type.size, *rest])
    if rest:
        return take(rows, flat_nonzero(mask), 0)
    return narrow(scatter(e.full([count + 1], 0, data.dtype), [_slots(mask)], rows), 0, 0, count)


def uncompressed(packed: Value, mask: Value) -> Value | None:
    """`f(x, y)`, where `packed` is `f(x[mask], y[mask])` for an elementwise `f`. That needs no counting."""
    count, slots, rest = count_true(mask), _slots(mask), packed.shape[1:]

    @functools.cache
    def lift(part: Value) -> Value | None:
        op, operands = part.op, part.operands
        if op is None or part.shape != (count, *rest):
            return None
        if isinstance(op, Gather) and rest and operands[1:] == (flat_nonzero(mask),):
            if operands[0].shape[0] == mask.type.size:
                return reshape(operands[0], mask.shape + rest)
        elif isinstance(op, Slice) and op.starts == (0,) * part.rank and op.steps == (1,) * part.rank:
            (filled,) = operands
            if filled.op == Scatter(None) and filled.operands[2:] == (slots,) and filled.shape[1:] == rest:
                return reshape(filled.operands[1], mask.shape + rest)
        if isinstance(op, Broadcast) and operands[0].shape[0] == 1:
            return broadcast_to(squeeze(operands[0], [0]), mask.shape + rest)
        if op.kind is Kind.ELEMENTWISE and None not in (lifted := [lift(x) for x in operands]):
            return emit(op, *filter(None, lifted))
        return None

    return lift(packed)


def flat_nonzero(x: Value) -> Value:
    """The row-major positions of the elements that are not zero."""
    return compress(reshape(iota(x.type.size), x.shape), e.cast(x, dtypes.boolean))


def nonzero(x: Value) -> list[Value]:
    """For each axis, the int64 coordinates of the elements that are not zero, in row-major order."""
    flat = flat_nonzero(x)
    quotients = [flat if stride == 1 else e.div(flat, stride) for stride in row_major_strides(x.shape)]
    return [e.rem(quotient, x.shape[axis]) if axis else quotient for axis, quotient in enumerate(quotients)]


def drop_unused_counts(graph: Graph) -> bool:
    """Remove the bindings of the counts that nothing mentions, and say whether there were any."""
    known = graph.constraints
    counts = [node for node in graph.nodes if isinstance(node.op, BindDim) and known.depends_on_data(node.op.dim)]
    if not counts:
        return False
    dims = [dim for fact in known.imposed for dim in (fact.left, fact.right)]
    dims += _dims_in([node for node in graph.nodes if node not in counts])
    used = {leaf.name for leaf in symbols_of(*dims)}
    unused = [node for node in counts if used.isdisjoint(leaf.name for leaf in symbols_of(*_dims_in([node])))]
    graph.nodes = [node for node in graph.nodes if node not in unused]
    return bool(unused)


def _dims_in(nodes: Iterable[Node]) -> Iterator[Dim]:
    for node in nodes:
        yield from (size for value in node.outputs for size in value.shape)
        for attribute in vars(node.op).values():
            if isinstance(attribute, Graph):
                yield from _dims_in(attribute.nodes)
            yield from (
                x for x in (attribute if isinstance(attribute, tuple) else [attribute]) if isinstance(x, SymDim)
            )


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
