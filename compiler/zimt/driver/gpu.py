"""Puts an artifact on the GPU."""

from typing import Any

from zimt.driver.weights import Weights
from zimt_runtime.executable import Code
from zimt_runtime.native import ffi, lib
from zimt_runtime.nvidia import checked


def upload(entry: Any, owner: object, cubin: bytes, kernels: list[str], weights: Weights) -> Code:
    """`entry` is the host code, which `owner` keeps loaded. The host's copy of the weights is not kept."""
    names, image = [ffi.new("char[]", name.encode()) for name in kernels], ffi.new("char[]", cubin)
    lists = ffi.new("void *[]", [image, ffi.NULL]), ffi.new("char *[]", [*names, ffi.NULL])
    opened, memory = ffi.new("zimt_device **"), ffi.new("char **")
    code = ffi.new("zimt_cuda_code *", [ffi.cast("void *", entry), *lists])
    checked(lib.zimt_cuda_open, opened, code, ffi.cast("void **", memory), weights.size)
    device = ffi.gc(opened[0], lib.zimt_cuda_close)
    for start, piece in weights.pieces:
        checked(lib.zimt_cuda_upload, memory[0] + start, ffi.from_buffer(piece), piece.size)
    table = ffi.new("void *[]", [memory[0] + offset for offset in weights.offsets])
    return Code(ffi.addressof(lib, "zimt_cuda_entry"), table, owner, device)
