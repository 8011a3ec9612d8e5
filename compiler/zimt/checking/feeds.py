"""Inputs that a program accepts: indices in range, and small positive numbers where they decide a size or divide."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from zimt.analysis.indices import index_limits
from zimt.analysis.sizes import Sizes, number
from zimt.analysis.subject import Subject
from zimt.errors import InputError
from zimt.graph import Graph, Kind, Value
from zimt.ops.control import BindDim
from zimt.shapes import dtypes, evaluate
from zimt.shapes.dtypes import Array
from zimt_runtime.arrays import Span, is_mask, random_array

Feed: TypeAlias = dict[str, Array]


class Feeds:
    def __init__(self, subject: Subject, ranges: Mapping[str, Span] | None = None) -> None:
        self._inputs, self._ranges = subject.inputs, ranges or {}
        self._limits, self._steering = index_limits(subject.graph), _steering(subject.graph)
        for name, span in self._ranges.items():
            if name not in self._inputs:
                raise InputError(f"ranges names {name!r}, but the inputs are: {', '.join(self._inputs) or 'none'}")
            if np.shape(span) != (2,) or not span[0] <= span[1]:
                raise InputError(f"ranges gives {name} as {span!r}, but takes a pair (least, most)")

    def needed_span(self, name: str, sizes: Sizes) -> Span | None:
        """None if any element will do."""
        value = self._inputs[name]
        if name in self._ranges:
            return self._ranges[name]
        if limits := [n for limit in self._limits.get(value, ()) if isinstance(n := evaluate(limit, sizes), int)]:
            return 0, max(min(min(limits) - 1, dtypes.extremes(value.dtype)[1]), 0)
        if value in self._steering:
            return (1, 3) if value.dtype in dtypes.INTEGERS else (0.25, 1)
        return None

    def attempts(self, sizes: Sizes, seed: int) -> Iterator[Feed]:
        """Varied elements first. The others are ever tamer, for a program that refuses those."""
        generator = np.random.default_rng([seed, *sizes.values()])

        def make(name: str, span: Span | None) -> Array:
            value = self._inputs[name]
            shape = [number(size, sizes) for size in value.shape]
            return random_array(name, value.dtype, shape, generator, self._ranges.get(name, span))

        def varied(name: str) -> Array:
            dtype, span = self._inputs[name].dtype, self.needed_span(name, sizes)
            if dtype in dtypes.FLOATS or name in self._ranges:
                return make(name, span)
            if is_mask(name) and self._inputs[name] not in self._limits:
                mask = make(name, (0, 1))
                np.atleast_1d(mask)[..., :1] = 1  # attention to nothing is not defined
                return mask
            return make(name, span or {"i": (-9, 9), "u": (0, 9), "b": (0, 1)}[dtype.kind])

        yield {name: varied(name) for name in self._inputs}
        if any(x.dtype in dtypes.BITS and name not in self._ranges for name, x in self._inputs.items()):
            for span in None, (1, 1), (0, 0):
                yield {
                    name: make(name, span) if x.dtype in dtypes.BITS else varied(name)
                    for name, x in self._inputs.items()
                }


def _steering(graph: Graph) -> set[Value]:
    """The numbers that a size, a count of iterations or an integer divisor is computed from."""
    steering: set[Value] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, BindDim) or not steering.isdisjoint(node.outputs):
            steering.update(x for x in node.inputs if x.dtype != dtypes.boolean)
        elif node.op.kind is Kind.HOST:
            steering.update(x for x in node.inputs if x.dtype in dtypes.INTEGERS)
        elif node.op.name in ("div", "rem") and node.output.dtype in dtypes.INTEGERS:
            steering.add(node.inputs[1])
    return steering
