"""Runs a function of kernel values over NumPy arrays."""

import cffi
import numpy as np

from compile_helpers import TARGET
from zimt.codegen.c import print_module
from zimt.codegen.linker import LoadedCode
from zimt.codegen.native import object_code
from zimt.codegen.toolchain import shared_library
from zimt.kernel.builder import FunctionBuilder
from zimt.kernel.ir import INDEX, Module, Type
from zimt_runtime.library import SharedLibrary

_ffi = cffi.FFI()


def elementwise_module(function, arity, dtype, lanes, target):
    """A module whose `apply(count, out, *operands)` maps the function over a whole number of vectors."""
    module = Module()
    builder = FunctionBuilder(module, target, "apply", [INDEX, *[Type(dtype, pointer=True)] * (1 + arity)])
    builder.function.exported = True
    count, out, *operands = builder.params
    with builder.loop(0, count, lanes) as at:
        builder.store(out + at, function(*(builder.load(operand + at, lanes) for operand in operands)))
    return module


def load(module, target):
    """The address of `apply`, from the back end under test, and what keeps it loaded."""
    if TARGET == "c":
        library = SharedLibrary(shared_library(print_module(module, target), target))
        return library.function("apply"), library
    code = LoadedCode(object_code(module, target), "apply")
    return code.address, code


def compile_elementwise(function, arity, dtype, lanes, target):
    """The function as one of equally long 1-D arrays."""
    address, code = load(elementwise_module(function, arity, dtype, lanes, target), target)

    def apply(*arrays):
        padded = [np.pad(np.asarray(array, dtype), (0, -len(array) % lanes)) for array in arrays]
        out = np.empty_like(padded[0])
        entry = _ffi.cast(f"void(*)(int64_t{', void*' * (1 + arity)})", address)
        entry(len(out), *map(_ffi.from_buffer, (out, *padded)))
        return out[: len(arrays[0])]

    apply.code = code
    return apply
