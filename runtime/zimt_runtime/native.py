"""The runtime's C half."""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

from zimt_runtime import _native  # type: ignore[attr-defined]

ffi: Any = _native.ffi
lib: Any = _native.lib


@cache
def default_context(threads: int | None) -> Any:
    context = ffi.new("zimt_context *")
    lib.zimt_context_init(context, threads or 0)
    return context


def owned(handle: Any, close: Callable[[Any], None], *needed: object) -> Any:
    """The handle, closed once it is unused. With `ffi.gc`, a garbage cycle could lose what closing needs first."""
    owner = ffi.cast(ffi.typeof(handle), handle)
    weakref.finalize(owner, lambda _: close(handle), needed).atexit = False
    return owner


def text_at(address: int) -> str:
    return str(ffi.string(ffi.cast("char *", address)).decode(errors="replace"))
