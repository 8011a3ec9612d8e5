"""The result of a compilation as plain data, and loading it. Nothing here needs the compiler's passes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zimt.driver.options import Options
from zimt.driver.weights import Weights
from zimt_runtime.executable import Code, Executable
from zimt_runtime.library import SharedLibrary
from zimt_runtime.native import ffi
from zimt_runtime.signature import Signature

ENTRY = "zimt_entry"


class KernelSummary(NamedTuple):
    schedule: str
    loops: str
    launches: int
    ops: tuple[str, ...]


@dataclass(frozen=True)
class Artifact:
    signature: Signature
    kernels: list[KernelSummary]
    code: bytes  # an object file, or for the C target a shared library
    weights: Weights
    cubin: bytes = b""
    notes: dict[str, Any] = field(default_factory=dict)  # JSON, of whoever asked for it

    def load(self, options: Options) -> Executable:
        loaded: Any
        if options.target == "c":
            loaded = SharedLibrary(self.code)
            entry = loaded.function(ENTRY)
        else:
            from zimt.codegen.linker import LoadedCode

            loaded = LoadedCode(self.code, ENTRY)
            entry = loaded.address
        table = ffi.cast("void **", addresses := ffi.new("uintptr_t[]", self.weights.addresses))
        return Executable(Code(entry, table, (loaded, addresses, self.weights)), self.signature, options.threads)
