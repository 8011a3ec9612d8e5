"""Describes `zimt_runtime._native` to cffi, which builds it at install time. It runs in the project's folder."""

import re
from pathlib import Path

import cffi

_PACKAGE, _TEMPLATES = Path(__file__).parent, Path("templates")
_HEADERS = [
    *(_TEMPLATES / name for name in ("zimt_abi.h", "zimt_host.h", "cuda/zimt_cuda.h")),
    *sorted(_PACKAGE.glob("*.h")),
]
_SOURCES = [*_TEMPLATES.glob("*.c"), *_TEMPLATES.glob("cuda/*.c"), *_PACKAGE.glob("*.c")]

ffi = cffi.FFI()
ffi.cdef(re.sub(r"(?m)^#.*", "", "".join(header.read_text() for header in _HEADERS)))
ffi.cdef("void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *); char *dlerror();")
ffi.set_source(
    "zimt_runtime._native",
    "\n".join(["#include <dlfcn.h>", *(f'#include "{header.name}"' for header in _HEADERS)]),
    sources=sorted(map(str, _SOURCES)),
    depends=sorted(map(str, {*_HEADERS, *_TEMPLATES.glob("cuda/*.h")})),
    include_dirs=list(map(str, [_TEMPLATES, _TEMPLATES / "cuda", _PACKAGE])),
    extra_compile_args=["-std=c11", "-O2", "-pthread"],
    libraries=["pthread", "dl"],
    py_limited_api=False,
)
