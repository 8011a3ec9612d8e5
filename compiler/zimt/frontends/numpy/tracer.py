"""What the user's code holds in the place of an array."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from zimt.frontends.numpy.aliasing import Reshaped, Transposed, Variable
from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS, Symbolic, call, operation, refusal
from zimt.frontends.numpy.scalars import NEEDS_DATA, OPERATORS, SymInt, Weak, from_dim
from zimt.graph import Value, constraints
from zimt.ops import views
from zimt.ops.sources import constant_array, contents
from zimt.shapes import Dim, dtypes
from zimt.shapes.dtypes import Array, DType


class Tracer(Variable, Symbolic):
    """`value` is the current contents, and `assign` overwrites them. Methods come from the registry."""

    is_scalar = False  # stands for a NumPy scalar, which never changes
    device = "cpu"

    @classmethod
    def result(cls, value: Value, row_major: bool = True) -> Tracer:
        """A result as NumPy gives it: a scalar at rank 0."""
        tracer = cls(value, row_major)
        tracer.is_scalar = value.rank == 0
        return tracer

    def reshaped(self, shape: Iterable[Dim], needs_contiguous: bool = False) -> Tracer:
        """A view where NumPy's would be one, and otherwise a copy."""
        return (Tracer(self.value) if self.is_scalar else self).view_by(Reshaped(tuple(shape), needs_contiguous))

    def transposed(self, perm: Iterable[int]) -> Tracer:
        axes = views.normalize_axes(perm, self.ndim)
        return self if axes == tuple(range(self.ndim)) else self.view_by(Transposed(axes))

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return self._value.rank

    @property
    def shape(self) -> tuple[int | SymInt, ...]:
        return tuple(map(from_dim, self._value.shape))

    @property
    def size(self) -> int | SymInt:
        return from_dim(self._value.type.size)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int | SymInt:
        return from_dim(self._value.type.size * self.itemsize)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")

        def member(*args: Any, **kwargs: Any) -> Any:
            result = call(f"ndarray.{name}", self, *args, **kwargs)
            stays_scalar = self.is_scalar and isinstance(result, Tracer) and result.ndim == 0
            return Tracer.result(result.value) if stays_scalar else result

        return member if callable(getattr(np.ndarray, name)) else member()

    def __repr__(self) -> str:
        return repr(self._value.type)

    def __getitem__(self, key: Any) -> Any:
        return call("ndarray.getitem", self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        call("ndarray.setitem", self, key, new)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(call("any", self == item))

    def __copy__(self, memo: Any = None) -> Tracer:
        return self if self.is_scalar else Tracer(self.value, self.has_row_major_order)

    __deepcopy__ = __copy__

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return IMPLEMENTATIONS["array_namespace"]()

    def concrete(self, purpose: str) -> Array:
        """The contents, where they follow from constants and sizes alone."""
        with operation(purpose, self):
            array, dims = constant_array(self.value), contents(self.value)
            if array is None and dims is not None and not constraints().depends_on_data(*dims.flat):
                array = np.array([constraints().specialize(dim) for dim in dims.flat], self.dtype).reshape(dims.shape)
        if array is None:
            raise refusal(f"{purpose}({self!r})", NEEDS_DATA)
        array = array.view()
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if constant_array(self.value) is None:
            raise refusal(
                f"converting {self!r} to a NumPy array",
                "code that zimt cannot trace needs the array's data; write this step with NumPy functions",
            )
        return np.asarray(self.concrete("asarray"), dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.concrete("bool"))

    def __index__(self) -> int:
        return operator.index(self.concrete("index"))

    def __int__(self) -> int:
        return int(self.concrete("int"))

    def __float__(self) -> float:
        return float(self.concrete("float"))

    def item(self, *index: Any) -> Any:
        """The Python number, which keeps a bool as a NumPy scalar."""
        chosen = self if not index else self.reshaped([-1])[index] if len(index) == 1 else self[index]
        with operation("item", self):
            value = views.reshape(chosen.value, ())
            if (array := constant_array(value)) is not None:
                return array.item()
            if value.dtype == dtypes.boolean:
                return Tracer.result(value)
            return Weak(value) if (dims := contents(value)) is None else from_dim(dims.item())

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else call("round", self, digits)

    def __neg__(self) -> Any:
        return call("negative", self)

    def __pos__(self) -> Any:
        return call("positive", self)

    def __abs__(self) -> Any:
        return call("absolute", self)

    def __invert__(self) -> Any:
        return call("invert", self)

    __hash__ = None  # type: ignore[assignment]


def _define_operator(name: str, ufunc: str, compares: bool = False) -> None:
    def forward(self: Tracer, other: Any) -> Any:
        if name == "pow" and self.dtype == dtypes.boolean and isinstance(other, int | SymInt) and other == 2:
            return call("square", self)  # as NumPy's operator does, which gives another dtype than its power
        return call(ufunc, self, other) if _is_operand(other) else NotImplemented

    def in_place(self: Tracer, other: Any) -> Any:
        return forward(self, other) if self.is_scalar else call(ufunc, self, other, out=self)

    setattr(Tracer, f"__{name}__", forward)
    if not compares:
        setattr(Tracer, f"__r{name}__", lambda self, other: call(ufunc, other, self))
        setattr(Tracer, f"__i{name}__", in_place)


def _is_operand(x: Any) -> bool:
    return isinstance(x, Symbolic | int | float | complex | np.generic | np.ndarray | list | tuple | range)


for _name, (_ufunc, _, _relation) in OPERATORS.items():
    _define_operator(_name, _ufunc, compares=_relation is not None)
_define_operator("matmul", "matmul")
_define_operator("divmod", "divmod")
