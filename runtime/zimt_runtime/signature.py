"""What a compiled program takes and gives, and what its checks mean. Plain data."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    sizes: tuple[str, ...]  # as they print
    order: tuple[int, ...]  # the axes, slowest first
    dense: int  # so many of the fastest axes are packed
    written: bool = False

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(self.sizes)}]"


@dataclass(frozen=True)
class Check:
    """A way for a run to fail. Its message is `texts` with the two compared values between them."""

    texts: tuple[str, ...]
    on_sizes: bool  # it looks at sizes and integer arguments alone, before any kernel runs

    def message(self, values: tuple[int, int]) -> str:
        return self.texts[0] + "".join(f"{value}{text}" for value, text in zip(values, self.texts[1:], strict=False))


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    checks: tuple[Check, ...]
    sizes_depend_on_data: bool
