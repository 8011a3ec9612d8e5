"""Errors about a user's program or file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from zimt_runtime.errors import InputError, ZimtError

if TYPE_CHECKING:
    from zimt_runtime.signature import Port

__all__ = [
    "InputError",
    "ModelFileError",
    "ProgramError",
    "ShapeError",
    "UnsupportedError",
    "ValuesNeededError",
    "ZimtError",
]


class ProgramError(ZimtError):
    """A fault in one op. The op gives the reason; `user_op` adds the user's own call."""

    call: str | None = None

    def __str__(self) -> str:
        reason = super().__str__()
        return f"{self.call}\n  {reason}" if self.call else reason


class ShapeError(ProgramError):
    """Shapes or dtypes do not fit together."""


class UnsupportedError(ProgramError):
    """The program is valid, but uses something that zimt cannot compile."""


Decider: TypeAlias = str | tuple[str, int]  # an input's value by its name, or the size of one of its axes


class ValuesNeededError(UnsupportedError):
    """The graph can be built only for given values of the `deciders`. `inputs` are all of the model's."""

    def __init__(self, reason: str, deciders: Sequence[Decider] = (), inputs: "tuple[Port, ...]" = ()) -> None:
        named = [f"the input {x!r}" if isinstance(x, str) else f"the size of axis {x[1]} of {x[0]!r}" for x in deciders]
        super().__init__(f"{reason}; here that is decided by {' and '.join(named)}" if named else reason)
        self.deciders, self.inputs = deciders, inputs


class ModelFileError(ZimtError):
    """A model file is missing, unreadable or malformed."""
