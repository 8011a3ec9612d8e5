"""The services of templates/cuda/call.h, as the entry function uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zimt.kernel.abi import CALL_FIELDS, WORDS, Call, record
from zimt.kernel.ir import BYTES, INDEX, Function, Module, Operand, Val
from zimt.kernel.scope import Scope
from zimt.kernel.target import Target
from zimt.shapes.dtypes import DType
from zimt_runtime.signature import Check, dtype_code


@dataclass
class Gpu:
    """The device's side of a program."""

    target: Target
    tf32: bool = False
    module: Module = field(default_factory=Module)
    kernels: dict[str, int] = field(default_factory=dict)  # their numbers


class LibraryMatrix(NamedTuple):
    """A cuda_matrix."""

    start: Val
    leading: Operand
    batch_step: Operand
    transposed: Operand


class HostCall(Call):
    fields = (*CALL_FIELDS, "launch_kernel", "multiply", "read_scalar", "get_scratch", "fault_record")
    alignment = 256

    def __init__(self, gpu: Gpu, pointer: Val, checks: dict[Check, int]) -> None:
        super().__init__(pointer, checks)
        self.gpu = gpu

    def launch_kernel(self, kernel: Function, blocks: Val, threads: Operand, arguments: Sequence[Val]) -> None:
        number = self.gpu.kernels.setdefault(kernel.name, len(self.gpu.kernels))
        self._tell("launch_kernel", number, blocks, threads, len(arguments), record(self.b, arguments))

    def multiply(
        self, sizes: Sequence[Val], dtypes: Sequence[DType], matrices: Sequence[LibraryMatrix], bias: Operand
    ) -> None:
        """`sizes` are the batch, rows, depth and columns, and `dtypes` those of the operands and the result."""
        tf32 = self.gpu.tf32 and dtypes[0].itemsize == 4
        fields = [*sizes, *map(dtype_code, dtypes), int(tf32), *(x for matrix in matrices for x in matrix), bias]
        self._tell("multiply", record(self.b, fields))

    def scratch(self, size: Operand) -> Val:
        """Lasts until it is asked for again."""
        return self._ask("get_scratch", BYTES, size)

    def fault_record(self) -> Val:
        return self._ask("fault_record", WORDS)

    def read(self, scalar: Val, is_there: bool) -> Val:
        return self._ask("read_scalar", INDEX, scalar, scalar.dtype.itemsize)

    def settle(self) -> None:
        self.healthy()


def services(host: Scope) -> HostCall:
    assert isinstance(host.call, HostCall)
    return host.call
