"""Code for a GPU. Its results are on the GPU if any input is, and NumPy arrays otherwise."""

import weakref
from typing import Any, NamedTuple, NoReturn

import numpy as np

from zimt_runtime.device_arrays import (
    DeviceArray,
    ResultMemory,
    as_pointer,
    device_view,
    is_on_gpu,
    view_by_capsule,
    view_by_table,
)
from zimt_runtime.errors import InputError, MismatchError, ZimtError
from zimt_runtime.executable import Code, Executable, Inputs, Outputs
from zimt_runtime.memory import dense_strides
from zimt_runtime.native import ffi, lib
from zimt_runtime.nvidia import checked
from zimt_runtime.signature import Array, Port, Signature, dtype_code

_ON_HOST = (np.ndarray, np.generic, float, int)


class _Converted(NamedTuple):
    """A GPU tensor that had to be cast or reordered, which happens on the host."""

    array: Array
    stream: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape


class DeviceExecutable(Executable):
    def __init__(self, code: Code, signature: Signature, threads: int | None) -> None:
        super().__init__(code, signature, threads)
        this = weakref.proxy(self)  # in a cycle, the GPU's memory would wait for the garbage collector
        self.repeat = lambda inputs: this._try_on_device(inputs)
        self._dtype_codes = [dtype_code(port.dtype) for port in signature.inputs]

    def conform(self, given: Any, port: Port) -> Any:
        if not is_on_gpu(given):
            return super().conform(given, port)
        view = device_view(given)
        dense = dense_strides(view.shape, range(view.ndim), view.dtype.itemsize)
        in_order = all(a == b or size < 2 for a, b, size in zip(view.strides, dense, view.shape, strict=True))
        if (view.dtype, view.ndim) == (port.dtype, len(port.sizes)) and (in_order or 0 in view.shape):
            return given
        if port.written:
            raise InputError(f"{port.name} is written to, so it must be a contiguous {port} tensor")
        return _Converted(super().conform(view.read(self.code.device, view.stream or 0), port), view.stream)

    def run(self, inputs: Inputs) -> Outputs:
        return super().run(inputs) if all(isinstance(x, _ON_HOST) for x in inputs) else self._run_on_device(inputs)

    def _expect_again(self, shapes: list[tuple[int, ...]], outputs: Outputs) -> None:
        """A wrong guess at the shapes would copy the inputs twice."""

    def _try_on_device(self, inputs: Inputs) -> Outputs | None:
        """A run that fails has changed nothing, so the caller's general path may try again and explain."""
        try:
            return self._run_on_device(inputs) if len(inputs) == len(self._dtype_codes) else None
        except ZimtError:
            return None

    def _run_on_device(self, inputs: Inputs) -> Outputs:
        views, stream, must_wait = _ordered_views(inputs)
        kept: list[Any] = []
        tensors = ffi.new("zimt_tensor[]", [self._tensor(at, view, kept) for at, view in enumerate(views)])
        ports, device = self.signature.outputs, self.code.device
        sizes = [ffi.new("int64_t[]", len(port.sizes)) for port in ports]
        results = ffi.new("zimt_tensor[]", [(ffi.NULL, room, ffi.NULL, 0, 0, lib.ZIMT_DEVICE_CUDA) for room in sizes])
        context, error = ffi.new("zimt_context *", self._binding.context[0]), ffi.new("zimt_error *")
        context.stream = as_pointer(stream)
        if lib.zimt_run(self._binding.program, context, tensors, results, error):
            raise self._explain(error.status, tuple(error.values))
        outputs: list[Any] = []
        for result, shape, port in zip(results, map(tuple, sizes), ports, strict=True):
            memory = ResultMemory(device, self.code, result.data, stream)
            strides = dense_strides(shape, port.order, port.dtype.itemsize)
            outputs.append(DeviceArray(result.data, shape, strides, port.dtype, memory, stream))
        if must_wait:
            checked(device.read, device, ffi.NULL, ffi.NULL, 0, context.stream)
        return tuple(outputs)

    def _tensor(self, position: int, view: Any, kept: list[Any]) -> tuple[Any, ...]:
        port, on_gpu = self.signature.inputs[position], type(view) is DeviceArray
        if view.dtype != port.dtype or (port.written and not (view.writable if on_gpu else view.flags.writeable)):
            raise MismatchError(f"{port.name}: this code takes a {'writable ' * port.written}{port} array")
        kept += ffi.new("int64_t[]", view.shape), ffi.new("int64_t[]", view.strides)
        address = view.address if on_gpu else as_pointer(view.ctypes.data)
        return address, kept[-2], kept[-1], self._dtype_codes[position], view.ndim, int(on_gpu)


def _ordered_views(inputs: Inputs) -> tuple[list[Any], int, bool]:
    """The inputs, the stream that they are all ready on, and whether the call must wait for its own end.

    The stream is the caller's where its library tells. Another library could reuse an input too early.
    """
    views = [_view(x) for x in inputs]
    told = [view for view in views if type(view) is DeviceArray or type(view) is _Converted]
    if not told and not any(view is None for view in views):
        raise MismatchError("no input is on the GPU")
    foreign_first = sorted(told, key=lambda view: type(getattr(view, "owner", None)) is ResultMemory)
    stream, must_wait = (foreign_first[0].stream if told else 0) or 0, False
    for position, view in enumerate(views):
        if type(view) is _Converted:
            views[position] = view.array
        elif type(view) is DeviceArray and type(view.owner) is ResultMemory:
            view.owner.share_with(stream)
        elif view is None or (type(view) is DeviceArray and view.stream != stream):
            views[position], must_wait = view_by_capsule(inputs[position], stream), True
    return views, stream, must_wait


def _view(given: Any) -> Any:
    """None for a GPU tensor that only gives capsules."""
    if type(given) in (DeviceArray, _Converted, np.ndarray):
        return given
    if type(given) in (float, int) or isinstance(given, np.generic):
        return np.asarray(given)
    view = view_by_table(given)
    if view is None and not is_on_gpu(given):
        raise MismatchError(f"a {type(given).__name__} is not a plain array")
    return view


class Unavailable(Executable):
    """Code for a GPU, on a machine that has none. Its model can still be exported."""

    def __init__(self, signature: Signature, reason: ZimtError) -> None:
        self.signature, self._reason, self.repeat = signature, reason, lambda inputs: None

    def require_available(self) -> NoReturn:
        raise type(self._reason)(*self._reason.args)

    def run(self, inputs: Inputs) -> Outputs:
        self.require_available()
