"""What a compiled program takes and gives, and what its checks mean. Plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from zimt_runtime.errors import ZimtError
from zimt_runtime.native import lib

Array: TypeAlias = npt.NDArray[Any]

_KINDS = {"b": lib.ZIMT_BOOL, "i": lib.ZIMT_INT, "u": lib.ZIMT_UINT, "f": lib.ZIMT_FLOAT}


def dtype_code(dtype: np.dtype[Any]) -> int:
    return int(_KINDS.get(dtype.kind, lib.ZIMT_BFLOAT) + dtype.itemsize)


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401  (it teaches NumPy the name)
        except ImportError:
            raise ZimtError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    return np.dtype(name)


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


class Tie(NamedTuple):
    """An output that is an input with more appended along an axis. All of a program's have the same lengths."""

    input: int
    output: int
    axis: int
    sizes: tuple[tuple[int, int], ...]  # of that input while it is empty: (another input, its axis) or (-1, a size)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    checks: tuple[Check, ...]
    sizes_depend_on_data: bool
    ties: tuple[Tie, ...] = ()

    def as_json(self) -> dict[str, Any]:
        def ports(listed: tuple[Port, ...]) -> list[dict[str, Any]]:
            return [vars(port) | {"dtype": port.dtype.name} for port in listed]

        checks = list(map(vars, self.checks))
        return vars(self) | {"inputs": ports(self.inputs), "outputs": ports(self.outputs), "checks": checks}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        def port(x: dict[str, Any]) -> Port:
            sizes, order = tuple(x["sizes"]), tuple(x["order"])
            return Port(x["name"], dtype_named(x["dtype"]), sizes, order, x["dense"], x["written"])

        inputs, outputs = (tuple(map(port, fields[side])) for side in ("inputs", "outputs"))
        checks = tuple(Check(tuple(check["texts"]), check["on_sizes"]) for check in fields["checks"])
        ties = tuple(
            Tie(input, output, axis, tuple(map(tuple, sizes))) for input, output, axis, sizes in fields["ties"]
        )
        return cls(inputs, outputs, checks, fields["sizes_depend_on_data"], ties)
