"""Loads LLVM's object code into this process."""

import itertools
from functools import cache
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
