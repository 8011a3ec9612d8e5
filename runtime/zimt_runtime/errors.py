"""Errors that the runtime shares with the compiler."""


class ZimtError(Exception):
    """The base of every error about a user's program, file or input."""


class InputError(ZimtError):
    """An input's name, dtype, rank, size or contents do not fit the compiled program."""


class MismatchError(InputError):
    """The inputs are not of the kind that this code was compiled for. Nothing has run."""


class OverlapError(InputError):
    """An input that the program writes lies in the same span of memory as another."""

    def __init__(self, written: str, other: str, positions: tuple[int, int] = (0, 0)) -> None:
        super().__init__(written, other)
        self.positions = positions

    def __str__(self) -> str:
        return "{} is written to, but shares memory with {}; pass a copy of one".format(*self.args)


class OutOfMemoryError(ZimtError, MemoryError):
    def __str__(self) -> str:
        return f"could not allocate {self.args[0]:,} bytes"


class ExportError(ZimtError):
    """An export cannot be written, or is damaged, or cannot run on this machine."""


class DeviceError(ZimtError):
    """There is no GPU to run on, or its driver reported a fault."""
