"""Stand-ins for the objects, containers and modules that traced code reads.

Each read goes to the real thing and is guarded. A change could not be repeated at later calls, so it is refused.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, MutableMapping
from copy import deepcopy
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, NoReturn, TypeAlias

from zimt.frontends.numpy.dispatch import refusal, refuse_change
from zimt.frontends.numpy.guards import Guards, Source
from zimt.frontends.numpy.namespaces import StandIn, real
from zimt.frontends.numpy.scalars import Number

# Gives what traced code sees in the place of an object.
Adopt: TypeAlias = Callable[[Source], Any]

MISSING: Any = object()
CACHED_FUNCTION = type(functools.cache(len))


def untrackable(label: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(
            label,
            "its result or effect may differ from call to call, and compiled code cannot repeat it; "
            "call it outside the compiled function and pass the result in",
        )

    return refuse


def _frozen(base: type, mutators: str) -> type:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        refuse_change(self.label)

    members = {**dict.fromkeys(mutators.split(), refuse), "label": f"a {base.__name__}", "__zimt_real__": base}
    return type(base.__name__, (base,), members)


FrozenSet = _frozen(
    set,
    "add clear discard pop remove update difference_update intersection_update symmetric_difference_update "
    "__ior__ __iand__ __isub__ __ixor__",
)
_FrozenList: Any = _frozen(list, "append clear extend insert pop remove reverse sort __delitem__ __iadd__ __imul__")


class FrozenList(_FrozenList):  # type: ignore[misc]
    __zimt_real__ = list

    def __deepcopy__(self, memo: Any) -> list[Any]:
        return deepcopy(list(self), memo)

    def __setitem__(self, position: Any, new: Any) -> None:
        if self[position] is not new:  # `weights[0] -= step` stores the array that was there
            refuse_change(self.label)


class DictProxy(MutableMapping[Any, Any]):
    """Guards only the entries that are read."""

    __slots__ = ("_adopt", "_read", "_source")

    def __init__(self, source: Source, adopt: Adopt) -> None:
        self._source, self._adopt = source, adopt
        self._read: dict[Any, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._source.obj)

    def __contains__(self, key: Any) -> bool:
        return self._source.pin_membership(_plain_key(key))

    def __getitem__(self, key: Any) -> Any:
        key = _plain_key(key)
        if key not in self._read:
            makes_entries = hasattr(type(self._source.obj), "__missing__")
            if (makes_entries or key not in self._source.obj) and key not in self:
                if makes_entries:
                    refuse_change(self._source.label)
                raise KeyError(key)
            self._read[key] = self._adopt(self._source.item(key))
        return self._read[key]

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[Any]:
        keys: tuple[Any, ...] = self._source.guards.apply(tuple, self._source).pin_value()
        return iter(keys)

    def __reversed__(self) -> Iterator[Any]:
        return iter([*self][::-1])

    def __len__(self) -> int:
        return self._source.guards.apply(len, self._source).pin_value()  # type: ignore[no-any-return]

    def __setitem__(self, key: Any, new: Any) -> None:
        if self._read.get(_plain_key(key), MISSING) is not new:
            refuse_change(f"{self._source.label}[{key!r}]")

    def __delitem__(self, key: Any) -> None:
        refuse_change(f"{self._source.label}[{key!r}]")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return (
            self[name]
            if name in self and hasattr(self._source.obj, name)
            else self._adopt(self._source.attribute(name))
        )

    def copy(self) -> dict[Any, Any]:
        return dict(self)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> dict[Any, Any]:
        return deepcopy(dict(self), memo)

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self}

    def __ior__(self, other: Any) -> DictProxy:
        self.update(other)
        return self


def _plain_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_plain_key, key))
    return key.concrete() if isinstance(key, Number) else real(key)


class Members:
    """Python's attribute lookup on one class, with its methods traced and what it reads guarded."""

    def __init__(self, cls: type, guards: Guards, adopt: Adopt) -> None:
        self.cls, self._guards, self._adopt = cls, guards, adopt

    def find(self, name: str, after: type | None = None) -> tuple[type, Any]:
        """The class that defines a member, and the member as it stands there."""
        bases = self.cls.__mro__[self.cls.__mro__.index(after) + 1 :] if after else self.cls.__mro__
        return next(((base, vars(base)[name]) for base in bases if name in vars(base)), (object, MISSING))

    def has_traced(self, name: str) -> bool:
        return isinstance(self.find(name)[1], FunctionType)

    def source(self, name: str, after: type | None = None) -> Source:
        owner = self.find(name, after)[0] if after else self.cls
        return self._guards.root(owner, owner.__name__).attribute(name)

    def setter(self, name: str) -> Any:
        """The traced setter of a property, if there is one."""
        member = self.find(name)[1]
        return isinstance(member, property) and self._adopt(self.source(name).attribute("fset"))

    def bind(self, instance: Any, name: str, after: type | None = None) -> Any:
        """A member of the class, as seen from a proxy of an instance."""
        owner, member = self.find(name, after)
        if member is MISSING or isinstance(member, MemberDescriptorType):
            raise AttributeError(f"{self.cls.__name__!r} object has no attribute {name!r}")
        if owner is object:
            return MethodType(_set_attribute, instance) if name == "__setattr__" else member.__get__(instance)
        if isinstance(member, FunctionType | CACHED_FUNCTION):
            return MethodType(self._adopt(self.source(name, after)), instance)
        if isinstance(member, property):
            return self._adopt(self.source(name, after).attribute("fget"))(instance)
        if isinstance(member, functools.cached_property):
            return self._adopt(self.source(name, after).attribute("func"))(instance)
        if isinstance(member, classmethod):
            function = self._adopt(self.source(name, after).attribute("__func__"))
            return MethodType(function, self._adopt(self._guards.root(self.cls, self.cls.__name__)))
        if isinstance(getattr(type(member), "__get__", None), FunctionType):
            descriptor = self._adopt(self._guards.root(vars(owner), owner.__name__).item(name))
            return descriptor.__get__(instance, self.cls)
        if hasattr(type(member), "__get__") and not isinstance(member, staticmethod):
            return untrackable(f"{self.cls.__name__}.{name}")
        return self._adopt(self.source(name, after))

    @functools.cached_property
    def _special_methods(self) -> dict[str, Any]:
        """Python looks these up on the type, so the proxy's type must have them."""
        defined = {name: member for base in self.cls.__mro__[-2::-1] for name, member in vars(base).items()}
        names = [n for n, member in defined.items() if n[:2] == n[-2:] == "__" and callable(member) and n not in _KEPT]
        members: dict[str, Any] = {name: property(operator.attrgetter(name)) for name in names}
        return members | {name: defined[name] for name in _DESCRIPTIONS if name in defined}

    def proxy(self, source: Source, adopt: Adopt) -> ObjectProxy:
        """For an instance that outlives the call."""
        proxy: ObjectProxy = object.__new__(self._captured_type)
        object.__setattr__(proxy, "__zimt_state__", (source, adopt, {}))
        return proxy

    def new(self) -> LocalObject:
        """An instance that the traced code makes, before its `__init__`."""
        instance: LocalObject = object.__new__(self._local_type)
        return instance

    @functools.cached_property
    def _captured_type(self) -> Any:
        return type(
            self.cls.__name__, (ObjectProxy,), {**self._special_methods, "__zimt_members__": self, "__slots__": ()}
        )

    @functools.cached_property
    def _local_type(self) -> Any:
        return type(self.cls.__name__, (LocalObject,), {**self._special_methods, "__zimt_members__": self})


