"""What a primitive must say about itself. Each one says it in one class, under `zimt.ops`."""

import dataclasses
import enum
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from zimt.kernel.expr import Expr
from zimt.shapes.dim import Dim, Replace, SymDim
from zimt.shapes.dtypes import DType
from zimt.shapes.types import Shape, TensorType


class Kind(enum.Enum):
    """How fusion treats a primitive."""

    SOURCE = enum.auto()  # has no operands
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()  # index arithmetic alone
    SPLICE = enum.auto()  # takes each element from a few elements of its operands
    REDUCTION = enum.auto()
    ANCHOR = enum.auto()  # has a schedule of its own, which takes prologues and epilogues
    OPAQUE = enum.auto()  # has a schedule of its own, on whole buffers
    HOST = enum.auto()  # runs in the entry function
    WRITE = enum.auto()  # changes the caller's array, after all reads of it


_FUSED_BY_ELEMENT = {Kind.SOURCE, Kind.ELEMENTWISE, Kind.VIEW, Kind.SPLICE}


class Sample:
    """Operand types and attributes that a generic test runs an op on. Integer operands are -2 to 1."""

    def __init__(self, *operands: str, **attributes: Any) -> None:
        self.operands, self.attributes = operands, attributes


@dataclass(frozen=True)
class Operand:
    """An operand as `element` sees it: indexing gives the expression for one element."""

    type: TensorType
    read: Callable[[Shape], Expr]
    describe: Callable[[], str]  # in the user's words, for a run-time error

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __getitem__(self, index: Sequence[Dim]) -> Expr:
        return self.read(tuple(index))


@dataclass(frozen=True)
class Primitive:
    """Fields are attributes. The rules take one argument per operand:

    infer(*types)               the result's type, or a tuple of them; states what it needs of the sizes
    reference(*arrays)          the result in NumPy, with the dims in the attributes made concrete
    element(index, *operands)   one element of the result, which is all that fusion needs to know
    """

    kind: ClassVar[Kind]
    samples: ClassVar[Sequence[Sample]]
    has_effect: ClassVar[bool] = False  # kept though nothing reads its result
    folds: ClassVar[bool] = True  # computed while building, if its operands are known
    infer: ClassVar[Callable[..., Any]]
    reference: ClassVar[Callable[..., Any]]
    element: ClassVar[Callable[..., Expr]]

    @property
    def name(self) -> str:
        return op_name(type(self).__name__)

    def attributes(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        pairs = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in pairs if value is not field.default}

    @property
    def has_symbols(self) -> bool:
        return self.with_dims(lambda dim: 0) is not self

    def with_dims(self, replace: Replace) -> Self:
        """This op with `replace` applied to the symbolic dims in its attributes."""

        def mapped(value: Any) -> Any:
            if isinstance(value, SymDim):
                return replace(value)
            return tuple(map(mapped, value)) if isinstance(value, tuple) else value

        changed = {name: new for name, old in vars(self).items() if (new := mapped(old)) is not old and new != old}
        return dataclasses.replace(self, **changed) if changed else self


@functools.cache
def op_name(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", class_name).lower()


PRIMITIVES: list[type[Primitive]] = []
P = TypeVar("P", bound=Primitive)


@dataclass_transform(frozen_default=True)
def primitive(kind: Kind) -> Callable[[type[P]], type[P]]:
    """Register a primitive, and refuse one that lacks a rule."""

    def register(cls: type[P]) -> type[P]:
        rules = ["infer", "reference", "samples", *["element"] * (kind in _FUSED_BY_ELEMENT)]
        if missing := [rule for rule in rules if not hasattr(cls, rule)]:
            raise TypeError(f"primitive {cls.__name__} lacks {', '.join(missing)}")
        cls.kind = kind
        PRIMITIVES.append(cls)
        return dataclass(frozen=True)(cls)

    return register
