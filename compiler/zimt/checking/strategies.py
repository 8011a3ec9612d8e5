"""Hypothesis strategies for the sizes and inputs that a program takes."""

import math
from collections.abc import Mapping

import numpy as np
from hypothesis import strategies
from hypothesis.extra import numpy as arrays
from hypothesis.strategies import DrawFn, SearchStrategy

from zimt.analysis.sizes import Sizes, number
from zimt.analysis.subject import Subject
from zimt.checking.feeds import Feeds
from zimt.shapes import Symbol, dtypes
from zimt.shapes.dtypes import Array, DType
from zimt_runtime.arrays import Span


def sizes_of(subject: Subject, max_size: int) -> SearchStrategy[Sizes]:
    """A dim goes `max_size` steps past its least size, and further only where a constraint needs that."""
    space = subject.space

    def sizes(leaf: Symbol) -> SearchStrategy[int]:
        steps = strategies.integers(int(leaf.low), int(min(leaf.high, leaf.low + math.ceil(max_size / leaf.divisor))))
        return steps.map(lambda count: count * leaf.divisor)

    wanted = strategies.fixed_dictionaries({name: sizes(leaf) for name, leaf in space.symbols.items()})
    return wanted.map(lambda drawn: space.in_full(space.repaired(drawn) or space.near(1)))


def inputs_of(subject: Subject, max_size: int, ranges: Mapping[str, Span] | None) -> SearchStrategy[tuple[Array, ...]]:
    feeds, valid_sizes = Feeds(subject, ranges), sizes_of(subject, max_size)

    @strategies.composite
    def inputs(draw: DrawFn) -> tuple[Array, ...]:
        sizes = draw(valid_sizes)
        return tuple(
            draw(_arrays(x.dtype, tuple(number(size, sizes) for size in x.shape), feeds.needed_span(name, sizes)))
            for name, x in subject.inputs.items()
        )

    return inputs()


def _arrays(dtype: DType, shape: tuple[int, ...], span: Span | None) -> SearchStrategy[Array]:
    if dtype in dtypes.FLOATS:
        greatest = float(np.nextafter(np.array(np.inf, dtype), np.array(0, dtype)))
        floats = strategies.floats(*(span or (-greatest, greatest)))
        return arrays.arrays(np.float64, shape, elements=floats).map(lambda wide: wide.astype(dtype))
    integers = span and strategies.integers(int(span[0]), int(span[1])).map(dtype.type)
    return arrays.arrays(dtype, shape, elements=integers)
