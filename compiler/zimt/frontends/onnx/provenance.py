"""Finds the inputs and sizes of a model that a value is computed from, so that the driver can compile for them."""

from typing import NoReturn

from zimt.errors import UnsupportedError, ValuesNeededError
from zimt.graph import Builder, Value, constraints, current
from zimt.ops.control import BindDim, Resizing
from zimt.ops.sources import MAX_CONTENTS, DimValue
from zimt.shapes import Dim, Symbol, symbols_of
from zimt.shapes.dim import interval
from zimt_runtime.signature import Port


def ask_for(wanted: Value | Dim, complaint: str) -> NoReturn:
    """Has the graph built again, with the small inputs and the sizes that decide a value or a dim as constants."""
    raise request_for(wanted, complaint) or UnsupportedError(f"{complaint}, or come from small inputs and sizes alone")


def request_for(wanted: Value | Dim, reason: str) -> ValuesNeededError | None:
    """None if it depends on more than those."""
    builders = [current()]
    while builders[-1].parent:
        builders.append(builders[-1].parent)
    inputs = builders[-1].graph.inputs
    axes: dict[Symbol, tuple[str, int]] = {}
    for value in inputs:
        for axis, size in enumerate(value.shape):
            axes = dict.fromkeys(symbols_of(size), (str(value.name), axis)) | axes
    roots = _roots(wanted, builders)
    names = [str(value.name) for value in inputs if value in roots and _may_be_small(value)]
    sizes = [axis for leaf, axis in axes.items() if leaf in roots]
    if not roots or len(names) + len(sizes) < len(roots):
        return None
    return ValuesNeededError(reason, [*names, *sizes], tuple(map(_port, inputs)))


def _roots(wanted: Value | Dim, builders: list[Builder]) -> set[Value | Symbol]:
    """The inputs that it depends on, of the model or of a loop's body, and the symbols that no node gives."""
    known = constraints()
    sources: dict[Value | Symbol, tuple[Value, ...]] = {}
    for builder in reversed(builders):
        sources |= {inner: (value,) for value, inner in builder.captured.items()}
        for node in builder.graph.nodes:
            for leaf in _leaves_of(*_bound_by(node.op)):
                if known.depends_on_data(leaf.dim):
                    sources.setdefault(leaf, node.inputs)

    seen: set[Value | Symbol] = set()
    waiting: list[Value | Symbol] = [wanted] if isinstance(wanted, Value) else [*_leaves_of(wanted)]
    while waiting:
        item = waiting.pop()
        if item not in seen:
            seen.add(item)
            waiting += sources.get(item, ())
            if isinstance(item, Value):
                waiting += [
                    *item.operands,
                    *_leaves_of(*item.shape, *(item.op.dims if isinstance(item.op, DimValue) else ())),
                ]
    return {item for item in seen if item not in sources and (isinstance(item, Symbol) or item.producer is None)}


def _leaves_of(*dims: Dim) -> frozenset[Symbol]:
    return frozenset(symbols_of(*map(constraints().resolve, dims)))


def _bound_by(op: object) -> list[Dim]:
    if isinstance(op, Resizing):
        return [size for shape in op.shapes for size in shape]
    return [op.dim] if isinstance(op, BindDim) else []


def _may_be_small(value: Value) -> bool:
    return (value.type.is_static or value.rank == 1) and interval(value.type.size)[0] <= MAX_CONTENTS


def _port(value: Value) -> Port:
    return Port(str(value.name), value.dtype, tuple(map(str, value.shape)), tuple(range(value.rank)), value.rank)
