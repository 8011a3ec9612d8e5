"""Machine code from LLVM IR, and loading it into this process."""

import ctypes
import itertools
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from zimt.codegen.llvm import print_module
from zimt.errors import ZimtError
from zimt.kernel.ir import Module
from zimt.kernel.target import Target

_AVX2 = frozenset({"avx2", "fma", "f16c"})
_AVX512 = _AVX2 | {"avx512f", "avx512vl", "avx512bw", "avx512dq"}
_X86_LEVELS = {"x86-64-v2": frozenset({"sse4.2"}), "x86-64-v3": _AVX2, "x86-64-v4": _AVX512}
_library_numbers = itertools.count()


@cache
def _host_features() -> frozenset[str]:
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


def _describe(triple: str, cpu: str, spelled: str, features: frozenset[str]) -> Target:
    if not triple.startswith("x86"):
        return Target(triple, cpu, spelled, vector_bytes=16, registers=32, converts_halves=True)
    vector_bytes = 64 if features >= _AVX512 else 32 if features >= _AVX2 else 16
    return Target(triple, cpu, spelled, vector_bytes, 32 if vector_bytes == 64 else 16, "f16c" in features)


@cache
def cpu_target(name: str = "native") -> Target:
    """This machine's CPU, or a family of CPUs by name."""
    if name == "native":
        spelled = llvm.get_host_cpu_features().flatten()
        return _describe(llvm.get_process_triple(), llvm.get_host_cpu_name(), spelled, _host_features())
    if name == "aarch64":
        return _describe("aarch64-unknown-linux-gnu", "generic", "+neon", frozenset())
    if name not in _X86_LEVELS:
        raise ZimtError(f"unknown cpu {name!r}; choose native, aarch64 or one of {', '.join(_X86_LEVELS)}")
    return _describe("x86_64-unknown-linux-gnu", name, "", _X86_LEVELS[name])


def runs_here(target: Target) -> bool:
    return target.x86 == cpu_target().x86 and _X86_LEVELS.get(target.cpu, frozenset()) <= _host_features()


@cache
def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if target.x86 != cpu_target().x86:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


@contextmanager
def _parsed(module: Module, target: Target) -> Iterator[Any]:
    # Kernel IR arrives vectorised and hoisted, so LLVM's mid-level passes are skipped.
    with llvm.create_context() as context, llvm.parse_assembly(print_module(module, target), context) as parsed:
        parsed.verify()
        _switch_passes_off(True)
        try:
            yield parsed
        finally:
            _switch_passes_off(False)  # the switches belong to the process, which may hold other users of LLVM


def _switch_passes_off(off: bool) -> None:
    """These take a third of the time, and gain nothing on kernels that are scheduled already."""
    for switch in ("disable-lsr", "disable-post-ra", "disable-tail-duplicate", "disable-early-taildup"):
        llvm.set_option("zimt", f"-{switch}={int(off)}")


def assembly(module: Module, target: Target) -> str:
    with _parsed(module, target) as parsed:
        return str(_machine(target).emit_assembly(parsed))


def object_code(module: Module, target: Target) -> bytes:
    with _parsed(module, target) as parsed:
        return bytes(_machine(target).emit_object(parsed))


@cache
def _linker() -> Any:
    _machine(cpu_target())
    return llvm.create_lljit_compiler()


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
