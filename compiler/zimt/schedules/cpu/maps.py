"""Kernels that visit each element once."""

from zimt.kernel.abi import Grid
from zimt.kernel.expr import Axis, Expr, Form, walk
from zimt.kernel.fused import Kernel, roots_of
from zimt.kernel.ir import INDEX, Type, Val
from zimt.kernel.scope import MAX_SHUFFLED_STEP, Scope
from zimt.kernel.target import CACHE_LINE
from zimt.schedules.axes import is_transposed, size_of, span, unflattened
from zimt.schedules.cpu.staging import PADDING, Matrix, in_place, staged_value, transpose
from zimt.schedules.cpu.tasks import (
    COLUMN_MULTIPLE,
    Scratch,
    cost_of,
    grain_for,
    lanes_for,
    launch,
    points,
    varying,
    vector_loop,
    widened,
)
from zimt.schedules.cpu.traffic import (
    AHEAD_BYTES,
    finish_streaming,
    is_past_the_caches,
    may_stream,
    prefetch,
    step_bytes,
    store_all,
    streams,
)
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import boolean, i64

_TILE_ROWS, _TILE_COLUMNS = 256, 128
_ROWS_AHEAD = 4
_MANY_STORES = 16  # so many hide each other's latency, and are more streams than can bypass the caches
_STRIP_BYTES = 2 * CACHE_LINE
_TILE_STEP = _TILE_COLUMNS + 16  # not a power of two, which would crowd a few cache sets


def _work(kernel: Kernel) -> list[Expr]:
    return [*varying(roots_of(kernel.stores), kernel.outer[-1]), *(store.place for store in kernel.stores)]


def _is_shuffled(expr: Expr, column: Axis) -> bool:
    """A load whose lanes are a few elements apart is picked from whole vectors, which beats a tile so thin."""
    return expr.form is Form.LOAD and slope(expr.dims[0], column) in range(2, MAX_SHUFFLED_STEP + 1)


def schedule_map(kernel: Kernel, host: Scope) -> None:
    *rows, column = kernel.axes
    roots = roots_of(kernel.stores)
    unguarded = walk(roots, lambda expr: expr.form is Form.GUARD)
    far_apart = [expr for expr in unguarded if not _is_shuffled(expr, column)]
    for row in reversed(rows):
        if transposed := [expr for expr in far_apart if is_transposed(expr, row, column)]:
            _schedule_tiles(kernel, host, row, transposed)
            return
    work = _work(kernel)
    lanes, cost = lanes_for(host.b.target, work, column), cost_of(work, column)
    read_through = streams(roots, kernel.axes)
    fills_registers = len(kernel.stores) >= _MANY_STORES
    large = None if fills_registers else is_past_the_caches(kernel, host)
    wide = lanes if fills_registers else widened(host.b.target, lanes, column, cost)
    with launch(host, Grid(host.dim(size_of(rows)), host.dim(column.extent), COLUMN_MULTIPLE, grain_for(cost))) as task:
        task.scope.hoist(roots)
        with points(task.scope, rows, task.rows) as scope:
            scope.hoist(roots)
            streaming = may_stream(scope, kernel, kernel.stores, task.columns.start, task.maybe(large))

            def body(at: Scope) -> None:
                for load in read_through:
                    prefetch(at, load, AHEAD_BYTES)
                store_all(at, kernel.stores, streaming)

            vector_loop(scope, column, task.columns, lanes, body, wide=wide)
        finish_streaming(task.scope, task.maybe(large))


