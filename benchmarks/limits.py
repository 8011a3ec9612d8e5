"""Measures what the machine can do at best."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from zimt.cli.display import say
from zimt.codegen.toolchain import tool
from zimt.kernel.target import cpu_target

_DECLARATIONS = """
    int64_t multiply_add(int64_t steps);
    int64_t read_memory(void *memory, int64_t bytes);
    int64_t copy_by_library(void *memory, int64_t bytes);
    int64_t copy_by_loop(void *memory, int64_t bytes);
"""
_STEPS = 10_000_000
_MEMORY_BYTES = 1 << 30  # far more than any cache
_ALIGNMENT = 128
_TRIES = 8
_QUIET_SHARE = 0.85


@dataclass(frozen=True)
class Limits:
    """Per second. A copy counts the bytes read and the bytes written."""

    flops: float
    read_bytes: float
    copy_bytes: float

    @property
    def bandwidth(self) -> float:
        return max(self.read_bytes, self.copy_bytes)

    def __str__(self) -> str:
        memory = f"{self.read_bytes / 1e9:.1f} GB/s reading, {self.copy_bytes / 1e9:.1f} GB/s copying"
        return f"{self.flops / 1e9:.0f} GFLOP/s in float32, {memory}"


def measure_limits(threads: int) -> Limits:
    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    probes = _build_probes(ffi)
    memory = np.ones((_MEMORY_BYTES + _ALIGNMENT) // 4, np.float32)
    start = ffi.cast("char *", memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT)
    share = _MEMORY_BYTES // threads // _ALIGNMENT * _ALIGNMENT

    def bandwidth(probe: Callable[[Any, int], int]) -> float:
        return _best_rate(lambda thread: probe(start + thread * share, share), threads)

    wall, cpu = time.perf_counter(), time.process_time()
    flops = _best_rate(lambda _: probes.multiply_add(_STEPS), threads)
    cores = (time.process_time() - cpu) / (time.perf_counter() - wall)
    if cores < _QUIET_SHARE * threads:
        say(f"The machine is busy: {threads} threads got {cores:.1f} cores. Do not trust these figures.", style="bold")
    return Limits(
        flops=flops,
        read_bytes=bandwidth(probes.read_memory),
        copy_bytes=max(bandwidth(probes.copy_by_library), bandwidth(probes.copy_by_loop)),
    )


def _build_probes(ffi: cffi.FFI) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/limits.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source = Path(__file__).with_suffix(".c")
        subprocess.run([*tool("cc", cpu_target()), *flags, "-o", library, source], check=True)
        return ffi.dlopen(library)


def _best_rate(probe: Callable[[int], int], threads: int) -> float:
    """cffi lets go of the interpreter's lock, so Python threads run the probes side by side."""
    cpus = sorted(os.sched_getaffinity(0))

    def pinned(thread: int) -> int:
        os.sched_setaffinity(0, [cpus[thread % len(cpus)]])  # threads that wake together may be put on one core
        return probe(thread)

    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            work = sum(pool.map(pinned, range(threads)))
            rates.append(work / (time.perf_counter() - start))
    return max(rates)
