"""The least that the stand-in's own tests need to call it: ctypes, by soname, as any other program would."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p

import numpy as np

SONAMES = {"cublasLt": "libcublasLt.so.13", "nvrtc": "libnvrtc.so.13", "cu": "libcuda.so.1"}


class CallError(Exception):
    def __init__(self, function, code, log=""):
        super().__init__(f"{function} returned {code}\n{log}")
        self.code = code


def call(function, *arguments):
    """Integers go as whole words, which suits parameters of any width. Arrays go by address."""

    def convert(argument):
        if isinstance(argument, np.ndarray):
            return argument.ctypes
        return ctypes.c_int64(argument) if isinstance(argument, int) else argument

    library = ctypes.CDLL(next(soname for prefix, soname in SONAMES.items() if function.startswith(prefix)))
    if code := getattr(library, function)(*map(convert, arguments)):
        raise CallError(function, code)


def make(function, *arguments):
    """Calls a function that gives its result through its first parameter."""
    result = c_size_t()
    call(function, byref(result), *arguments)
    return result.value


def program_output(program, part):
    size = c_size_t()
    call(f"nvrtcGet{part}Size", program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    call(f"nvrtcGet{part}", program, buffer)
    return buffer.raw


def compile_image(source, architecture="sm_90"):
    program = make("nvrtcCreateProgram", source.encode(), b"test.cu", 0, None, None)
    try:
        call("nvrtcCompileProgram", program, 1, (ctypes.c_char_p * 1)(f"--gpu-architecture={architecture}".encode()))
        return program_output(program, "CUBIN")
    except CallError as error:
        raise CallError("NVRTC", error.code, program_output(program, "ProgramLog").decode()) from None
    finally:
        call("nvrtcDestroyProgram", byref(c_void_p(program)))


def kernel(parameters, body, helpers=""):
    source = f'{helpers}\nextern "C" __global__ void __launch_bounds__(256) test({parameters}) {{\n{body}\n}}'
    return make("cuModuleGetFunction", make("cuModuleLoadData", compile_image(source)), b"test")


def upload(array, stream=0):
    address = make("cuMemAlloc_v2", array.nbytes)
    call("cuMemcpyHtoDAsync_v2", address, np.ascontiguousarray(array), array.nbytes, stream)
    return address


def download(address, shape, dtype=np.float32, stream=0):
    array = np.empty(shape, dtype)
    call("cuMemcpyDtoHAsync_v2", array, address, array.nbytes, stream)
    return array


def pointers_to(arguments):
    """Integers and addresses as `kernelParams`. The array keeps the values alive."""
    return (ctypes.POINTER(ctypes.c_int64) * len(arguments))(*(ctypes.pointer(ctypes.c_int64(a)) for a in arguments))


def launch(function, *arguments, grid=(1, 1, 1), block=(32, 1, 1), shared=0, stream=0):
    call("cuLaunchKernel", function, *grid, *block, shared, stream, pointers_to(arguments), None)


def end_capture(stream):
    graph = c_size_t()
    call("cuStreamEndCapture", stream, byref(graph))
    return graph.value


def last_captured_node(stream):
    nodes = ctypes.POINTER(c_size_t)()
    call("cuStreamGetCaptureInfo_v2", stream, byref(c_int()), None, None, byref(nodes), None)
    return nodes[0]


class KernelNodeParameters(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("sizes", c_uint * 6),
        ("shared", c_uint),
        ("arguments", c_void_p),
        ("unused", c_void_p * 3),
    )


def update_node(executable, node, function, *arguments, form="_v2"):
    pointers = pointers_to(arguments)
    parameters = KernelNodeParameters(function, (1, 1, 1, 32, 1, 1), 0, ctypes.addressof(pointers))
    call(f"cuGraphExecKernelNodeSetParams{form}", executable, node, byref(parameters))
