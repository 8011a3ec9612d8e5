"""A stand-in for the CUDA driver, NVRTC and cuBLASLt that runs on the CPU and checks how it is used.

`driver/` is the driver's API and `device/` the GPU behind it; `nvrtc/` compiles CUDA C for that device, and
`cublaslt/` checks and computes products. Every refused call and every fault is explained on stderr.

These environment variables are read whenever they matter, so a test may change them, and children inherit them:

    CUDA_STAND_IN_REAL_NVRTC=1    programs must also compile with NVIDIA's NVRTC, for sm_80 and sm_90
    CUDA_STAND_IN_ARCH=80         the device is sm_80, not sm_90
    CUDA_STAND_IN_MEMORY=<bytes>  the device's capacity, by default 16 GiB
    CUDA_STAND_IN_NO_DEVICE=1     cuInit finds no device
    CUDA_STAND_IN_VERSION=12040   what cuDriverGetVersion gives, by default the version of cuda.h
    CUDA_STAND_IN_OPTIMIZE=1      kernels compile more slowly and run faster, and unused reads go unchecked

Threads switch only where they wait, so a kernel that spins on memory hangs, and a race shows only as wrong data.
Device pointers reach a kernel as pointer parameters: one that is stored in memory or in an integer faults.
"""

import ctypes
import dataclasses
import functools
import os
from collections import Counter

from .building import DRIVER, LIBRARIES, build

__all__ = ["AlreadyLoadedError", "Statistics", "build", "fail_call", "install", "recover", "statistics"]


class AlreadyLoadedError(RuntimeError):
    """A soname means the first library that was loaded with it, so it is too late to stand in."""


@dataclasses.dataclass
class Statistics:
    """Counts since the process began. Subtract an earlier one to see what happened in between."""

    kernel_launches: int = 0  # outside captures
    captured_kernels: int = 0
    kernels_run: int = 0  # in graphs too, but only once something has waited for them
    captures: int = 0
    instantiations: int = 0
    graph_launches: int = 0
    node_updates: int = 0
    graph_updates: int = 0
    copies_to_device: int = 0
    copies_to_host: int = 0
    copies_on_device: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    fills: int = 0
    synchronisations: int = 0  # the explicit ones
    matmuls_run: int = 0
    allocations: int = 0
    live_allocations: int = 0
    live_bytes: int = 0
    compilations: int = 0
    real_nvrtc_checks: int = 0
    refused_calls: int = 0
    faults: int = 0
    matmuls: Counter[str] = dataclasses.field(default_factory=Counter)  # calls, by "32F", "32F_FAST_TF32" or "64F"
    calls: Counter[str] = dataclasses.field(default_factory=Counter)  # by function, without any "_v2"
    live_objects: Counter[str] = dataclasses.field(default_factory=Counter)  # by "stream", "module", "graph", ...

    def __sub__(self, earlier: "Statistics") -> "Statistics":
        return Statistics(**{name: value - getattr(earlier, name) for name, value in vars(self).items()})


@functools.cache
def _driver() -> ctypes.CDLL:
    libraries = {soname: ctypes.CDLL(str(build() / soname)) for soname in LIBRARIES}
    libraries[DRIVER].stand_in_counters.restype = ctypes.c_char_p
    return libraries[DRIVER]


def install() -> None:
    """Makes the sonames mean the stand-in, here and in child processes. Call it before anything opens NVIDIA's."""
    _driver()
    for soname in LIBRARIES:
        if ctypes.CDLL(soname)._handle != ctypes.CDLL(str(build() / soname))._handle:
            raise AlreadyLoadedError(f"this process has already opened another {soname}")
    paths = [str(build()), *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(dict.fromkeys(filter(None, paths)))


def statistics() -> Statistics:
    result = Statistics()
    for line in _driver().stand_in_counters().decode().splitlines():
        counter, value = line.split("=")
        name, _, key = counter.partition(".")
        if key:
            getattr(result, name)[key] = int(value)
        else:
            setattr(result, name, int(value))
    return result


def fail_call(function: str, code: int, nth: int = 1) -> None:
    """Makes the nth next call of a function of any of the three libraries return this code and do nothing."""
    _driver().stand_in_fail_call(function.encode(), nth, code)


def recover() -> None:
    """Forgets a sticky fault and any failures that are still planned, so that one test does not fail the next."""
    _driver().stand_in_recover()
