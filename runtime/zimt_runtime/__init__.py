"""Loads and calls compiled code. Needs numpy and cffi, never the compiler."""

from zimt_runtime.errors import ZimtError
from zimt_runtime.exports import load

__all__ = ["ZimtError", "load"]
