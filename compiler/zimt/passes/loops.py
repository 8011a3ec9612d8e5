"""Puts each kernel's axes in the order that its schedule expects, joined where memory allows.

map, scatter, scan, sort   the last outer axis is the one to vectorise
reduce                     the last axis is; it is inner for a row reduce and outer for a column reduce
matmul, attention          batch axes, then one for the rows and one for the columns
"""

from collections.abc import Sequence
from functools import partial

from zimt.kernel.expr import Axis, Expr, walk
from zimt.kernel.fused import Kernel, Style, joins, memory_order, new_axes
from zimt.kernel.program import Program
from zimt.kernel.runs import runs_of_left
from zimt.kernel.scope import MAX_SHUFFLED_STEP
from zimt.shapes.dim import slope


def order_loops(program: Program) -> Program:
    for launch in program.launches:
        kernel = launch.kernel
        launch.kernel = _as_matrices(kernel) if kernel.style in (Style.MATMUL, Style.ATTENTION) else _by_stride(kernel)
    return program


def _merit(kernel: Kernel, axis: Axis) -> tuple[int, int, bool, int]:
    """Of vectors along the axis. A map goes by its stores, since it can transpose its loads in tiles."""
    if kernel.style is Style.REDUCE:
        accesses = [access for access in kernel.accesses if not access.leaves.isdisjoint(kernel.inner)]
    else:
        accesses = [store.place for store in kernel.stores]
    steps = {access: slope(access.dims[0], axis) for access in accesses}
    gathered = sum(step not in range(-1, MAX_SHUFFLED_STEP + 1) for step in steps.values())
    streamed = sum(step in (1, -1) for access, step in steps.items() if access.leaves.issuperset(kernel.axes))
    return -gathered, streamed, not axis.inner, kernel.axes.index(axis)


def _by_stride(kernel: Kernel) -> Kernel:
    candidates = kernel.axes if kernel.style is Style.REDUCE else kernel.outer
    fastest = max(candidates, key=partial(_merit, kernel), default=None)
    inner_last = fastest is not None and fastest.inner
    stored = memory_order(kernel.axes, kernel.stores[-1].offset)
    in_memory = stored if len(stored) == len(kernel.axes) and kernel.style is not Style.SCATTER else kernel.axes
    order = sorted(in_memory, key=lambda axis: (axis is fastest, axis.inner == inner_last))
    if order != list(kernel.axes):
        kernel = kernel.regrouped([[axis] for axis in order])
    kernel = kernel.coalesced()
    if kernel.outer or inner_last:
        return kernel
    single = new_axes([(1, False)] * (len(kernel.axes) + 1))[-1]
    return kernel.rewritten([*kernel.axes, single])


def _as_matrices(kernel: Kernel) -> Kernel:
    if kernel.style is Style.MATMUL:
        by_row, by_column = kernel.anchor.args[:1], kernel.anchor.args[1:]
        fixed_per_row, fixed_per_column = by_column, by_row
    else:
        queries, keys, values, score = kernel.anchor.args
        by_row, by_column = (queries, score), (values,)
        fixed_per_row, fixed_per_column = (keys, values), (queries, keys, score)
    columns = _last_run([axis for axis in kernel.axes if _only_in(axis, by_column, fixed_per_column)], by_column)
    rest = [axis for axis in kernel.axes if axis not in columns]
    rows = [axis for axis in rest if not _used(axis, fixed_per_row)]
    # Rows that are found by the addresses of their runs need not be evenly spaced.
    if kernel.style is not Style.MATMUL or not runs_of_left(kernel.anchor):
        rows = _last_run(rows, by_row)
    return kernel.regrouped([*([axis] for axis in rest if axis not in rows), rows, columns])


def _used(axis: Axis, exprs: Sequence[Expr]) -> bool:
    return any(axis in expr.leaves for expr in exprs)


def _only_in(axis: Axis, these: Sequence[Expr], others: Sequence[Expr]) -> bool:
    return _used(axis, these) and not _used(axis, others)


def _last_run(axes: Sequence[Axis], operands: Sequence[Expr]) -> list[Axis]:
    """The last of the axes, with those before it that the operands step through evenly."""
    dims = {dim for expr in walk(operands) for dim in expr.dims}
    start = max(len(axes) - 1, 0)
    while start and all(joins(dim, axes[start - 1], axes[start]) for dim in dims):
        start -= 1
    return list(axes[start:])
