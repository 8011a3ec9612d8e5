"""Copies of the user's functions, which share their code but see stand-ins for globals, cells and defaults."""

import builtins
import dis
import os
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from zimt.frontends.numpy.dispatch import refuse_change
from zimt.frontends.numpy.guards import Guards, Source
from zimt.frontends.numpy.proxies import MISSING, Adopt


class TracedGlobals(dict[str, Any]):
    """Reads never enter this dict, so what it holds was assigned by the traced code."""

    def __init__(self, source: Source, adopt: Adopt, builtin: Callable[[str], Any]) -> None:
        super().__init__(
            {name: source.obj[name] for name in ("__name__", "__package__", "__spec__") if name in source.obj}
        )
        self["__builtins__"] = {**vars(builtins), "__import__": builtin("__import__")}
        self.read: dict[str, Any] = {}
        self._source, self._adopt, self._builtin = source, adopt, builtin

    def __missing__(self, name: str) -> Any:
        if name not in self.read:
            defined = name in self._source.obj or self._source.pin_membership(name)
            self.read[name] = self._adopt(self._source.item(name).named(name)) if defined else self._builtin(name)
        return self.read[name]


class FunctionCopies:
    def __init__(self, guards: Guards, adopt: Adopt, builtin: Callable[[str], Any]) -> None:
        self._guards, self._adopt, self._builtin = guards, adopt, builtin
        self._globals: dict[int, TracedGlobals] = {}
        self._copies: list[tuple[FunctionType, dict[str, Any]]] = []  # each with its variables as they began

    def empty_copy(self, source: Source) -> FunctionType:
        """A copy that `fill` has yet to complete, so that a function can refer to itself."""
        function = source.obj
        if not source.is_constant:  # by its parts: a lambda that is made anew for each call is the same function
            source.attribute("__code__").pin_identity()
            source.attribute("__globals__").pin_identity()
        scope = function.__globals__
        if id(scope) not in self._globals:
            self._globals[id(scope)] = TracedGlobals(self._guards.root(scope, ""), self._adopt, self._builtin)
        cells = tuple(CellType() for _ in function.__code__.co_freevars)
        return FunctionType(function.__code__, self._globals[id(scope)], function.__name__, None, cells)

    def fill(self, copy: FunctionType, source: Source) -> None:
        function, code = source.obj, copy.__code__
        for position, (name, cell) in enumerate(zip(code.co_freevars, copy.__closure__ or (), strict=True)):
            original = function.__closure__[position]
            if _contents(original) is not MISSING:
                held = (
                    self._guards.root(original, "")
                    if source.is_constant
                    else source.attribute("__closure__").item(position)
                )
                cell.cell_contents = self._adopt(held.attribute("cell_contents").named(name))
        if function.__defaults__:
            names = code.co_varnames[: code.co_argcount][-len(function.__defaults__) :]
            defaults = zip(names, source.attribute("__defaults__").items(), strict=False)
            copy.__defaults__ = tuple(self._adopt(default.named(name)) for name, default in defaults)
        if function.__kwdefaults__:
            named = source.attribute("__kwdefaults__")
            copy.__kwdefaults__ = {name: self._adopt(named.item(name).named(name)) for name in named.obj}
        for name in vars(function):
            if not name.startswith("__"):
                setattr(copy, name, self._adopt(source.attribute(name)))
        self._copies.append((copy, _variables(copy)))

    def require_unchanged(self) -> None:
        """Assignments to globals, cells and functions' attributes pass no hook, so they are looked for afterwards."""
        changed = [
            name
            for scope in self._globals.values()
            for name, now in scope.items()
            if not name.startswith("__") and scope.read.get(name, MISSING) is not now
        ]
        for copy, before in self._copies:
            changed += [name for name, now in _variables(copy).items() if before.get(name, MISSING) is not now]
        for name in changed:
            refuse_change(name, next((at for copy, _ in self._copies for at in _stores(copy.__code__, name)), None))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _variables(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, map(_contents, function.__closure__ or ()), strict=True)
    return {**dict(cells), **vars(function)}


def _stores(code: CodeType, name: str) -> Iterator[str]:
    """The lines that assign to a name from outside the function."""
    for instruction in dis.get_instructions(code):
        stores = ("STORE_GLOBAL", "STORE_ATTR", *["STORE_DEREF"] * (name in code.co_freevars))
        if instruction.opname in stores and instruction.argval == name and instruction.positions:
            yield f"{os.path.basename(code.co_filename)}:{instruction.positions.lineno}"
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _stores(inner, name)