_KEPT = {
    *("__new__", "__init__", "__del__", "__init_subclass__", "__class_getitem__", "__orig_class__"),
    *("__getattribute__", "__getattr__", "__setattr__", "__delattr__", "__repr__"),
}
_DESCRIPTIONS = ("__dataclass_fields__", "__match_args__")


class Instance(StandIn):
    """An instance whose methods are traced."""

    __slots__ = ()
    __zimt_members__: Members

    def __getattr__(self, name: str) -> Any:
        if self.__zimt_members__.has_traced("__getattr__") and not name.startswith("__zimt_"):
            return self.__zimt_members__.bind(self, "__getattr__")(name)
        raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, new: Any) -> None:
        members = self.__zimt_members__
        if members.has_traced("__setattr__"):
            members.bind(self, "__setattr__")(name, new)
        else:
            _set_attribute(self, name, new)


def _set_attribute(instance: Any, name: str, new: Any) -> None:
    if setter := instance.__zimt_members__.setter(name):
        setter(instance, new)
    elif issubclass(type(instance), LocalObject):
        vars(instance)[name] = new
    elif instance.__zimt_state__[2].get(name, MISSING) is not new:  # `self.w -= step` stores the array that was there
        refuse_change(f"{instance.__zimt_state__[0].label}.{name}")


