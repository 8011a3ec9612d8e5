"""Runs a traced function's code on the objects that it was given, which need not be plain aligned ndarrays."""

from typing import Any

import numpy as np

from zimt.frontends.numpy import as_array, is_array
from zimt_runtime.device_arrays import is_on_gpu
from zimt_runtime.errors import InputError, OverlapError
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.inputs import require_apart


def run_on_arrays(executable: Executable, inputs: Inputs) -> Outputs:
    arrays = list(map(_plain, inputs))
    ports = executable.signature.inputs
    if any(map(is_on_gpu, arrays)):
        if type(executable) is Executable:
            raise InputError("an argument is on a GPU, but this code is for the CPU; compile with target='cuda'")
        return executable.run(tuple(arrays))
    if any(isinstance(given, np.ndarray) and not (given.dtype.isnative and given.flags.aligned) for given in inputs):
        require_apart(inputs, ports)
    while True:
        try:
            return executable.run(tuple(arrays))
        except OverlapError as error:
            # Interleaved arrays span the same memory without sharing any of it.
            written, other = error.positions
            if ports[other].written or np.shares_memory(arrays[written], arrays[other]):
                raise
            order = ports[other].order
            arrays[other] = arrays[other].transpose(order).copy().transpose(np.argsort(order))


def _plain(given: Any) -> Any:
    if type(given) in (float, int) or not is_array(given) or is_on_gpu(given):
        return given
    array = as_array(given)
    canonical = np.dtype(array.dtype.str) if array.dtype.kind in "iu" else array.dtype  # long long is long
    return array if array.dtype.type is canonical.type else array.view(canonical)