def _schedule_tiles(kernel: Kernel, host: Scope, row: Axis, transposed: list[Expr]) -> None:
    """Operands that are contiguous the other way are transposed into scratch, a tile at a time."""
    column, roots, work = kernel.axes[-1], roots_of(kernel.stores), _work(kernel)
    band = Axis.of("band", (row.extent + _TILE_ROWS - 1) // _TILE_ROWS, False)
    outer = [*(axis for axis in kernel.axes[:-1] if axis is not row), band]
    scratch, read_through = Scratch(host.b), streams(roots, kernel.axes)
    offsets = [scratch.reserve(load.dtype, (_TILE_ROWS + PADDING) * _TILE_STEP) for load in transposed]
    grain = grain_for(cost_of(set(work) - set(transposed), column) + 4 * len(transposed))
    tall = host.dim(row.extent).at_most(_TILE_ROWS).at_least(1)
    grid = Grid(
        host.dim(size_of(outer)), host.dim(column.extent), _TILE_COLUMNS, host.b.index(grain).parts(tall), scratch.size
    )
    lanes, large = lanes_for(host.b.target, work, column), is_past_the_caches(kernel, host)
    with launch(host, grid) as task, task.scope.b.loop(*task.rows) as number:
        b, scope = task.scope.b, unflattened(task.scope, outer, number)
        down = span(scope, row.extent).part(scope.bound[band] * _TILE_ROWS, _TILE_ROWS)
        tiles = {load: task.memory(offset, load.dtype) for load, offset in zip(transposed, offsets, strict=True)}
        from_memory = b.constant(False, Type(boolean)) if large is None else task.get(large)
        scope.hoist(roots)
        with b.loop(*task.columns, _TILE_COLUMNS) as first:
            across = task.columns.part(first, _TILE_COLUMNS)
            for load, tile in tiles.items():
                source = in_place(scope, load, column, row, first, down.start)
                _fill_tile(source, Matrix(tile, _TILE_STEP), across.length, down.length, from_memory)
            with b.loop(*down) as position:
                line = scope.at({row: position})
                line.hoist(roots)
                streaming = may_stream(line, kernel, kernel.stores, first, task.maybe(large))

                def body(at: Scope) -> None:
                    for load, tile in tiles.items():
                        start = tile + ((position - down.start) * _TILE_STEP - first)
                        at.known[load] = staged_value(at, start + at.bound[column], load.dtype)
                    for load in read_through:
                        prefetch(at, load, line.dim(step_bytes(load, row)) * _ROWS_AHEAD)
                    store_all(at, kernel.stores, streaming)

                vector_loop(line, column, across, lanes, body, wide=widened(b.target, lanes, column, 0))
        finish_streaming(scope, task.maybe(large))


def _fill_tile(source: Matrix, tile: Matrix, rows: Val, columns: Val, from_memory: Val) -> None:
    """A source that is in cache is read in strips of whole lines. Hardware that prefetched along its rows
    would run on into the lines of the next thread, and take them from that thread's cache."""
    b, size = rows.builder, source.start.dtype.itemsize
    width = from_memory.select(_TILE_ROWS, _STRIP_BYTES // size)
    misaligned = (b.pure("address_bits", INDEX, source.start) & (CACHE_LINE - 1)).unsigned_div(size)
    with b.loop(from_memory.select(0, -misaligned), columns, width) as edge:
        start, stop = edge.at_least(0), (edge + width).at_most(columns)
        strip, into = source._replace(start=source.start + start), tile._replace(start=tile.start + start * _TILE_STEP)
        transpose(b, strip, into, rows, stop - start, ahead=from_memory.to(i64))


def schedule_scatter(kernel: Kernel, host: Scope) -> None:
    """Every task takes all the indices in order, so repeated ones combine as in NumPy."""
    *rows, column = kernel.outer
    work = _work(kernel)
    grain = host.b.index(grain_for(cost_of(work, column))).parts(host.dim(size_of(kernel.inner)).at_least(1))
    with (
        launch(host, Grid(host.dim(size_of(rows)), host.dim(column.extent), COLUMN_MULTIPLE, grain)) as task,
        points(task.scope, kernel.inner, span(task.scope, size_of(kernel.inner))) as index,
        points(index, rows, task.rows) as scope,
    ):
        scope.hoist(kernel.stores[0].place.children)
        lanes = lanes_for(host.b.target, work, column)
        vector_loop(scope, column, task.columns, lanes, lambda at: store_all(at, kernel.stores))
