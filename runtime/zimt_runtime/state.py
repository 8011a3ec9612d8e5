"""A model's caches, such as the keys and values of attention, kept in native memory from call to call."""

import operator
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from zimt_runtime.device_arrays import DeviceArray
from zimt_runtime.errors import InputError, ZimtError
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.inputs import conform
from zimt_runtime.model import Model, in_order
from zimt_runtime.native import ffi, lib, owned
from zimt_runtime.signature import Array, dtype_code


class State(Model):
    """The model without its tied inputs and outputs. Each call appends to the caches, unless it fails."""

    def __init__(self, whole: Executable, input_count: int) -> None:
        whole.require_available()
        signature, ties = whole.signature, whole.signature.ties
        if not ties:
            raise ZimtError(
                "this model has no cache for a state to keep: no output is an input of varying length, "
                "concatenated with more"
            )
        self._whole, self._lock = whole, threading.RLock()
        self._caches = tuple(signature.inputs[tie.input] for tie in ties)
        self.ties = {signature.inputs[tie.input].name: signature.outputs[tie.output].name for tie in ties}
        self._handle = _open(whole)
        tied_inputs, tied_outputs = {tie.input for tie in ties}, {tie.output for tie in ties}
        rest = replace(
            signature,
            inputs=tuple(port for at, port in enumerate(signature.inputs) if at not in tied_inputs),
            outputs=tuple(port for at, port in enumerate(signature.outputs) if at not in tied_outputs),
            ties=(),
        )
        entry, weights = ffi.addressof(lib, "zimt_state_entry"), ffi.cast("void **", self._handle)
        code = whole.code._replace(entry=entry, weights=weights, owner=self._handle)
        super().__init__(type(whole)(code, rest, whole.threads), input_count - len(ties))

    @property
    def length(self) -> int:
        return int(lib.zimt_state_length(self._handle))

    def truncate(self, length: int) -> None:
        """Forgets all behind the first `length` positions. The memory is kept."""
        with self._lock:
            is_index = hasattr(length, "__index__") and abs(length) < 1 << 63
            if not is_index or lib.zimt_state_truncate(self._handle, operator.index(length), ffi.NULL):
                raise InputError(f"the length is {length!r}, but must be an integer from 0 to {self.length}")

    def reset(self) -> None:
        """The next call may have another batch size."""
        self.truncate(0)

    def read(self) -> dict[str, Array]:
        """Copies of the caches, by the names of their inputs."""
        with self._lock:
            return {port.name: self._copy_of(number) for number, port in enumerate(self._caches)}

    def write(self, caches: Mapping[str, Any]) -> None:
        """Takes copies of these in the place of all its caches."""
        arrays = list(map(conform, in_order(caches, self._caches, "write"), self._caches))
        lengths = [array.shape[tie.axis] for array, tie in zip(arrays, self._whole.signature.ties, strict=True)]
        for port, length in zip(self._caches, lengths, strict=True):
            if length != lengths[0]:
                raise InputError(f"{port.name} has length {length}, but {self._caches[0].name} has {lengths[0]}")
        sizes = [ffi.new("int64_t[]", array.shape) for array in arrays]
        fields = [
            (ffi.cast("void *", array.ctypes.data), shape, ffi.NULL, dtype_code(array.dtype), array.ndim)
            for array, shape in zip(arrays, sizes, strict=True)
        ]
        with self._lock:
            self._whole.checked(lib.zimt_state_write, self._handle, ffi.new("zimt_tensor[]", fields))

    def _copy_of(self, number: int) -> Array:
        port = self._caches[number]
        sizes, steps = (ffi.new("int64_t[]", len(port.sizes)) for _ in range(2))
        view = ffi.new("zimt_tensor *", [ffi.NULL, sizes, steps])
        stream = int(ffi.cast("uintptr_t", lib.zimt_state_view(self._handle, number, view)))
        shape, strides = tuple(sizes), tuple(steps)
        if 0 in shape:
            return np.empty(shape, port.dtype)
        if view.device == lib.ZIMT_DEVICE_CUDA:
            on_device = DeviceArray(view.data, shape, strides, port.dtype, None, stream)
            return on_device.read(self._whole.code.device, stream).copy()
        span = lib.zimt_span_of(view)
        return np.ndarray(shape, port.dtype, ffi.buffer(view.data, span.end - span.start), 0, strides).copy()

    def _call(self, inputs: Inputs) -> Outputs:
        with self._lock:
            return super()._call(inputs)

    def state(self) -> "State":
        raise ZimtError("this is a state already; ask its model for another")

    def __reduce__(self) -> str:
        raise TypeError("a state cannot be copied or pickled; use `other.write(state.read())`")

    def __repr__(self) -> str:
        return f"<state of length {self.length} of {super().__repr__()}>"


def _open(whole: Executable) -> Any:
    ties = whole.signature.ties
    sizes = [ffi.new("zimt_size[]", tie.sizes) for tie in ties]
    table = ffi.new("zimt_tie[]", [(*tie[:3], sources) for tie, sources in zip(ties, sizes, strict=True)])
    opened = ffi.new("zimt_state **")
    whole.checked(lib.zimt_state_open, opened, whole.program, whole.context, table, len(ties))
    return owned(opened[0], lib.zimt_state_close, whole, table, sizes)
