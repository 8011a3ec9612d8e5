"""Decides what traced code sees in the place of each object that it reaches, and guards that choice."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import enum
import functools
import os
import sys
import types
from contextvars import ContextVar
from typing import Any

import numpy as np

from zimt.frontends.numpy import namespaces
from zimt.frontends.numpy.arrays import is_array
from zimt.frontends.numpy.dispatch import Symbolic, refuse_change
from zimt.frontends.numpy.functions import FunctionCopies, TracedGlobals
from zimt.frontends.numpy.guards import Guards, Source
from zimt.frontends.numpy.inputs import Inputs
from zimt.frontends.numpy.namespaces import NumpyFunction, NumpyIndexer, StandIn, TypeStandIn, real, real_type
from zimt.frontends.numpy.proxies import (
    CACHED_FUNCTION,
    Adopt,
    DictProxy,
    FrozenList,
    FrozenSet,
    Instance,
    Members,
    ModuleProxy,
    Super,
    untrackable,
)

current_capture: ContextVar[Capture] = ContextVar("capture")

# The parts of the standard library whose functions depend on their arguments alone.
_PURE_MODULES = {
    *("abc", "bisect", "builtins", "cmath", "collections", "collections_abc", "contextlib", "copy", "dataclasses"),
    *("decimal", "enum", "fractions", "functools", "heapq", "inspect", "itertools", "json", "math", "numbers"),
    *("operator", "re", "statistics", "string", "textwrap", "types", "typing", "warnings"),
}
_OWN_PACKAGES = frozenset({"numpy", "ml_dtypes", "zimt", "zimt_runtime"})
_IMPURE = {
    "builtins": {"open", "input", "breakpoint"},
    "numpy": {
        *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap"),
        *("save", "savetxt", "savez", "savez_compressed"),
    },
}
_VALUE_TYPES = (int, float, complex, str, bytes, range, frozenset, enum.Enum, np.generic, np.dtype)
_VALUE_MODULES = frozenset({"decimal", "fractions", "operator", "re", "typing"})


def is_value(obj: Any) -> bool:
    """Whether an object is immutable, and holds nothing that needs a stand-in."""
    if type(obj) is tuple:
        return all(map(is_value, obj))
    if type(obj) is slice:
        return is_value((obj.start, obj.stop, obj.step))
    return (
        obj is None or obj is Ellipsis or issubclass(type(obj), _VALUE_TYPES) or type(obj).__module__ in _VALUE_MODULES
    )


def _module_of(obj: Any) -> str:
    if isinstance(obj, types.FunctionType):  # `functools.wraps` makes `__module__` say otherwise
        return str(obj.__globals__.get("__name__"))
    return obj.__name__ if isinstance(obj, types.ModuleType) else str(getattr(obj, "__module__", None))


def _is_library(module: str) -> bool:
    """Whether a module is one that runs as it is, and that nobody changes."""
    package = module.partition(".")[0]
    if package in _OWN_PACKAGES:
        return True
    file = getattr(sys.modules.get(package), "__file__", None)  # a user's `code.py` shadows the standard one
    return package in sys.stdlib_module_names and (file is None or file.startswith(os.path.dirname(os.__file__)))


def _is_pure(obj: Any, module: str) -> bool:
    package = module.partition(".")[0].lstrip("_")
    trusted = package in _PURE_MODULES or package in _OWN_PACKAGES
    impure = module.startswith("numpy.random") or getattr(obj, "__name__", "") in _IMPURE.get(package, ())
    return trusted and not impure


class Capture:
    def __init__(self, guards: Guards, inputs: Inputs) -> None:
        self.guards, self.inputs = guards, inputs
        self._functions = FunctionCopies(guards, self.captured, self._builtin)
        self._seen: dict[tuple[int, Adopt], tuple[Source, Any]] = {}
        self._members: dict[type, Members] = {}
        self._lists: list[tuple[FrozenList, list[Any]]] = []
        self._replacements: dict[Any, Any] = {
            **namespaces.REPLACEMENTS,
            builtins.__import__: self._import,
            builtins.super: self._super,
            builtins.type: namespaces.type_stand_in(type, self._type),
            copy.copy: self._copy,
            dataclasses.replace: self._replace,
        }

    def argument(self, source: Source) -> Any:
        """Numbers in arguments, and in their tuples, lists, dicts and dataclasses, are inputs like arrays."""
        obj = source.obj
        if type(obj) is float or (type(obj) is int and -(1 << 63) <= obj < 1 << 63):
            return self.inputs.number(source)
        if is_array(obj) and not isinstance(obj, str | bytes):
            return self.inputs.array(source)
        if isinstance(obj, tuple | list | dict) or dataclasses.is_dataclass(type(obj)):
            return self._shared(source, self.argument)
        return self.captured(source)

    def captured(self, source: Source) -> Any:
        """Arrays are inputs, and every other value is guarded."""
        obj = source.obj
        if is_value(obj):
            return source.pin_value()
        if isinstance(obj, Symbolic | StandIn | TypeStandIn):
            return obj
        if isinstance(obj, types.FunctionType) and type(obj.__globals__) is TracedGlobals:
            return obj
        return self._shared(source, self.captured)

    def constant(self, obj: Any) -> Any:
        return self.captured(self.guards.root(obj, getattr(obj, "__name__", type(obj).__name__)))

    def members(self, cls: type) -> Members:
        if cls not in self._members:
            self._members[cls] = Members(cls, self.guards, self.captured)
        return self._members[cls]

    def require_unchanged(self) -> None:
        self._functions.require_unchanged()
        for frozen, before in self._lists:  # C code, such as `heapq`, goes around a list's methods
            if list(map(id, frozen)) != list(map(id, before)):
                refuse_change(frozen.label)

    def _shared(self, source: Source, adopt: Adopt) -> Any:
        """One stand-in for each object, however it is reached."""
        if isinstance(source.obj, tuple):
            return self._tuple(source, adopt)
        key = id(source.obj), adopt
        if key not in self._seen:
            self._seen[key] = source, self._stand_in(source, adopt, key)
        first, stand_in = self._seen[key]
        if first.code != source.code:
            self.guards.fail_if(f"{source.code} is not {first.code}")
        return stand_in

    def _stand_in(self, source: Source, adopt: Adopt, key: tuple[int, Adopt]) -> Any:
        obj = source.obj
        if isinstance(obj, types.FunctionType):
            return self._function(source, key)
        if isinstance(obj, CACHED_FUNCTION):
            return adopt(source.attribute("__wrapped__"))
        if isinstance(obj, types.ModuleType):
            return self._module(source)
        if isinstance(obj, type):
            return self._class(source)
        if is_array(obj):
            return self.inputs.array(source)
        if type(obj) in (np.ufunc, object, type(np.sum)) or _is_builtin_function(obj):
            return self._library_object(source)
        source.pin_type()
        if isinstance(obj, types.MethodType):
            return types.MethodType(adopt(source.attribute("__func__")), adopt(source.attribute("__self__")))
        if isinstance(obj, functools.partial):
            function, args, keywords = (adopt(source.attribute(name)) for name in ("func", "args", "keywords"))
            return functools.partial(function, *args, **keywords)
        if isinstance(obj, list):
            frozen = FrozenList()
            frozen.label, self._seen[key] = source.label, (source, frozen)
            list.extend(frozen, self._elements(source, adopt))
            self._lists.append((frozen, list(frozen)))
            return frozen
        if isinstance(obj, dict | types.MappingProxyType):
            return DictProxy(source, adopt)
        if isinstance(obj, set):
            members = FrozenSet(self.guards.apply(frozenset, source).pin_value())
            members.label = source.label
            return members
        if isinstance(obj, np.finfo | np.iinfo) or any(obj is x for x in (np.s_, np.index_exp, NotImplemented)):
            return source.pin_identity()
        for name in ("r_", "c_", "mgrid", "ogrid"):
            if obj is getattr(np, name):
                return NumpyIndexer(source.pin_identity(), name)
        return self.members(type(obj)).proxy(source, adopt)

    def _function(self, source: Source, key: tuple[int, Adopt]) -> Any:
        function, module = source.obj, _module_of(source.obj)
        package, wrapped = module.partition(".")[0], vars(function).get("__wrapped__")
        # `functools.wraps` hands the mark of a jitted function on to whatever wraps it.
        if "__zimt_function__" in vars(function) and wrapped in (None, function.__zimt_function__):
            return self.captured(source.attribute("__zimt_function__").named(source.label))
        if _is_library(module):
            if wrapped is None or package == "zimt" or _is_library(_module_of(wrapped)):
                return self._library_object(source)
            if package == "numpy":  # `np.errstate`, which only concerns warnings
                return self.captured(source.attribute("__wrapped__"))
            if "dispatch" in vars(function):
                return functools.partial(self._single_dispatch, source)
        duplicate = self._functions.empty_copy(source)
        self._seen[key] = source, duplicate
        self._functions.fill(duplicate, source)
        return duplicate

    def _single_dispatch(self, source: Source, /, *args: Any, **kwargs: Any) -> Any:
        chosen = self.guards.apply(source.pin_identity().dispatch, real_type(args[0]))
        return self.captured(chosen.named(source.label))(*args, **kwargs)

    def _elements(self, source: Source, adopt: Adopt) -> list[Any]:
        if adopt == self.captured and all(map(is_value, source.obj)):
            return list(self.guards.apply(tuple, source).pin_value())
        return [adopt(item) for item in source.items()]

    def _tuple(self, source: Source, adopt: Adopt) -> Any:
        source.pin_type()
        fields = getattr(source.obj, "_fields", None)
        items = source.items()
        if fields:
            items = [item.named(f"{source.label}.{field}") for item, field in zip(items, fields, strict=True)]
        return tuple.__new__(self.constant(type(source.obj)), map(adopt, items))

    def _library_object(self, source: Source) -> Any:
        obj = source.pin_identity()
        if obj in self._replacements:
            return self._replacements[obj]
        module = _module_of(obj)
        if isinstance(obj, np.ufunc) or isinstance(getattr(obj, "__self__", None), np.ufunc):
            return NumpyFunction(obj)
        if callable(obj) and not _is_pure(obj, module):
            return untrackable(source.label)
        return NumpyFunction(obj) if module.partition(".")[0] == "numpy" else obj

    def _module(self, source: Source) -> ModuleProxy:
        module = source.pin_identity()
        fixed = self.guards.root(module, source.label)

        def look_up(name: str) -> Any:
            if _is_library(module.__name__) and (
                callable(member := getattr(module, name)) or _is_pure(member, module.__name__)
            ):
                return self.captured(self.guards.root(member, f"{source.label}.{name}"))
            if not hasattr(module, name):
                self.guards.apply(hasattr, fixed, name).pin_value()
            return self.captured(fixed.attribute(name))

        return ModuleProxy(module, look_up)

    def _class(self, source: Source) -> Any:
        cls = source.pin_identity()
        if namespaces.is_scalar_type(cls):
            return namespaces.scalar_type(cls)
        if _is_library(cls.__module__):
            if cls in self._replacements:
                return self._replacements[cls]
            if issubclass(cls, BaseException) or _is_pure(cls, cls.__module__):
                return cls
            refuse = untrackable(source.label)
            return namespaces.type_stand_in(cls, refuse, lambda name: untrackable(f"{source.label}.{name}"))
        if issubclass(cls, tuple):
            return self._tuple_class(cls)
        if issubclass(cls, BaseException | enum.Enum | dict | list):
            return cls
        members = self.members(cls)

        def construct(*args: Any, **kwargs: Any) -> Any:
            if members.find("__new__")[0] is not object:
                return untrackable(f"{source.label}.__new__")()
            instance = members.new()
            members.bind(instance, "__init__")(*args, **kwargs)
            return instance

        def look_up(name: str) -> Any:
            return getattr(cls, name) if name.startswith("__data") else self.captured(members.source(name))

        return namespaces.type_stand_in(cls, construct, look_up)

    def _tuple_class(self, cls: type) -> type:
        """A named tuple's class, or a subclass in which its methods are traced."""
        members = self.members(cls)
        traced: dict[str, Any] = {}

        def on_class(name: str) -> Any:
            return staticmethod(lambda *args, **kwargs: members.bind(None, name)(*args, **kwargs))

        for name in (name for base in cls.__mro__[:-2] for name in vars(base) if name != "__new__"):
            member = members.find(name)[1]
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            if isinstance(function, types.FunctionType) and not _is_library(_module_of(function)):
                on_instance = property(functools.partial(members.bind, name=name))
                traced[name] = on_class(name) if isinstance(member, classmethod | staticmethod) else on_instance
        return type(cls.__name__, (cls,), {**traced, "__slots__": (), "__zimt_real__": cls}) if traced else cls

    def _builtin(self, name: str) -> Any:
        builtin = vars(builtins)[name]
        return (
            builtin
            if name.startswith("__") and name != "__import__"
            else self.captured(self.guards.root(builtin, name))
        )

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        module = builtins.__import__(*args, **kwargs)
        # C code imports through here too, with an empty list of names, and needs the real module.
        return module if args[3:4] == ([],) else self.constant(module)

    def _super(self, *args: Any) -> Any:
        if not args:
            frame = sys._getframe(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        after, instance = args
        return Super(real(after), instance) if isinstance(instance, Instance) else super(real(after), real(instance))

    def _type(self, *args: Any) -> Any:
        return self.constant(real_type(*args)) if len(args) == 1 else type(*args)

    def _copy(self, obj: Any) -> Any:
        if not isinstance(obj, Instance) or hasattr(obj.__class__, "__copy__"):
            return list(obj) if isinstance(obj, list) else copy.copy(obj)
        duplicate = obj.__zimt_members__.new()
        vars(duplicate).update(attributes(obj))
        return duplicate

    def _replace(self, obj: Any, /, **changes: Any) -> Any:
        kept = {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj) if field.init}
        return self._type(obj)(**{**kept, **changes})


def attributes(obj: Any) -> dict[str, Any]:
    """The state of a dataclass or of another plain object."""
    fields = dataclasses.fields(obj) if dataclasses.is_dataclass(obj) else ()
    return {name: getattr(obj, name) for name in [*(field.name for field in fields), *getattr(obj, "__dict__", ())]}


def _is_builtin_function(obj: Any) -> bool:
    """A function written in C, as opposed to a method that is bound to an object with state."""
    if isinstance(obj, types.BuiltinFunctionType):
        return obj.__self__ is None or isinstance(obj.__self__, types.ModuleType | np.ufunc)
    return type(obj).__name__.startswith("cython_function")
