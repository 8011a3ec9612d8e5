"""Reads the arguments of an op that are not data: sizes, axes and options."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.onnx.model import OnnxGraph, Unreadable
from zimt.frontends.onnx.provenance import ask_for
from zimt.graph import Value
from zimt.ops.control import as_dim
from zimt.ops.sources import constant_array, contents
from zimt.ops.views import narrow, reshape
from zimt.shapes import Dim
from zimt.shapes.dtypes import Array

Integers: TypeAlias = Value | Sequence[int]  # an input, or at older opsets an attribute
T = TypeVar("T")


class Subgraph(NamedTuple):
    """Calling it builds its nodes on the given inputs. A loop passes its counter as `iteration`."""

    graph: OnnxGraph
    captured: dict[str, Value | Unreadable | None]  # what it reads from the graphs around it
    build: Callable[..., list[Value]]

    def __call__(self, *inputs: Value, iteration: Value | None = None) -> list[Value]:
        return self.build(self.captured, inputs, iteration)


def known_dims(integers: Integers) -> list[Dim] | None:
    if not isinstance(integers, Value):
        return list(integers)
    array = constant_array(integers)
    array = contents(integers) if array is None else array
    return None if array is None else list(array.ravel().tolist())


def length_of(vector: Value) -> int:
    if not isinstance(vector.type.size, int):
        ask_for(vector.type.size, f"the length of {vector.type} decides a rank, so it must be fixed")
    return vector.type.size


def dims(integers: Integers, low: float = 0) -> list[Dim]:
    """An element that is known only at run time becomes a new symbol, which is at least `low`."""
    known = known_dims(integers)
    if known is not None:
        return known
    assert isinstance(integers, Value)
    vector = reshape(integers, [length_of(integers)])
    return [as_dim(narrow(vector, 0, position, 1), low=low) for position in range(length_of(vector))]


def fixed(integers: Integers | None, what: str) -> list[int]:
    """Integers that the graph's structure depends on. An argument that is left out has none."""
    if isinstance(integers, Value):
        return list(map(int, fixed_array(integers, what).flat))
    return list(integers or ())


def fixed_array(x: Value, what: str) -> Array:
    """A tensor that the graph's structure depends on. If it comes from small inputs, each value gets a variant."""
    if x.type.size == 0:
        return np.empty([size if isinstance(size, int) else 0 for size in x.shape], x.dtype)
    array, known = constant_array(x), contents(x)
    if array is not None:
        return array
    if known is None or not all(isinstance(dim, int) for dim in known.flat):
        ask_for(x, f"the {what} must be constant")
    return known.astype(x.dtype)


def scalar(x: Value) -> Value:
    """Exporters also write a scalar as a vector of one element."""
    return reshape(x, ())


def require_count(what: str, items: Sequence[object], count: int) -> None:
    if len(items) != count:
        raise ShapeError(f"the number of {what} is {len(items)}, but must be {count}")


def choose(attribute: str, choice: str, options: Mapping[str, T]) -> T:
    if choice not in options:
        raise UnsupportedError(f"{attribute}={choice!r} is not supported; the choices are {', '.join(options)}")
    return options[choice]
