"""Lays out each constant right-hand matrix the way the matmul tile reads it: in panels of whole tile rows."""

from collections.abc import Callable, Hashable

from numpy.lib.stride_tricks import as_strided

from zimt.kernel import expr
from zimt.kernel.expr import Axis, Buffer, Form
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.program import Program
from zimt.ops.views import concrete
from zimt.passes.stages import dense_buffer, element_of
from zimt.shapes import TensorType
from zimt.shapes.dim import atoms_of, slope, terms_of
from zimt.shapes.dtypes import Array, DType
from zimt_runtime.memory import permanent_arrays


def pack_weights(program: Program, panel_width: Callable[[DType], int]) -> Program:
    packed: dict[Hashable, Buffer] = {}
    for launch in program.launches:
        if launch.kernel.style is Style.MATMUL:
            launch.kernel = _with_packed_operand(launch.kernel, panel_width, packed)
    # One block, in the order of use, so that the prefetch past one matrix reaches the next.
    buffers = list(packed.values())
    packed.clear()
    shapes = [(concrete(buffer.type.shape), buffer.type.dtype) for buffer in buffers]
    for buffer, panels in zip(buffers, permanent_arrays(shapes), strict=True):
        assert buffer.data is not None
        _fill(panels, buffer.data)
        buffer.data = panels  # the source is released here, unless something else reads it
    return program


def _with_packed_operand(kernel: Kernel, panel_width: Callable[[DType], int], packed: dict[Hashable, Buffer]) -> Kernel:
    product = kernel.anchor
    left, right = product.args
    if right.form is not Form.LOAD or right.detail.data is None:
        return kernel
    *batch, _, column = kernel.axes
    (depth,) = (axis for axis in atoms_of(product.dims[0]) if isinstance(axis, Axis))
    batch = [axis for axis in batch if axis in right.leaves]
    axes = [*batch, depth, column]
    shape = [axis.extent for axis in axes if isinstance(axis.extent, int)]
    steps = [step for axis in axes if isinstance(step := slope(right.dims[0], axis), int)]
    if not (len(shape) == len(steps) == len(axes) and right.leaves <= set(axes) and all(shape)):
        return kernel
    start, source, width = terms_of(right.dims[0]).get((), 0), right.detail.data, panel_width(right.dtype)
    key = (id(source), start, *shape, *steps)
    if key not in packed:
        first = as_strided(source, (2,), (start * source.itemsize,))[1:]
        panels = (*shape[:-2], -(-shape[-1] // width), shape[-2], width)
        packed[key] = dense_buffer("panels", TensorType(right.dtype, panels))
        packed[key].data = as_strided(first, shape, [step * source.itemsize for step in steps])
    index = (*(axis.dim for axis in batch), column.dim // width, depth.dim, column.dim % width)
    faster = expr.make(
        Form.ANCHOR, product.dtype, "packed_matmul", (left, element_of(packed[key], index)), product.dims
    )
    return kernel.rewritten(swap=lambda old: faster if old is product else old)


def _fill(panels: Array, matrix: Array) -> None:
    width = panels.shape[-1]
    for number in range(panels.shape[-3]):
        part = matrix[..., number * width : (number + 1) * width]
        panels[..., number, :, : part.shape[-1]] = part
        panels[..., number, :, part.shape[-1] :] = 0
