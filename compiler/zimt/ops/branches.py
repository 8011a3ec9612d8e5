"""Lets a branch need things of its sizes that hold only when it runs, such as `n == 1` or `n == m`."""

from collections.abc import Callable, Sequence

from zimt.graph import Value, constraints, current
from zimt.ops.control import bind_dim
from zimt.ops.sources import DimValue, contents, dim_value
from zimt.ops.views import strided_slice
from zimt.shapes import Dim, Symbol, substitute, symbols_of


def with_own_sizes(body: Callable[[list[Value]], Sequence[Value]], outer: Sequence[Value]) -> list[Value]:
    """An equality replaces a symbol everywhere, so the body sees the outer values under symbols of its own.

    Those that it makes no demand on become the outer ones again. The others are bound, and so checked, in the branch.
    """
    known, graph = constraints(), current().graph
    leaves = known.by_age(symbols_of(*(known.resolve(dim) for value in outer for dim in _dims_in(value))))
    own = {leaf: known.fresh("n", leaf.low, leaf.high) for leaf in leaves}
    outer_of = {twin.name: leaf for leaf, dim in own.items() for twin in symbols_of(dim)}
    known.examples |= {name: size for name, leaf in outer_of.items() if (size := known.example(leaf.dim)) is not None}
    bindings = {}
    for leaf, dim in own.items():
        bind_dim(dim_value(leaf.dim), dim)
        bindings[leaf] = graph.nodes[-1]
    earlier, pairs = len(known.imposed), len(known.unstretched)
    results = body([_renamed(value, own) for value in outer])
    demanded = {leaf.name for fact in known.imposed[earlier:] for leaf in symbols_of(fact.left, fact.right)}
    stated = len(known.imposed)
    for name, leaf in outer_of.items():
        if name not in demanded:
            known.require(own[leaf], "==", leaf.dim, "")
            graph.nodes.remove(bindings[leaf])
    del known.imposed[stated:]  # they say nothing about the user's sizes

    def back(*dims: Dim) -> dict[Symbol, Dim]:
        return {twin: outer_of[twin.name].dim // twin.divisor for twin in symbols_of(*dims) if twin.name in outer_of}

    known.unstretched[pairs:] = [(substitute(a, back(a)), substitute(b, back(b))) for a, b in known.unstretched[pairs:]]
    return [_resized(value, back(*value.shape)) for value in results]


def _dims_in(value: Value) -> tuple[Dim, ...]:
    return value.op.dims if isinstance(value.op, DimValue) else value.shape


def _renamed(value: Value, names: dict[Symbol, Dim]) -> Value:
    dims = contents(value) if isinstance(value.op, DimValue) else None
    if dims is None:
        return _resized(value, names)
    dims.flat[:] = [substitute(dim, names) for dim in dims.flat]
    return dim_value(dims, value.dtype)


def _resized(value: Value, names: dict[Symbol, Dim]) -> Value:
    return strided_slice(value, [0] * value.rank, [1] * value.rank, [substitute(size, names) for size in value.shape])
