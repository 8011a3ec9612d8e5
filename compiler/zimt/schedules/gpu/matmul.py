"""Matrix products. Those of floats go to cuBLASLt, with map kernels around it for what it cannot read or write.
Convolutions and integer products get a tiled kernel."""

from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

from zimt.kernel import expr
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.expr import Axis, Buffer, Expr
from zimt.kernel.fused import Kernel, Store, Style, joins
from zimt.kernel.ir import INDEX, Type, Val
from zimt.kernel.products import library_form, narrow_operands, suits_library
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes, digits, is_strided, size_of, unflattened
from zimt.schedules.gpu.host import LibraryMatrix, services
from zimt.schedules.gpu.maps import schedule_map, store_point
from zimt.schedules.gpu.threads import by_index_width, launch
from zimt.schedules.gpu.tiles import SIDE, STEP, TileProduct, each_result, reader, runs_along
from zimt.shapes import Dim, TensorType, dtypes, surely
from zimt.shapes.dim import slope
from zimt.shapes.types import dot, row_major_strides


def schedule_matmul(kernel: Kernel, host: Scope) -> None:
    if suits_library(kernel.anchor):
        _by_library(kernel, host)
    else:
        by_index_width(kernel, host, partial(_by_tiles, kernel, host))


def _by_tiles(kernel: Kernel, host: Scope, index_bytes: int) -> None:
    (*batch, row, column), (depth,), (left, right) = kernel.axes, contracted_axes(kernel.anchor), kernel.anchor.args
    counts = [host.dim(axis.extent).parts(SIDE) for axis in (row, column)]
    with launch(host, host.dim(size_of(batch)) * counts[0] * counts[1], index_bytes) as threads:
        matrix, top, start = digits(threads.block, list(map(threads.get, counts)))
        scope, corner = unflattened(threads.scope, batch, matrix), (top * SIDE, start * SIDE)
        product = TileProduct(threads, kernel.anchor.dtype)
        operands = (
            (reader(scope, expr.cast(operand, kernel.anchor.dtype), axis, first, depth), runs_along(operand, axis))
            for operand, axis, first in zip((left, right), (row, column), corner, strict=True)
        )
        product.accumulate(sums := product.zeros(), scope.dim(depth.extent), *operands)
        product.spill(sums)
        with each_result(threads, scope, kernel, corner, SIDE) as (point, down, across):
            point.known[kernel.anchor] = threads.b.load(product.tile + (down * STEP + across))
            store_point(point, kernel)


class _Placed(NamedTuple):
    """A matrix where it lies, and whether the library can take it there."""

    matrix: LibraryMatrix
    is_usable: Val


def _in_place(host: Scope, access: Expr, axes: list[Axis], may_transpose: bool) -> _Placed | None:
    """The axes are the batch's, the rows and the columns."""
    *batch, rows, columns = axes
    batch = [axis for axis in batch if axis.extent != 1]
    if (
        not is_strided(access, *axes)
        or access.children
        or not all(joins(access.dims[0], *pair) for pair in pairwise(batch))
    ):
        return None
    steps: dict[Axis, Dim] = {axis: step for axis in axes if (step := slope(access.dims[0], axis)) is not None}
    forms = [(rows, columns), (columns, rows)][: 1 + may_transpose]
    contiguous = [(slow, fast) for slow, fast in forms if steps[fast] == 1] + [x for x in forms if x[1].extent == 1]
    if not contiguous:
        return None
    (slow, fast), batch_step = contiguous[0], steps[batch[-1]] if batch else 0
    leading = fast.extent if slow.extent == 1 else steps[slow]
    if surely(leading, "<", fast.extent):
        return None
    origin = host.at(dict.fromkeys(axes, host.b.constant(0))).address(access)
    matrix = LibraryMatrix(origin, host.dim(leading), host.dim(batch_step), int(fast is rows))
    return _Placed(matrix, _all_hold(host, leading - fast.extent, batch_step))


def _all_hold(host: Scope, *nonnegative: Dim) -> Val:
    open_ones = [host.dim(dim) >= 0 for dim in nonnegative if not surely(dim, ">=", 0)]
    return reduce(Val.__and__, open_ones) if open_ones else host.b.constant(True, Type(dtypes.boolean))


