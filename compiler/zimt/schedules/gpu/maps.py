"""Kernels that visit each element once."""

from functools import partial

from zimt.kernel.conversions import memory_dtype, register_dtype
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.fused import Kernel, roots_of
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import digits, is_transposed, size_of, unflattened
from zimt.schedules.gpu.strips import Vectors, unguarded_loads
from zimt.schedules.gpu.threads import BLOCK, WARP, Group, by_index_width, launch

_MOST_TRANSPOSED = 5  # whose tiles fit a block's shared memory


def schedule_map(kernel: Kernel, host: Scope) -> None:
    *rows, column = kernel.axes
    loads = unguarded_loads(roots_of(kernel.stores))
    for row in reversed(rows):
        if transposed := [load for load in loads if is_transposed(load, row, column)]:
            by_index_width(kernel, host, partial(_by_tiles, kernel, host, row, transposed[:_MOST_TRANSPOSED]))
            return
    by_index_width(kernel, host, partial(_by_strips, kernel, host))


def vectors_for(kernel: Kernel, host: Scope, axis: Axis, index_bytes: int) -> Vectors:
    """The rare kernel with wide indices takes a point at a time, which keeps it short."""
    accesses = [*unguarded_loads(roots_of(kernel.stores)), *(store.place for store in kernel.stores)]
    return Vectors(host, axis, accesses, points=1 if index_bytes == 8 else None)


def store_point(scope: Scope, kernel: Kernel) -> None:
    """All loads come before any store, since a kernel may work in place."""
    for place, value in [(store.place, scope.stored_form(store.value)) for store in kernel.stores]:
        scope.store(place, value)


def _by_strips(kernel: Kernel, host: Scope, index_bytes: int) -> None:
    *rows, column = kernel.axes
    vectors, row_count = vectors_for(kernel, host, column, index_bytes), host.dim(size_of(rows))
    across = Group.covering(vectors.count, WARP)
    pieces = vectors.count.parts(across.size)
    with launch(host, (row_count * pieces * across.size).parts(BLOCK), index_bytes) as threads:
        group, count = across.within(threads), threads.get(row_count)
        number, member = group.split(threads.block * BLOCK + threads.thread)
        row, piece = digits(number, [threads.get(pieces)]) if rows else (threads.b.constant(0), number)
        scope = unflattened(threads.scope, rows, row.at_most(count - 1))
        scope.hoist(roots_of(kernel.stores))
        vectors.strip(threads, scope, piece, member, group.size, row < count).store(kernel.stores)


def _by_tiles(kernel: Kernel, host: Scope, row: Axis, transposed: list[Expr], index_bytes: int) -> None:
    """Operands that are contiguous the other way are read along that way, into a tile in shared memory."""
    column, step = kernel.axes[-1], WARP + 1  # a spare column puts a tile's rows in different banks
    outer = [axis for axis in kernel.axes[:-1] if axis is not row]
    counts = [host.dim(axis.extent).parts(WARP) for axis in (row, column)]
    with launch(host, host.dim(size_of(outer)) * counts[0] * counts[1], index_bytes) as threads:
        b = threads.b
        plane, top, left = digits(threads.block, list(map(threads.get, counts)))
        scope = unflattened(threads.scope, outer, plane)
        scope.hoist(roots_of(kernel.stores))
        tiles = {load: b.local(memory_dtype(load.dtype), WARP * step, "shared") for load in transposed}
        first_line, lane = threads.thread >> 5, threads.thread & (WARP - 1)

        def at(down: Val, across: Val) -> tuple[Scope, Val]:
            indices = {row: top * WARP + down, column: left * WARP + across}
            return scope.at(indices), (indices[row] < scope.dim(row.extent)) & (
                indices[column] < scope.dim(column.extent)
            )

        with b.loop(0, WARP, BLOCK // WARP) as line:
            point, is_inside = at(lane, first_line + line)
            with b.when(is_inside):
                for load, tile in tiles.items():
                    b.store(tile + (lane * step + first_line + line), point.stored_form(load))
        threads.barrier()
        with b.loop(0, WARP, BLOCK // WARP) as line:
            point, is_inside = at(first_line + line, lane)
            with b.when(is_inside):
                for load, tile in tiles.items():
                    point.known[load] = b.load(tile + ((first_line + line) * step + lane)).to(
                        register_dtype(load.dtype)
                    )
                store_point(point, kernel)
