"""Lets launches that differ only in their buffers share a kernel, so that repeated layers are lowered once."""

from zimt.kernel.expr import Buffer
from zimt.kernel.program import Program
from zimt.shapes import TensorType
from zimt.shapes.dtypes import DType


def share_equal_kernels(program: Program) -> Program:
    stand_ins: dict[tuple[int, DType], Buffer] = {}
    for launch in program.launches:
        for position, buffer in enumerate(launch.kernel.buffers):
            dtype = buffer.type.dtype
            stand_in = stand_ins.setdefault((position, dtype), Buffer(f"p{position}", TensorType(dtype, ()), ()))
            launch.arguments[stand_in] = buffer
        launch.kernel = launch.kernel.with_buffers({buffer: stand_in for stand_in, buffer in launch.arguments.items()})
    return program
