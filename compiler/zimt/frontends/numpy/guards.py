"""The Python that runs at every call: it finds a graph's inputs, and checks what tracing took for granted.

It is generated as straight-line code. Whatever comes from the user is bound as a constant, never pasted as source.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


class Program:
    """The text of one generated function, and the constants that it names."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def bind(self, constant: Any) -> str:
        name = self._names.setdefault(id(constant), f"c{len(self._names)}")
        self._constants[name] = constant
        return name

    def define(self, signature: str, body: Sequence[str]) -> Callable[..., Any]:
        scope = dict(self._constants)
        exec("\n ".join([f"def {signature}:", *body]), scope)
        return scope[signature.partition("(")[0]]  # type: ignore[no-any-return]


class Guards(Program):
    def __init__(self) -> None:
        super().__init__()
        self._variables: dict[str, str] = {}
        self._checked: set[str] = set()

    def root(self, obj: Any, label: str) -> Source:
        """An object that is the same at every call."""
        return Source(self, self.bind(obj), obj, label)

    def read(self, expression: str, obj: Any, label: str) -> Source:
        if expression not in self._variables:
            self._variables[expression] = f"v{len(self.lines)}"
            self.lines.append(f"{self._variables[expression]} = {expression}")
        return Source(self, self._variables[expression], obj, label)

    def apply(self, function: Callable[..., Any], *operands: Any) -> Source:
        """The result of a pure function on sources and constants."""
        codes = ", ".join(x.code if isinstance(x, Source) else self.bind(x) for x in operands)
        result = function(*(x.obj if isinstance(x, Source) else x for x in operands))
        return self.read(f"{self.bind(function)}({codes})", result, "")

    def fail_if(self, condition: str) -> None:
        if condition not in self._checked:
            self._checked.add(condition)
            self.lines.append(f"if {condition}: return None")

    def finish(self, inputs: Sequence[Source]) -> Callable[..., Any]:
        body = [*self.lines, f"return ({''.join(f'{source.code}, ' for source in inputs)})"]
        return self.define(
            "gather_inputs(args, kwargs)", ["try:", *(f" {line}" for line in body), "except Exception: return None"]
        )


@dataclass(eq=False)
class Source:
    """An object, and the way to find its counterpart at a later call."""

    guards: Guards
    code: str
    obj: Any
    label: str  # as the user would write it

    @property
    def is_constant(self) -> bool:
        return self.code.startswith("c")

    def item(self, key: Any) -> Source:
        return self.guards.read(f"{self.code}[{self.guards.bind(key)}]", self.obj[key], f"{self.label}[{key!r}]")

    def items(self) -> list[Source]:
        """The elements of a tuple or a list. Unpacking checks their number."""
        stem = f"v{len(self.guards.lines)}_"
        self.guards.lines.append(f"[{', '.join(f'{stem}{n}' for n in range(len(self.obj)))}] = {self.code}")
        return [Source(self.guards, f"{stem}{n}", item, f"{self.label}[{n}]") for n, item in enumerate(self.obj)]

    def attribute(self, name: str) -> Source:
        plain = type(name) is str and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        code = f"{self.code}.{name}" if plain else f"getattr({self.code}, {self.guards.bind(name)})"
        return self.guards.read(code, getattr(self.obj, name), f"{self.label}.{name}")

    def named(self, label: str) -> Source:
        return Source(self.guards, self.code, self.obj, label)

    def pin_identity(self) -> Any:
        if not self.is_constant:
            self.guards.fail_if(f"{self.code} is not {self.guards.bind(self.obj)}")
        return self.obj

    def pin_membership(self, key: Any) -> bool:
        found: bool = key in self.obj
        self.guards.fail_if(f"{self.guards.bind(key)} {'not in' if found else 'in'} {self.code}")
        return found

    def pin_type(self) -> None:
        if not self.is_constant:
            self.guards.fail_if(f"type({self.code}) is not {self.guards.bind(type(self.obj))}")

    def pin_value(self) -> Any:
        """Guard an immutable value, and give it."""
        if self.is_constant or self.obj is None or isinstance(self.obj, bool):
            return self.pin_identity()
        constant = self.guards.bind(self.obj)
        self.guards.fail_if(f"{self.code} is not {constant} and not {self.guards.bind(same)}({self.code}, {constant})")
        return self.obj


def same(a: Any, b: Any) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0, and holds for NaN."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float):
        return a.hex() == float.hex(b)
    return bool(a.tobytes() == b.tobytes() if isinstance(a, np.generic) else a == b)
