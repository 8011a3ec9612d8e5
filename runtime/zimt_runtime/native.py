"""The runtime's C half, opened through cffi. Its declarations are read from its own headers."""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cffi
import zimt_templates

_TEMPLATES = Path(zimt_templates.__file__).parent
_HEADERS = (_TEMPLATES / "zimt_abi.h", _TEMPLATES / "zimt_host.h", Path(__file__).with_name("ndarrays.h"))


def _open() -> tuple[Any, Any]:
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"(?m)^#.*", "", "".join(header.read_text() for header in _HEADERS)))
    library = find_spec("zimt_runtime._native")
    if library is None or library.origin is None:
        raise ImportError("zimt's native runtime is not built; install the project with pip")
    return ffi, ffi.dlopen(library.origin, os.RTLD_NODELETE)  # the pool's threads outlive the interpreter


ffi, lib = _open()


@cache
def default_context(threads: int | None) -> Any:
    context = ffi.new("zimt_context *")
    lib.zimt_context_init(context, threads or 0)
    return context
