"""The table of ops. A converter is a function whose parameters are spelled as the op's schema spells them.

Inputs are passed by position, with None for one that is left out, and attributes by name. So an
argument that moved from an attribute to an input, such as `axes`, is one parameter. A converter
with the parameter `outputs` is told how many the node has, and one with `stream` gets a source of random keys.
A graph attribute arrives as a `Subgraph`.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias, TypeVar

from zimt.graph import Value

Converter: TypeAlias = Callable[..., Value | Sequence[Value]]
C = TypeVar("C", bound=Converter)

_REGISTERED: dict[str, dict[int, Converter]] = {}  # by op type, then by the first opset that it serves
_READERS: dict[Converter, Callable[..., object]] = {}


@cache
def _with_every_family() -> dict[str, dict[int, Converter]]:
    package = importlib.import_module("zimt.frontends.onnx.ops")
    for family in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(family.name)
    return _REGISTERED


class _Table(Mapping[str, Mapping[int, Converter]]):
    """A model of common ops does not wait for the other families to be imported."""

    def __getitem__(self, op_type: str) -> Mapping[int, Converter]:
        return _REGISTERED.get(op_type) or _with_every_family()[op_type]

    def __iter__(self) -> Iterator[str]:
        return iter(_with_every_family())

    def __len__(self) -> int:
        return len(_with_every_family())


CONVERTERS = _Table()


def op(op_type: str, since: int = 1) -> Callable[[C], C]:
    def register(converter: C) -> C:
        _REGISTERED.setdefault(op_type, {})[since] = converter
        return converter

    return register


def register_all(**converters: Converter) -> None:
    for op_type, converter in converters.items():
        op(op_type)(converter)


def takes_attributes_of(reader: Callable[..., object]) -> Callable[[C], C]:
    """For a converter that hands its other keywords on to a function that several ops share."""

    def extend(converter: C) -> C:
        _READERS[converter] = reader
        return converter

    return extend


def converter_for(op_type: str, opset: int) -> Converter | None:
    versions = CONVERTERS.get(op_type, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


@cache
def parameters_of(converter: Converter) -> frozenset[str]:
    functions = converter, _READERS.get(converter, converter)
    return frozenset(name for function in functions for name in inspect.signature(function).parameters)
