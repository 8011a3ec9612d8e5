"""Runs a traced function's code on the objects that it was given, which need not be plain aligned ndarrays."""

from typing import Any

import numpy as np

from zimt.frontends.numpy import as_array, is_array
from zimt_runtime.errors import OverlapError
from zimt_runtime.executable import Executable, Inputs, Outputs


def run_on_arrays(executable: Executable, inputs: Inputs) -> Outputs:
    arrays = list(map(_plain, inputs))
    while True:
        try:
            return executable.run(tuple(arrays))
        except OverlapError as error:
            # Interleaved arrays span the same memory without sharing any of it.
            written, other = error.positions
            if executable.signature.inputs[other].written or np.shares_memory(arrays[written], arrays[other]):
                raise
            arrays[other] = arrays[other].copy(order="K")


def _plain(given: Any) -> Any:
    if type(given) in (float, int) or not is_array(given):
        return given
    array = as_array(given)
    canonical = np.dtype(array.dtype.str) if array.dtype.kind in "iu" else array.dtype  # long long is long
    return array if array.dtype.type is canonical.type else array.view(canonical)
