"""Running reductions."""

from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis
from zimt.kernel.fused import Kernel
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes, size_of, span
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
)
from zimt.schedules.cpu.traffic import (
    store_all,
)
from zimt.schedules.sweeps import combine, start_value, total_dtype
from zimt.shapes.dim import slope

_STRIP = 1024
_SHUFFLE_COST = 10


def schedule_scan(kernel: Kernel, host: Scope) -> None:
    (along,) = contracted_axes(kernel.anchor)
    contiguous = slope(kernel.stores[0].offset, along) == 1
    (_scan_rows if contiguous else _scan_columns)(kernel, host, along)


def _scan_rows(kernel: Kernel, host: Scope, along: Axis) -> None:
    """Within a vector by doubling shifts, and from one vector to the next by a scalar total."""
    scan = kernel.anchor
    work = [scan, *varying(scan.args, along)]
    lanes = min(16, lanes_for(host.b.target, work, along))
    grain = host.b.index(grain_for(cost_of(work, along) + _SHUFFLE_COST)).parts(host.dim(along.extent) + lanes)
    with launch(host, Grid(host.dim(size_of(kernel.axes)), 1, 1, grain)) as task:
        b = task.scope.b
        with points(task.scope, kernel.axes, task.rows) as scope:
            scope.hoist(scan.args)
            total = Cell(start_value(b, scan, total_dtype(scan)))

            def step(at: Scope) -> None:
                running = b.splat(at.value(scan.args[0]), lanes)
                nothing = start_value(b, scan, scan.dtype, lanes)
                for shift in (1 << power for power in range(lanes.bit_length() - 1)):
                    earlier = b.shuffle(nothing, running, range(lanes - shift, 2 * lanes - shift))
                    running = combine(scan, earlier, running)
                at.known[scan] = combine(scan, running, total.value)
                total.value = combine(scan, total.value, b.extract(running, lanes - 1))
                store_all(at, kernel.stores)

            vector_loop(scope, along, span(scope, along.extent), lanes, step, [total])


def _scan_columns(kernel: Kernel, host: Scope, along: Axis) -> None:
    scan, (*planes, column) = kernel.anchor, kernel.axes
    work = [scan, *varying(scan.args, column)]
    lanes, dtype = lanes_for(host.b.target, work, column), total_dtype(scan)
    scratch = Scratch(host.b)
    offset = scratch.reserve(dtype, _STRIP)
    grain = host.b.index(grain_for(cost_of(work, column) + 4)).parts(host.dim(along.extent) + 1)
    grid = Grid(host.dim(size_of(planes)), host.dim(column.extent), 4 * COLUMN_MULTIPLE, grain, scratch.size)
    with launch(host, grid) as task, points(task.scope, planes, task.rows) as scope:
        b = scope.b
        with b.loop(*task.columns, _STRIP) as first, b.loop(*span(scope, along.extent)) as position:

            def step(at: Scope) -> None:
                place = task.memory(offset, dtype) + (at.bound[column] - first)
                before = position.eq(0).select(start_value(b, scan, dtype, lanes), b.load(place, lanes))
                total = combine(scan, before, at.value(scan.args[0]))
                b.store(place, total)
                at.known[scan] = total.to(scan.dtype)
                store_all(at, kernel.stores)

            vector_loop(scope.at({along: position}), column, task.columns.part(first, _STRIP), lanes, step)
