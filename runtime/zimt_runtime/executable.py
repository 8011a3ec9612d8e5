"""A compiled entry function, called on NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zimt_runtime.errors import InputError, MismatchError, OutOfMemoryError, OverlapError, ZimtError
from zimt_runtime.inputs import conform
from zimt_runtime.memory import adopt, allocator
from zimt_runtime.native import default_context, ffi, lib
from zimt_runtime.nvidia import device_error
from zimt_runtime.signature import Array, Port, Signature, dtype_code

Inputs: TypeAlias = tuple[Any, ...]
Outputs: TypeAlias = tuple[Array, ...]


class Code(NamedTuple):
    """The parts of a zimt_program that loaded code supplies, and what keeps them valid."""

    entry: Any
    weights: Any
    owner: object
    device: Any = ffi.NULL


class Executable:
    """`run` takes any sizes. `repeat` is its shortcut for a call whose results have the last call's shapes."""

    def __init__(self, code: Code, signature: Signature, threads: int | None) -> None:
        self.code, self.signature, self.threads = code, signature, threads
        self._kept: list[object] = [code]
        program = {
            "struct_size": ffi.sizeof("zimt_program"),
            "abi_version": lib.ZIMT_ABI_VERSION,
            "entry": ffi.cast("void *", code.entry),
            "weights": code.weights,
            "device": code.device,
            "input_count": len(signature.inputs),
            "inputs": self._ports(signature.inputs),
            "output_count": len(signature.outputs),
            "outputs": self._ports(signature.outputs),
        }
        scalar_types = self._new("uintptr_t[]", [id(port.dtype.type) for port in signature.inputs])
        self.program, self.context = self._new("zimt_program *", program), default_context(threads)
        fields = [self.program, self.context, id(np.ndarray), scalar_types]
        # Whatever holds the binding keeps the code and all the tables alive.
        self._binding = ffi.gc(self._new("zimt_binding *", fields), lambda _, kept=self._kept: None)
        self._shapes: list[tuple[int, ...]] | None = None
        self.repeat: Callable[[Inputs], Outputs | None] = lambda inputs: None

    def _new(self, type: str, contents: object) -> Any:
        self._kept.append(ffi.new(type, contents))
        return self._kept[-1]

    def _ports(self, ports: Sequence[Port]) -> Any:
        # A neighbour of a written input may come as a packed copy.
        exact = not any(port.written for port in ports)

        def fields(port: Port) -> list[Any]:
            order = self._new("int64_t[]", port.order)
            return [dtype_code(port.dtype), len(port.sizes), order, port.dense, port.written, exact]

        return self._new("zimt_port[]", list(map(fields, ports)))

    def require_available(self) -> None:
        """Raises if this machine cannot run the code."""

    def conform(self, given: Any, port: Port) -> Any:
        """What `run` takes for a model's input."""
        return conform(given, port)

    def run(self, inputs: Inputs) -> Outputs:
        """Inputs are exact ndarrays, or Python floats and ints for scalars of 64 bits."""
        ports = self.signature.outputs
        sizes = [ffi.new("int64_t[]", len(port.sizes)) for port in ports]
        tensors = ffi.new("zimt_tensor[]", [(ffi.NULL, room) for room in sizes])
        self.checked(lib.zimt_run_arrays, self._binding, id(inputs), tensors)
        shapes = list(map(tuple, sizes))
        outputs = tuple([adopt(t.data, s, port) for t, s, port in zip(tensors, shapes, ports, strict=True)])
        self._expect_again(shapes, outputs)
        return outputs

    def _expect_again(self, shapes: list[tuple[int, ...]], outputs: Outputs) -> None:
        if shapes != self._shapes and not self.signature.sizes_depend_on_data:
            self._shapes, self.repeat = shapes, _repeater(self._binding, outputs)

    def checked(self, function: Callable[..., int], *arguments: Any) -> None:
        """Calls a function of the runtime whose last parameter is a zimt_error."""
        error = ffi.new("zimt_error *")
        if function(*arguments, error):
            raise self._explain(error.status, tuple(error.values))

    def _explain(self, status: int, values: tuple[int, int]) -> ZimtError:
        if status >= lib.ZIMT_FIRST_CHECK:
            check = self.signature.checks[status - lib.ZIMT_FIRST_CHECK]
            return (MismatchError if check.on_sizes else InputError)(check.message(values))
        if status == lib.ZIMT_NO_MEMORY:
            return OutOfMemoryError(values[0])
        if status in (lib.ZIMT_NO_DEVICE, lib.ZIMT_DEVICE_FAULT):
            return device_error(ffi.new("zimt_error *", [status, values]))
        if status == lib.ZIMT_OVERLAP:
            written, other = (self.signature.inputs[position].name for position in values)
            return OverlapError(written, other, values)
        if status in (lib.ZIMT_WRONG_TYPE, lib.ZIMT_WRONG_LAYOUT):
            port = self.signature.inputs[values[0]]
            return MismatchError(f"{port.name}: this code takes an aligned {port} array in its own memory order")
        return ZimtError(f"the run ended with status {status}")


def require_threads(threads: Any) -> None:
    counted = hasattr(threads, "__index__") and threads in range(1, lib.ZIMT_MAX_THREADS + 1)
    if threads is not None and not counted:
        raise ZimtError(f"threads is {threads!r}, but must be an integer from 1 to {lib.ZIMT_MAX_THREADS}")


def _repeater(binding: Any, last: Outputs) -> Callable[[Inputs], Outputs | None]:
    run_into = lib.zimt_run_into_arrays
    allocators = list(map(allocator, last))

    def repeat(inputs: Inputs) -> Outputs | None:
        outputs = tuple([allocate() for allocate in allocators])
        return None if run_into(binding, id(inputs), id(outputs)) else outputs

    def repeat_one(inputs: Inputs) -> Outputs | None:
        outputs = (allocators[0](),)
        return None if run_into(binding, id(inputs), id(outputs)) else outputs

    return repeat_one if len(last) == 1 else repeat
