"""Compiles CUDA C to a cubin with NVRTC. A driver that is older than NVRTC would refuse its PTX."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from zimt.errors import ZimtError
from zimt_runtime.native import ffi, lib
from zimt_runtime.nvidia import open_library

FLAGS = ("--fmad=false", "--diag-suppress=177,186,550")  # unused names, and comparisons with the end of a range


class Compiled(NamedTuple):
    cubin: bytes
    log: str


@cache
def _nvrtc() -> Any:
    library = open_library("nvrtc")
    if library is None:
        raise ZimtError("the cuda target needs NVRTC: install zimt's `cuda` extra, or the CUDA toolkit")
    fields = ffi.typeof("zimt_nvrtc").fields
    return ffi.new("zimt_nvrtc *", [ffi.cast(field.type, lib.dlsym(library, name.encode())) for name, field in fields])


def compile_cuda(source: str, arch: str, flags: Sequence[str] = ()) -> Compiled:
    nvrtc, program = _nvrtc(), ffi.new("void **")

    def check(result: int, log: str = "") -> None:
        if result:
            reason = ffi.string(nvrtc.nvrtcGetErrorString(result)).decode()
            raise ZimtError(f"NVRTC cannot compile for {arch}: {reason}\n{log[:4000]}".strip())

    def fetch(what: str) -> bytes:
        size = ffi.new("size_t *")
        check(getattr(nvrtc, f"nvrtcGet{what}Size")(program[0], size))
        contents = ffi.new("char[]", size[0])
        check(getattr(nvrtc, f"nvrtcGet{what}")(program[0], contents))
        return bytes(ffi.buffer(contents))

    check(nvrtc.nvrtcCreateProgram(program, source.encode(), b"kernels.cu", 0, ffi.NULL, ffi.NULL))
    try:
        options = [ffi.new("char[]", flag.encode()) for flag in (f"--gpu-architecture={arch}", *FLAGS, *flags)]
        result = nvrtc.nvrtcCompileProgram(program[0], len(options), options)
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        check(result, log)
        return Compiled(fetch("CUBIN"), log)
    finally:
        check(nvrtc.nvrtcDestroyProgram(program))
