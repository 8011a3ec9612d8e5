"""What a schedule needs to know about a CPU."""

from dataclasses import dataclass

from zimt.shapes.dtypes import DType

CACHE_LINE = 64


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str  # in LLVM's spelling
    vector_bytes: int
    registers: int
    converts_halves: bool  # float16 to and from float32, in hardware

    @property
    def avx512(self) -> bool:
        return self.vector_bytes == 64

    @property
    def x86(self) -> bool:
        return self.triple.startswith("x86")

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize
