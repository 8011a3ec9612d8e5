"""Nested tuples, lists, dicts, named tuples and dataclasses, taken apart and put together again."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from zimt.frontends.numpy.capture import attributes, current_capture
from zimt.frontends.numpy.guards import Program
from zimt.frontends.numpy.namespaces import real_type
from zimt.frontends.numpy.proxies import LocalObject
from zimt.frontends.numpy.scalars import Number


@dataclass(frozen=True)
class Structure:
    """A leaf has no class. Something that is neither a leaf nor a container is kept, as the only key."""

    cls: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] | None = None

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.cls is None:
            return next(leaves)
        if self.children is None:
            return self.keys[0]
        items = [child.build(leaves) for child in self.children]
        capture = current_capture.get(None)
        if capture is None or issubclass(self.cls, list | dict | SimpleNamespace):
            return _assemble(self.cls, self.keys, items)
        if issubclass(self.cls, tuple):
            return _assemble(capture.constant(self.cls), self.keys, items)
        instance = capture.members(self.cls).new()
        vars(instance).update(zip(self.keys, items, strict=True))
        return instance

    def expression(self, program: Program, leaves: Iterator[str], kept: Callable[[Any], Any]) -> str:
        """Python that builds the tree from the expressions for its leaves."""
        if self.cls is None:
            return next(leaves)
        if self.children is None:
            return program.bind(kept(self.keys[0]))
        items = [child.expression(program, leaves, kept) for child in self.children]
        if self.cls is dict:
            return f"{{{', '.join(f'{program.bind(k)}: {item}' for k, item in zip(self.keys, items, strict=True))}}}"
        listed = "".join(f"{item}, " for item in items)
        if self.cls in (tuple, list):
            return f"({listed})" if self.cls is tuple else f"[{listed}]"
        return f"{program.bind(_assemble)}({program.bind(self.cls)}, {program.bind(self.keys)}, ({listed}))"

    def __str__(self) -> str:
        if self.cls is None or self.children is None:
            return repr(self.keys[0]) if self.cls else "array"
        names = [f"{key}=" for key in self.keys] or [""] * len(self.children)
        return f"{self.cls.__name__}({', '.join(f'{n}{child}' for n, child in zip(names, self.children, strict=True))})"


def flatten(tree: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def visit(node: Any) -> Structure:
        if is_leaf(node):
            leaves.append(node)
            return Structure()
        cls = real_type(node)
        if issubclass(cls, tuple | list):
            return Structure(cls, (), tuple(map(visit, node)))
        if issubclass(cls, dict) and not issubclass(cls, defaultdict):
            named = {key.concrete() if isinstance(key, Number) else key: node[key] for key in node}
        elif dataclasses.is_dataclass(cls) or cls is SimpleNamespace or isinstance(node, LocalObject):
            named = attributes(node)
        else:
            return Structure(cls, (node,))
        return Structure(cls, tuple(named), tuple(map(visit, named.values())))

    return leaves, visit(tree)


def _assemble(cls: Any, keys: Sequence[Any], items: Sequence[Any]) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, items)
    if issubclass(cls, list):
        return cls(items)
    if issubclass(cls, dict):
        return cls(dict(zip(keys, items, strict=True)))
    instance = cls.__new__(cls)  # its `__init__` ran while tracing
    for name, item in zip(keys, items, strict=True):
        object.__setattr__(instance, name, item)
    return instance
