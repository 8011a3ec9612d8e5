"""Loads LLVM's object code into this process."""

import ctypes
import itertools
import mmap
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

_library_numbers = itertools.count()


@cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink keeps an object's sections together. Apart, they can be too far for the code's 32-bit offsets.
    return llvm.create_lljit_compiler(use_jit_link=True)


class LoadedCode:
    """One function of an object file, executable for as long as this object lives."""

    def __init__(self, code: bytes, name: str) -> None:
        # Linking raises on an unresolved symbol, so none can be jumped to.
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(name)
        self._library = library.link(_linker(), f"zimt{next(_library_numbers)}")
        self.address: int = self._library[name]


def unmap_compiler_pages() -> None:
    """Takes LLVM's own code, some 50 MB, out of this process's resident set. The next use maps it in again."""
    maps = Path("/proc/self/maps")
    for line in maps.read_text(errors="replace").splitlines() if maps.exists() else ():
        addresses, permissions, *_ = line.split()
        if permissions == "r-xp" and line.endswith("/libllvmlite.so"):
            start, end = (int(address, 16) for address in addresses.split("-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
