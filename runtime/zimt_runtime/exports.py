"""Loads an export. Its own library picks the code for this CPU and maps the weights; the run is this process's."""

import os
from pathlib import Path
from typing import Any

from zimt_runtime.device_executable import DeviceExecutable
from zimt_runtime.errors import DeviceError, ExportError
from zimt_runtime.executable import Code, Executable, require_threads
from zimt_runtime.library import SharedLibrary
from zimt_runtime.manifest import MANIFEST, Manifest, current_file, locked
from zimt_runtime.model import Model
from zimt_runtime.native import ffi, lib, owned
from zimt_runtime.nvidia import open_library
from zimt_runtime.signature import Signature


def load(folder: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """The model that `model.export` or `zimt compile` wrote. An export is code: load only those that you trust."""
    require_threads(threads)
    folder = Path(folder)
    try:
        with locked(folder, writing=False):
            manifest = Manifest.read(current_file(folder, MANIFEST))
            code = _open(folder, manifest)
    except OSError as error:
        raise ExportError(f"cannot load {folder}: {error.strerror or error}") from None
    return Model(
        (DeviceExecutable if code.device else Executable)(code, Signature.from_json(manifest.signature), threads)
    )


def _open(folder: Path, manifest: Manifest) -> Code:
    if manifest.architecture != os.uname().machine:
        raise ExportError(f"{folder} was exported for {manifest.architecture}, but this CPU is {os.uname().machine}")
    path = current_file(folder, manifest.library_file)

    def function(name: str, result: str, *parameters: str) -> Any:
        return library.function(f"{manifest.name}_{name}", f"{result}(*)({', '.join(parameters)})")

    try:
        library = SharedLibrary(path.read_bytes())
        signature = function("signature", "zimt_signature *", "void")()
    except OSError as error:
        raise ExportError(f"cannot load {path}: {error.strerror or error}") from None
    if ffi.string(signature.id) != manifest.id.encode():
        raise ExportError(f"{path} does not match the manifest: one of them is damaged, or from another export")
    if manifest.target == "cuda":
        open_library("cublasLt")
    model, fault = ffi.new("void **"), ffi.new("zimt_error *")
    weights = current_file(folder, manifest.weights_file)
    open_model = function("open", "int64_t", "void **", "char *", "zimt_context *", "zimt_error *")
    if open_model(model, os.fsencode(weights), ffi.NULL, fault):
        explain, text = function("explain", "char *", "zimt_error *", "char *", "int64_t"), ffi.new("char[1024]")
        reason = ffi.string(explain(fault, text, len(text))).decode(errors="replace")
        if fault.status in (lib.ZIMT_NO_DEVICE, lib.ZIMT_DEVICE_FAULT):
            raise DeviceError(reason)
        raise ExportError(f"{folder if fault.status == lib.ZIMT_WRONG_CPU else weights}: {reason}")
    close = function("close", "void", "void *")
    owner = owned(model[0], close, library)
    program = function("program", "zimt_program *", "void *")(owner)
    return Code(program.entry, program.weights, owner, program.device)