class LocalObject(Instance):
    """An instance that lives only while tracing, and so may change freely."""

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__zimt_") or name == "__dict__":
            return object.__getattribute__(self, name)
        members, own = self.__zimt_members__, vars(self)
        if name == "__class__":
            return members.cls
        if name in own and not isinstance(members.find(name)[1], property):
            return own[name]
        return object.__getattribute__(self, name) if name in _DESCRIPTIONS else members.bind(self, name)


class ObjectProxy(Instance):
    __slots__ = ("__zimt_state__",)
    __zimt_state__: tuple[Source, Adopt, dict[str, Any]]  # the last holds the attributes that were read

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__zimt_") or name in _DESCRIPTIONS:
            return object.__getattribute__(self, name)
        members = self.__zimt_members__
        source, adopt, read = self.__zimt_state__
        if name == "__class__":
            return members.cls
        if name not in read:
            member = members.find(name)[1]
            own = getattr(source.obj, "__dict__", None)
            is_field = hasattr(type(member), "__set__") and not isinstance(
                getattr(type(member), "__get__", None), FunctionType
            )
            if isinstance(member, property) or not (is_field or name in (own or ())):
                if own is not None:
                    source.attribute("__dict__").pin_membership(name)
                if member is MISSING:
                    source.guards.apply(hasattr, members.cls, name).pin_value()
                return members.bind(self, name)
            read[name] = adopt(source.attribute(name))
        return read[name]

    def __delattr__(self, name: str) -> None:
        refuse_change(f"{self.__zimt_state__[0].label}.{name}")

    def __repr__(self) -> str:
        return self.__zimt_state__[0].label


class Super:
    """What `super()` gives in a traced method."""

    def __init__(self, after: type, instance: Instance) -> None:
        self.__zimt_state__ = after, instance

    def __getattribute__(self, name: str) -> Any:
        after, instance = object.__getattribute__(self, "__zimt_state__")
        return instance.__zimt_members__.bind(instance, name, after)


class ModuleProxy(StandIn):
    __slots__ = ("__zimt_real__", "__zimt_state__")
    __zimt_state__: tuple[Callable[[str], Any], dict[str, Any]]

    def __init__(self, module: Any, look_up: Callable[[str], Any]) -> None:
        object.__setattr__(self, "__zimt_real__", module)
        object.__setattr__(self, "__zimt_state__", (look_up, {}))

    def __getattr__(self, name: str) -> Any:
        look_up, read = self.__zimt_state__
        if name not in read:
            read[name] = look_up(name)
        return read[name]

    def __setattr__(self, name: str, new: Any) -> None:
        if self.__zimt_state__[1].get(name, MISSING) is not new:
            refuse_change(f"{self.__zimt_real__.__name__}.{name}")

    def __repr__(self) -> str:
        return repr(self.__zimt_real__)
