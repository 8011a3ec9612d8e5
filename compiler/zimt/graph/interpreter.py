"""Runs a graph in NumPy, one node at a time. It is for checking; no compiled result comes from it."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar

import numpy as np

from zimt.errors import InputError
from zimt.graph.core import Graph, Node, Value
from zimt.graph.primitive import Kind
from zimt.shapes import Dim, evaluate, symbols_of
from zimt.shapes.dim import SEED, split_linear
from zimt.shapes.dtypes import Array

_sizes: ContextVar[dict[str, int]] = ContextVar("sizes")

# Sees the results of each node outside bodies, and gives those that the run goes on with.
Visitor = Callable[[Node, Sequence[Array]], Sequence[Array]]


def interpret(graph: Graph, arguments: Sequence[Array], visit: Visitor = lambda node, results: results) -> list[Array]:
    """The outputs. The body of a control-flow op sees the sizes of the graph around it."""
    sizes = {SEED.name: random.getrandbits(63)} | _sizes.get({})
    token = _sizes.set(sizes)
    try:
        return _run(graph, [np.asarray(argument) for argument in arguments], sizes, visit)
    finally:
        _sizes.reset(token)


def bind(dim: Dim, actual: int) -> None:
    """Solve `dim == actual` for the one symbol in it that has no size yet, if there is one."""
    sizes = _sizes.get()
    rest = evaluate(dim, sizes)
    for leaf in symbols_of(rest):
        factor, offset = split_linear(rest, leaf)
        if isinstance(factor, int) and isinstance(offset, int) and factor:
            sizes[leaf.name] = (actual - offset) // factor * leaf.divisor


def size_now(dim: Dim) -> Dim:
    return evaluate(dim, _sizes.get())


def _run(graph: Graph, arguments: Sequence[Array], sizes: Mapping[str, int], visit: Visitor) -> list[Array]:
    given = dict(zip(graph.inputs, arguments, strict=True))
    written = {node.inputs[0] for node in graph.nodes if node.op.kind is Kind.WRITE}
    values = {value: array.copy() if value in written else array for value, array in given.items()}
    last_reader = {value: node for node in graph.nodes for value in node.inputs}
    kept = {*graph.inputs, *graph.outputs}

    def concrete(dim: Dim) -> Dim:
        return evaluate(graph.constraints.resolve(dim), sizes)

    def fits(value: Value) -> bool:
        return (values[value].dtype, values[value].shape) == (value.dtype, tuple(map(concrete, value.shape)))

    for value, argument in values.items():
        for dim, actual in zip(value.shape, argument.shape, strict=False):
            bind(dim, actual)
    for node in graph.nodes:
        operands = [values[value] for value in node.inputs]
        if node.op.kind is Kind.WRITE:
            operands[0] = given[node.inputs[0]]
        with np.errstate(all="ignore"):
            results = node.op.with_dims(concrete).reference(*operands)
        results = results if isinstance(results, tuple) else (results,)
        values.update(zip(node.outputs, visit(node, list(map(np.asarray, results))), strict=True))
        assert all(map(fits, node.outputs)), f"{node.op.name} inferred {[value.type for value in node.outputs]}"
        for value in {*node.inputs, *node.outputs} - kept:
            if last_reader.get(value, node) is node:
                del values[value]
    for value in graph.inputs:
        if not fits(value):
            raise InputError(f"{value.name}: {values[value].dtype}{list(values[value].shape)} is not {value.type}")
    return [values[value] for value in graph.outputs]
