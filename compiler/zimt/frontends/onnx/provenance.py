"""Finds the inputs of a model that a value is computed from, so that the driver can compile for their values."""

from typing import NoReturn

from zimt.errors import UnsupportedError, ValuesNeededError
from zimt.graph import Builder, Value, constraints, current
from zimt.ops.control import BindDim
from zimt.ops.sources import MAX_CONTENTS, DimValue
from zimt.shapes import Dim, symbols_of
from zimt.shapes.dim import interval
from zimt_runtime.signature import Port


def ask_for(wanted: Value | Dim, complaint: str) -> NoReturn:
    """Has the graph built again, with the small inputs that decide a value or a size as constants."""
    builders = [current()]
    while builders[-1].parent:
        builders.append(builders[-1].parent)
    inputs = builders[-1].graph.inputs
    roots = _roots(wanted, builders)
    if not roots or not all(root in inputs and _may_be_small(root) for root in roots):
        raise UnsupportedError(f"{complaint}, or come from small inputs alone")
    names = [str(value.name) for value in inputs if value in roots]
    raise ValuesNeededError(complaint, names, tuple(map(_port, inputs)))


def _roots(wanted: Value | Dim, builders: list[Builder]) -> set[Value]:
    """The inputs, of the model or of a loop's body, that it depends on."""
    known = constraints()
    outer = {inner: value for builder in builders for value, inner in builder.captured.items()}
    givers = {leaf: x for x in builders[-1].graph.inputs if x.rank == 1 for leaf in symbols_of(*x.shape)}
    for node in (node for builder in reversed(builders) for node in builder.graph.nodes):
        if isinstance(node.op, BindDim) and known.depends_on_data(node.op.dim):
            givers = dict.fromkeys(symbols_of(known.resolve(node.op.dim)), node.inputs[0]) | givers

    def giving(*dims: Dim) -> list[Value]:
        return [givers[leaf] for leaf in symbols_of(*map(known.resolve, dims)) if leaf in givers]

    seen: set[Value] = set()
    waiting = [wanted] if isinstance(wanted, Value) else giving(wanted)
    while waiting:
        value = waiting.pop()
        if value not in seen:
            seen.add(value)
            waiting += [outer[value]] if value in outer else value.operands
            waiting += giving(*value.shape, *(value.op.dims if isinstance(value.op, DimValue) else ()))
    return {value for value in seen if value.producer is None and value not in outer}


def _may_be_small(value: Value) -> bool:
    return (value.type.is_static or value.rank == 1) and interval(value.type.size)[0] <= MAX_CONTENTS


def _port(value: Value) -> Port:
    return Port(str(value.name), value.dtype, tuple(map(str, value.shape)), tuple(range(value.rank)), value.rank)