class _Copy:
    """A dense matrix in scratch memory, for when the library cannot use the real one."""

    def __init__(self, host: Scope, dtype: dtypes.DType, axes: list[Axis], placed: _Placed | None) -> None:
        self.host, self.axes, self.placed = host, axes, placed
        self.is_spared = placed.is_usable if placed else host.b.constant(False, Type(dtypes.boolean))
        shape = tuple(axis.extent for axis in axes)
        self.buffer = Buffer("copy", TensorType(dtype, shape), row_major_strides(shape))
        self.element = expr.load(self.buffer, dot([axis.dim for axis in axes], self.buffer.strides))
        self.bytes = self.is_spared.select(0, (host.dim(size_of(axes)) * dtype.itemsize).round_up(256))

    def lie_at(self, memory: Val) -> LibraryMatrix:
        """The matrix that the library gets."""
        self.start = memory.bitcast(memory_dtype(self.element.dtype))
        batch_step = self.host.dim(size_of(self.axes[-2:]) if len(self.axes) > 2 else 0)
        dense = LibraryMatrix(self.start, self.host.dim(self.axes[-1].extent), batch_step, 0)
        if self.placed is None:
            return dense
        return LibraryMatrix(*map(self.is_spared.select, self.placed.matrix, dense))

    def run_if_needed(self, stores: tuple[Store, ...]) -> None:
        def run() -> None:
            host = Scope(self.host.call, {**self.host.pointers, self.buffer: self.start}, self.host.bound)
            schedule_map(Kernel(Style.MAP, tuple(self.axes), stores), host)

        self.host.b.branch(self.is_spared, lambda: None, run)


def _by_library(kernel: Kernel, host: Scope) -> None:
    b, anchor = host.b, kernel.anchor
    (*batch, row, column), (depth,), operands = kernel.axes, contracted_axes(anchor), narrow_operands(anchor)
    copies = []
    for operand, sides in zip(operands, ([row, depth], [depth, column]), strict=True):
        own_batch = batch if not operand.leaves.isdisjoint(batch) else []
        copies.append(
            _Copy(host, operand.dtype, [*own_batch, *sides], _in_place(host, operand, [*batch, *sides], True))
        )
    placed, bias, dtype = _direct_result(kernel, host)
    result = _Copy(host, dtype, list(kernel.axes), placed)
    starts = list(accumulate((copy.bytes for copy in (*copies, result)), initial=b.constant(0)))
    memory = b.null() if starts[-1].constant == 0 else services(host).scratch(starts[-1])
    matrices = [copy.lie_at(memory + start) for copy, start in zip((*copies, result), starts, strict=False)]
    for copy, operand in zip(copies, operands, strict=True):
        copy.run_if_needed((Store(copy.element, operand),))
    sizes = [host.dim(size_of(axes)) for axes in (batch, [row], [depth], [column])]
    services(host).multiply(sizes, (operands[0].dtype, dtype), matrices, result.is_spared.select(bias, 0))
    # The library is not asked for a product without depth, which is all zeros.
    sums = expr.guard([depth.extent - 1], lambda: expr.widen(result.element), partial(expr.constant, 0, anchor.dtype))
    result.run_if_needed(kernel.rewritten(swap=lambda old: sums if old is anchor else old).stores)


def _direct_result(kernel: Kernel, host: Scope) -> tuple[_Placed | None, Val, dtypes.DType]:
    """Where the library may write the kernel's only store, the address of the bias or 0, and the dtype to write."""
    b, (store, *others), column = host.b, kernel.stores, kernel.axes[-1]
    suits, bias = library_form(store.value, kernel.anchor)
    placed = _in_place(host, store.place, list(kernel.axes), False) if suits and not others else None
    if bias is not None and (slope(bias.dims[0], column) != 1 or not bias.leaves.isdisjoint(kernel.axes[:-1])):
        placed = None
    if placed is None or store.buffer in {load.detail for load in kernel.loads}:
        return None, b.constant(0), kernel.anchor.dtype
    (depth,), address = contracted_axes(kernel.anchor), b.constant(0)
    conditions = [placed.is_usable, _all_hold(host, depth.extent - 1)]
    if bias is not None:
        address = b.pure("address_bits", INDEX, host.at({column: b.constant(0)}).address(bias))
        conditions.append((address & 255).eq(0))
    return placed._replace(is_usable=reduce(Val.__and__, conditions)), address, store.place.dtype
