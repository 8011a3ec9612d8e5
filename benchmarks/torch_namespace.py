"""The NumPy functions that the suites use, on torch tensors. Those not defined here are torch's own."""

from typing import Any

import torch
from torch import Tensor

max = torch.amax


def __getattr__(name: str) -> Any:
    return getattr(torch, name)


def maximum(x: Tensor, y: Tensor | float) -> Tensor:
    return torch.maximum(x, y) if isinstance(y, Tensor) else x.clamp(min=y)


def std(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    return torch.std(x, axis, correction=0, keepdim=keepdims)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return torch.gather(x, axis, indices)


def concatenate(arrays: list[Tensor], axis: int) -> Tensor:
    return torch.cat(arrays, axis)


def split(x: Tensor, sections: int, axis: int) -> tuple[Tensor, ...]:
    return torch.chunk(x, sections, axis)
