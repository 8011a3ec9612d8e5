"""Shared libraries, loaded from memory."""

import os
import weakref
from typing import Any

from zimt_runtime.native import ffi

ffi.cdef("void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *); char *dlerror();")
_loader = ffi.dlopen(None)


class SharedLibrary:
    """Loaded for as long as this object lives. By its path, the loader would mistake a new file for an old one."""

    def __init__(self, image: bytes) -> None:
        descriptor = os.memfd_create("zimt")
        with open(descriptor, "wb", closefd=False) as file:
            file.write(image)
        self._handle = _loader.dlopen(f"/proc/self/fd/{descriptor}".encode(), os.RTLD_NOW)
        if not self._handle:
            os.close(descriptor)
            raise OSError(ffi.string(_loader.dlerror()).decode().partition(": ")[2])
        weakref.finalize(self, _unload, self._handle, descriptor).atexit = False

    def function(self, name: str, type: str = "void *") -> Any:
        address = _loader.dlsym(self._handle, name.encode())
        if not address:
            raise OSError(f"it has no function {name}")
        return ffi.cast(type, address)

    def address(self, name: str) -> int:
        return int(ffi.cast("uintptr_t", self.function(name)))


def _unload(handle: Any, descriptor: int) -> None:
    """The descriptor's number is the library's name, so it stays taken until now."""
    _loader.dlclose(handle)
    os.close(descriptor)
