"""Tensor types: a dtype and a shape of static rank."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from zimt.shapes.dim import Dim
from zimt.shapes.dtypes import NAMES, DType

Shape: TypeAlias = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def row_major_strides(shape: Sequence[Dim]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def dot(index: Sequence[Dim], strides: Sequence[Dim]) -> Dim:
    return sum(position * stride for position, stride in zip(index, strides, strict=True))


def unflatten(flat: Dim, shape: Sequence[Dim]) -> Shape:
    """The row-major index of element number `flat`."""
    quotients = [0, *(flat // stride for stride in row_major_strides(shape))]
    return tuple(quotients[axis + 1] - quotients[axis] * size for axis, size in enumerate(shape))


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> "TensorType":
        return TensorType(self.dtype, tuple(shape))

    def with_dtype(self, dtype: DType) -> "TensorType":
        return TensorType(dtype, self.shape)

    def __repr__(self) -> str:
        return f"{NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"
