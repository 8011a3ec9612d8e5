"""Errors about a user's program or file."""

from zimt_runtime.errors import InputError, ZimtError

__all__ = ["InputError", "ModelFileError", "ProgramError", "ShapeError", "UnsupportedError", "ZimtError"]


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


class ModelFileError(ZimtError):
    """A model file is missing, unreadable or malformed."""
