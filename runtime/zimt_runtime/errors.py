"""Errors that the runtime shares with the compiler."""


class ZimtError(Exception):
    """The base of every error about a user's program, file or input."""


class InputError(ZimtError):
    """An input's name, dtype, rank, size or contents do not fit the compiled program."""
