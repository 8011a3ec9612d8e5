"""Finds NVIDIA's libraries, and opens the GPU."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from zimt_runtime.errors import DeviceError, OutOfMemoryError, ZimtError
from zimt_runtime.native import ffi, lib, text_at

_VERSIONS = (13, 12)


@cache
def open_library(name: str) -> Any:
    """A handle, or None. The loader's own search comes first, and then NVIDIA's wheels and the toolkit.

    Once a library is open, native code finds it by its name.
    """
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    for file in (f"lib{name}.so.{version}" for version in _VERSIONS):
        if handle := lib.dlopen(file.encode(), os.RTLD_NOW):
            return handle
        wheels = (path for folder in sys.path for path in Path(folder, "nvidia").glob(f"*/lib/{file}"))
        for path in (*wheels, toolkit / "lib64" / file):
            for companion in path.parent.glob(f"lib{name}-builtins.so.*"):  # NVRTC asks for it by name alone
                lib.dlopen(os.fsencode(companion), os.RTLD_NOW)
            if handle := lib.dlopen(os.fsencode(path), os.RTLD_NOW):
                return handle
    return None


def device_error(error: Any) -> ZimtError:
    if error.status == lib.ZIMT_NO_MEMORY:
        return OutOfMemoryError(error.values[0])
    what, why = map(text_at, error.values)
    return DeviceError(f"{what} failed: {why}" if error.status == lib.ZIMT_DEVICE_FAULT else f"{what}: {why}")


def checked(function: Any, *arguments: Any) -> None:
    """Calls a function whose last parameter is a zimt_error."""
    error = ffi.new("zimt_error *")
    if function(*arguments, error):
        raise device_error(error)


def gpu_architecture() -> str:
    number = ffi.new("int64_t *")
    checked(lib.zimt_cuda_architecture, number)
    return f"sm_{number[0]}"
