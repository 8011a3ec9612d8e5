"""The result of a compilation as plain data, and loading it. Nothing here needs the compiler's passes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zimt.driver.gpu import upload
from zimt.driver.options import Options
from zimt.driver.weights import Weights
from zimt_runtime.device_executable import DeviceExecutable, Unavailable
from zimt_runtime.errors import DeviceError
from zimt_runtime.executable import Code, Executable
from zimt_runtime.library import SharedLibrary
from zimt_runtime.native import ffi
from zimt_runtime.nvidia import gpu_architecture, open_library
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
    gpu_kernels: list[str] = field(default_factory=list)  # their names, by number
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
        if options.target == "cuda":
            if any(kernel.schedule == "matmul" for kernel in self.kernels):
                open_library("cublasLt")
            try:
                gpu_architecture()
            except DeviceError as reason:
                return Unavailable(self.signature, reason)
            code = upload(entry, loaded, self.cubin, self.gpu_kernels, self.weights)
            return DeviceExecutable(code, self.signature, options.threads)
        table = ffi.cast("void **", addresses := ffi.new("uintptr_t[]", self.weights.addresses))
        return Executable(Code(entry, table, (loaded, addresses, self.weights)), self.signature, options.threads)
