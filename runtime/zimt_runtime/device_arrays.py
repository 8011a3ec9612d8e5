"""Tensors on a GPU: those of other libraries, read through DLPack, and zimt's results, which offer it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zimt_runtime.errors import InputError
from zimt_runtime.memory import dense_strides
from zimt_runtime.native import ffi, lib
from zimt_runtime.nvidia import checked
from zimt_runtime.signature import Array, dtype_named

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_KIND_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}
_ON_GPU = (lib.DLPACK_CUDA, lib.DLPACK_CUDA_MANAGED)
_DLPACK_DEFAULT_STREAM, _UNORDERED = 1, -1  # CUDA itself takes 0 for the former


class ResultMemory:
    """Goes back to the pool behind the work of its own stream or, once another stream has it, behind all work."""

    __slots__ = ("address", "device", "is_shared", "keeper", "stream")

    def __init__(self, device: Any, keeper: object, address: Any, stream: int) -> None:
        self.device, self.keeper, self.address, self.stream, self.is_shared = device, keeper, address, stream, False

    def share_with(self, stream: int) -> None:
        if stream != self.stream:
            self.is_shared = True
            checked(self.device.order, self.device, as_pointer(stream), as_pointer(self.stream))

    def __del__(self, cast: Any = ffi.cast, any_stream: int = lib.ZIMT_ANY_STREAM) -> None:
        self.device.release(self.device, self.address, cast("void *", any_stream if self.is_shared else self.stream))


@dataclass(slots=True, eq=False, repr=False)
class DeviceArray:
    """`torch.from_dlpack` and `cupy.from_dlpack` take it without a copy. `np.asarray` copies it to the host."""

    address: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]
    owner: Any  # the `ResultMemory` of a result
    stream: int | None  # that its library works on, if it tells
    writable: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return lib.DLPACK_CUDA, 0

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if dl_device is not None and tuple(dl_device) == (1, 0) and copy is not False:
            return np.asarray(self).__dlpack__(max_version=max_version)
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("zimt's device arrays are shared where they lie, or copied to the CPU")
        if stream == _UNORDERED:
            self.owner.is_shared = True
        else:
            self.owner.share_with(0 if stream in (None, _DLPACK_DEFAULT_STREAM) else stream)
        size = self.dtype.itemsize
        sizes, steps = ffi.new("int64_t[]", self.shape), ffi.new("int64_t[]", [step // size for step in self.strides])
        element = _KIND_CODES[self.dtype.kind], 8 * size, 1
        tensor = ffi.new("dlpack_tensor *", [self.address, lib.DLPACK_CUDA, 0, self.ndim, *element, sizes, steps, 0])
        capsules: list[Any] = []
        if not lib.zimt_make_capsule(id(capsules), id(self), tensor, max_version is not None and max_version[0] >= 1):
            raise MemoryError
        return capsules[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the GPU cannot be read without a copy")
        return np.asarray(self.read(self.owner.device, self.owner.stream), dtype)

    def read(self, device: Any, stream: int) -> Array:
        """A copy on the host, with the same strides."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        before, count = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + self.dtype.itemsize
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        host = np.empty(count, np.uint8)
        start = ffi.cast("char *", self.address) - before
        checked(device.read, device, ffi.from_buffer(host), start, count, as_pointer(stream))
        return np.ndarray(self.shape, self.dtype, host, before, self.strides)

    def __repr__(self) -> str:
        return f"<{self.dtype.name}{list(self.shape)} on the GPU>"


def as_pointer(number: int) -> Any:
    return ffi.cast("void *", number)


def is_on_gpu(obj: Any) -> bool:
    return type(obj) is not np.ndarray and hasattr(obj, "__dlpack_device__") and obj.__dlpack_device__()[0] in _ON_GPU


def view_by_table(obj: Any) -> DeviceArray | None:
    """DLPack's C interface is quick, and tells the caller's stream. None if it is missing, or for a CPU tensor."""
    table, view = getattr(type(obj), "__dlpack_c_exchange_api__", None), ffi.new("dlpack_view *")
    if table is None or getattr(obj, "requires_grad", False) or not lib.zimt_view_by_table(id(table), id(obj), view):
        return None
    is_on_gpu = view.tensor.device_type in _ON_GPU
    return _described(view, obj, int(ffi.cast("uintptr_t", view.stream))) if is_on_gpu else None


def view_by_capsule(obj: Any, stream: int = _UNORDERED) -> DeviceArray:
    """The tensor's library makes the stream wait for it."""
    view, waiting = ffi.new("dlpack_view *"), stream or _DLPACK_DEFAULT_STREAM
    try:
        try:
            capsule = obj.__dlpack__(stream=waiting, max_version=(1, 0))
        except TypeError:  # as DLPack prescribes for producers before version 1
            capsule = obj.__dlpack__(stream=waiting)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"a {type(obj).__name__} cannot be read as an array: {error}") from None
    if not lib.zimt_view_capsule(id(capsule), view):
        raise InputError(f"a {type(obj).__name__} does not offer version 1 of DLPack")
    return _described(view, capsule, None)


def device_view(obj: Any) -> DeviceArray:
    """For its type and layout. Nothing is ordered."""
    return obj if type(obj) is DeviceArray else view_by_table(obj) or view_by_capsule(obj, 0)


_dtypes: dict[tuple[int, int, int], np.dtype[Any]] = {}


def _described(view: Any, owner: object, stream: int | None) -> DeviceArray:
    tensor = view.tensor
    if tensor.device_id:
        raise InputError(f"a tensor is on GPU {tensor.device_id}, but zimt runs on GPU 0; set CUDA_VISIBLE_DEVICES")
    code = kind, bits, lanes = tensor.kind, tensor.bits, tensor.lanes
    if code not in _dtypes:
        if kind not in _KINDS or lanes != 1 or bits not in (8, 16, 32, 64):
            raise InputError(f"a GPU tensor has DLPack's type {kind} with {bits} bits, which is not supported")
        _dtypes[code] = dtype_named("bool" if _KINDS[kind] == "bool" else f"{_KINDS[kind]}{bits}")
    shape, size = tuple(tensor.sizes[0 : tensor.rank]) if tensor.rank else (), bits // 8
    if tensor.strides:
        strides = tuple([step * size for step in tensor.strides[0 : tensor.rank]])
    else:
        strides = dense_strides(shape, range(len(shape)), size)
    address = ffi.cast("char *", tensor.data) + tensor.byte_offset
    return DeviceArray(address, shape, strides, _dtypes[code], owner, stream, bool(view.writable))
