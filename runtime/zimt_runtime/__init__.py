"""Loads and calls compiled code. Needs numpy and cffi, never the compiler."""

from zimt_runtime.errors import ZimtError

__all__ = ["ZimtError"]
