"""Shared libraries, loaded from memory."""

import os
import struct
import weakref
from typing import Any

from zimt_runtime.native import ffi, lib

_ELF_HEADER = struct.Struct("<4s36xQ10xHH")


class SharedLibrary:
    """Loaded for as long as this object lives. By its path, the loader would mistake a new file for an old one."""

    def __init__(self, image: bytes) -> None:
        if not _is_whole(image):
            raise OSError("it is truncated, or is not a shared library")
        descriptor = os.memfd_create("zimt")
        with open(descriptor, "wb", closefd=False) as file:
            file.write(image)
        self._handle = lib.dlopen(f"/proc/self/fd/{descriptor}".encode(), os.RTLD_NOW)
        if not self._handle:
            os.close(descriptor)
            raise OSError(ffi.string(lib.dlerror()).decode().partition(": ")[2])
        weakref.finalize(self, _unload, self._handle, descriptor).atexit = False

    def function(self, name: str, type: str = "void *") -> Any:
        address = lib.dlsym(self._handle, name.encode())
        if not address:
            raise OSError(f"it has no function {name}")
        return ffi.cast(type, address)


def _is_whole(image: bytes) -> bool:
    """The loader would crash on a cut file. The table of sections comes last in one."""
    if len(image) < _ELF_HEADER.size:
        return False
    magic, start, entry_bytes, count = _ELF_HEADER.unpack_from(image)
    return bool(magic == b"\x7fELF" and start + entry_bytes * count <= len(image))


def _unload(handle: Any, descriptor: int) -> None:
    """The descriptor's number is the library's name, so it stays taken until now."""
    lib.dlclose(handle)
    os.close(descriptor)
