"""What a schedule needs to know about a processor."""

import os
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from zimt.errors import ZimtError
from zimt_runtime.native import lib

CACHE_LINE = 64

_SSE4 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_AVX2 = (*_SSE4, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt")
_AVX512 = (*_AVX2, "avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl")
_EXTENSIONS = ("avx512vbmi", "avx512vnni", "avx512bf16", "avxvnni")


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: tuple[str, ...]  # all that the code may use beyond the architecture's baseline
    vector_bytes: int
    registers: int
    index_bytes: int = 8

    @property
    def avx512(self) -> bool:
        return self.vector_bytes == 64

    @property
    def x86(self) -> bool:
        return self.architecture == "x86_64"

    @property
    def converts_halves(self) -> bool:
        """float16 to and from float32, in hardware."""
        return not self.x86 or "f16c" in self.features

    @property
    def has_fma(self) -> bool:
        return not self.x86 or "fma" in self.features

    def lanes(self, dtype: np.dtype[Any]) -> int:
        return self.vector_bytes // dtype.itemsize


_FAMILIES = {
    target.name: target
    for target in (
        Target("x86-64-v4", "x86_64", _AVX512, vector_bytes=64, registers=32),
        Target("x86-64-v3", "x86_64", _AVX2, vector_bytes=32, registers=16),
        Target("x86-64-v2", "x86_64", _SSE4, vector_bytes=16, registers=16),
        Target("aarch64-dotprod", "aarch64", ("neon", "dotprod"), vector_bytes=16, registers=32),
        Target("aarch64", "aarch64", ("neon",), vector_bytes=16, registers=32),
    )
}


@cache
def _host_has(feature: str) -> bool:
    return bool(lib.zimt_cpu_has(feature.encode()))


def runs_here(target: Target) -> bool:
    return target.architecture == os.uname().machine and all(map(_host_has, target.features))


@cache
def cpu_target(name: str = "native") -> Target:
    """This machine's CPU, or a family of CPUs by name."""
    if name in _FAMILIES:
        return _FAMILIES[name]
    if name != "native":
        raise ZimtError(f"unknown cpu {name!r}; choose native or one of {', '.join(_FAMILIES)}")
    for family in filter(runs_here, _FAMILIES.values()):
        return replace(family, name=name, features=(*family.features, *filter(_host_has, _EXTENSIONS)))
    raise ZimtError(f"this CPU is of none of the families that zimt compiles for: {', '.join(_FAMILIES)}")


def gpu_target(name: str) -> Target:
    """A thread of a GPU. Its vectors are only for loads and stores."""
    if not re.fullmatch(r"sm_[1-9][0-9]{1,2}[af]?", name):
        raise ZimtError(f"the arch is {name!r}, but must be one such as sm_80 or sm_90")
    tensor_cores = ("mma",) if int(name[3:].rstrip("af")) >= 80 else ()
    return Target(name, "cuda", tensor_cores, vector_bytes=16, registers=255)
