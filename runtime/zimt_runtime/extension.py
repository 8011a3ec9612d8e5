"""Describes `zimt_runtime._native` to cffi, which builds it at install time. It runs in the project's folder."""

import re
from pathlib import Path

import cffi

_PACKAGE, _TEMPLATES = Path(__file__).parent, Path("templates")
_HEADERS = [_TEMPLATES / "zimt_abi.h", _TEMPLATES / "zimt_host.h", _PACKAGE / "ndarrays.h"]
_SOURCES = [*(_TEMPLATES / f"{name}.c" for name in ("cpu", "memory", "pool", "run")), _PACKAGE / "ndarrays.c"]

ffi = cffi.FFI()
ffi.cdef(re.sub(r"(?m)^#.*", "", "".join(header.read_text() for header in _HEADERS)))
ffi.cdef("void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *); char *dlerror();")
ffi.set_source(
    "zimt_runtime._native",
    "\n".join(["#include <dlfcn.h>", *(f'#include "{header.name}"' for header in _HEADERS)]),
    sources=list(map(str, _SOURCES)),
    depends=list(map(str, _HEADERS)),
    include_dirs=[str(_TEMPLATES), str(_PACKAGE)],
    extra_compile_args=["-std=c11", "-O2", "-pthread"],
    libraries=["pthread", "dl"],
    py_limited_api=False,
)
