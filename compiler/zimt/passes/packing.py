"""Lays out each constant right-hand matrix the way the matmul tile reads it: in panels of whole tile rows.

Float32 weights that are exact in 16 bits are stored so, and the tile widens them. For a tile that takes dot products,
the steps of the depth that share a word lie side by side.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zimt.kernel import expr
from zimt.kernel.dots import group_size
from zimt.kernel.expr import Axis, Buffer, Expr, Form
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.program import Program
from zimt.kernel.target import Target
from zimt.ops.views import concrete
from zimt.passes.stages import dense_buffer, element_of
from zimt.shapes import Dim, TensorType
from zimt.shapes.dim import atoms_of, slope, terms_of
from zimt.shapes.dtypes import Array, DType, bf16, f16, f32, u16, u32
from zimt_runtime.memory import permanent_arrays

MIN_NARROWED_BYTES = 64 << 10  # a smaller matrix stays in the caches, and would not repay a tile of its own

_TESTED_AT_ONCE = 1 << 16  # elements


class _Source(NamedTuple):
    """Where a matrix lies before it is packed. Steps count elements."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    steps: tuple[int, ...]


def pack_weights(program: Program, target: Target, panel_width: Callable[[Target, DType], int]) -> Program:
    packer = _Packer(target, panel_width)
    for launch in program.launches:
        if launch.kernel.style is Style.MATMUL:
            launch.kernel = packer.with_packed_operand(launch.kernel)
    for launch in program.launches:
        if any(load.children and load.detail.data is not None for load in launch.kernel.loads):
            launch.kernel = launch.kernel.rewritten(swap=packer.gathered_from_panels)
    # One block, in the order of use, so that the prefetch past one matrix reaches the next.
    buffers = list(packer.packed.values())
    shapes = [(concrete(buffer.type.shape), buffer.type.dtype) for buffer in buffers]
    for buffer, panels in zip(buffers, permanent_arrays(shapes), strict=True):
        assert buffer.data is not None
        program.fills.append(partial(_fill, panels, buffer.data))
        buffer.data = panels
    return program


class _Packer:
    def __init__(self, target: Target, panel_width: Callable[[Target, DType], int]) -> None:
        self.target, self.panel_width = target, partial(panel_width, target)
        self.packed: dict[_Source, Buffer] = {}  # [*batch, panel, word, column, step in the word]

    def with_packed_operand(self, kernel: Kernel) -> Kernel:
        product = kernel.anchor
        left, right = product.args
        if right.form is not Form.LOAD or right.detail.data is None:
            return kernel
        *batch, _, column = kernel.axes
        (depth,) = (axis for axis in atoms_of(product.dims[0]) if isinstance(axis, Axis))
        axes = [*(axis for axis in batch if axis in right.leaves), depth, column]
        shape = tuple(axis.extent for axis in axes if isinstance(axis.extent, int))
        steps = tuple(step for axis in axes if isinstance(step := slope(right.dims[0], axis), int))
        if not (len(shape) == len(steps) == len(axes) and right.leaves <= set(axes) and all(shape)):
            return kernel
        start, data = terms_of(right.dims[0]).get((), 0), right.detail.data
        first = as_strided(data, (2,), (start * data.itemsize,))[1:]
        source = _Source(first.ctypes.data, data.dtype, shape, steps)
        if source not in self.packed:
            matrix = as_strided(first, shape, [step * data.itemsize for step in steps])
            self.packed[source] = self._panels_for(matrix, self.panel_width(product.dtype), group_size(left.dtype))
        element = _element(self.packed[source], *(axis.dim for axis in axes))
        faster = expr.make(Form.ANCHOR, product.dtype, "packed_matmul", (left, element), product.dims)
        return kernel.rewritten(swap=lambda old: faster if old is product else old)

    def _panels_for(self, matrix: Array, width: int, group: int) -> Buffer:
        *batch, depth, columns = matrix.shape
        dtype = matrix.dtype
        if dtype == f32 and matrix.nbytes >= MIN_NARROWED_BYTES:
            halves = (bf16, f16) if self.target.converts_halves else (bf16,)
            dtype = next((half for half in halves if is_exact_in(half, matrix)), f32)
        shape = (*batch, -(-columns // width), -(-depth // group), width, group)
        panels = dense_buffer("panels", TensorType(dtype, shape))
        panels.data = matrix
        return panels

    def gathered_from_panels(self, load: Expr) -> Expr:
        """A table that is also a product's matrix, as tied embeddings are, is held once."""
        table = load.detail.data if load.form is Form.LOAD and load.children else None
        if table is None or table.ndim != 2 or not table.flags.c_contiguous:
            return load
        length = table.shape[1]
        index, steps = (load.dims[0] // length, load.dims[0] % length), (length, 1)
        for order in 1, -1:
            if panels := self.packed.get(_Source(table.ctypes.data, table.dtype, table.shape[::order], steps[::order])):
                return expr.cast(_element(panels, *index[::order]), load.dtype)
        return load


def _element(panels: Buffer, *index: Dim) -> Expr:
    (*batch, depth, column), (width, group) = index, panels.type.shape[-2:]
    return element_of(panels, (*batch, column // width, depth // group, column % width, depth % group))


def is_exact_in(half: DType, weight: Array) -> bool:
    """Of float32. Most weights fail in their first block."""
    dropped_bits = 0xFFFF if half == bf16 else 0x1FFF
    with np.errstate(all="ignore"):
        return not any(
            np.bitwise_or.reduce(block.view(u32)) & dropped_bits or (half == f16 and np.any(block.astype(f16) != block))
            for block in _blocks(weight)
        )


def _blocks(array: Array) -> Iterator[Array]:
    """All the elements, in the order of memory."""
    blocks = np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=_TESTED_AT_ONCE)
    return map(np.asarray, blocks)


def _fill(panels: Array, matrix: Array) -> None:
    count, _, width, group = panels.shape[-4:]
    if panels.dtype == bf16:  # the upper half of a float32, and NumPy moves integers faster
        panels, matrix = panels.view(u16), matrix[..., np.newaxis].view(u16)[..., -1]
    for number in range(count):
        part = matrix[..., number * width : (number + 1) * width]
        panels[..., number, -1, :, :] = panels[..., number, :, part.shape[-1] :, :] = 0
        for position in range(group):
            rows = part[..., position::group, :]
            panels[..., number, : rows.shape[-2], : rows.shape[-1], position] = rows
