"""The runtime's C half."""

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


def text_at(address: int) -> str:
    return str(ffi.string(ffi.cast("char *", address)).decode(errors="replace"))
