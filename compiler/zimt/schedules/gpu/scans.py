"""Running reductions. A warp scans a contiguous row, and a thread a column.

Few long rows are cut into chunks: one launch leaves each chunk's total, and a second starts from those before it.
"""

from functools import partial

from zimt.kernel.builder import Cell
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.fused import Kernel
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes, digits, size_of, unflattened
from zimt.schedules.gpu.host import services
from zimt.schedules.gpu.maps import store_point
from zimt.schedules.gpu.threads import BLOCK, FULL_GPU, WARP, launch
from zimt.schedules.sweeps import chunk_range, combine, start_value, total_dtype
from zimt.shapes.dim import slope

_LEAST_STEPS = 32  # of a chunk
_MOST_CHUNKS = 128  # for each thread that sums those before its own


def schedule_scan(kernel: Kernel, host: Scope) -> None:
    scan, (along,) = kernel.anchor, contracted_axes(kernel.anchor)
    team = WARP if slope(kernel.stores[0].offset, along) == 1 else 1
    rows, join = host.dim(size_of(kernel.axes)), partial(combine, scan)
    affordable = host.dim(along.extent).unsigned_div(team * _LEAST_STEPS).at_most(team * _MOST_CHUNKS)
    chunks = host.b.index(FULL_GPU).unsigned_div((rows * team).at_least(1)).at_most(affordable).at_least(1)
    memory = services(host).scratch((chunks > 1).select(rows * chunks * 8, 0))
    with (
        host.b.loop((chunks > 1).select(0, 1), 2) as phase,
        launch(host, (rows * chunks * team).parts(BLOCK)) as threads,
    ):
        b, is_last_phase, count = threads.b, threads.get(phase).eq(1), threads.get(rows)
        number, lane = digits(threads.block * BLOCK + threads.thread, [b.constant(team)])
        chunk, row = digits(number, [count])
        with b.when(chunk < threads.get(chunks)):  # true for all of a team, or for none of it
            scope = unflattened(threads.scope, kernel.axes, row)
            totals = threads.get(memory).bitcast(total_dtype(scan)) + row
            total = Cell(start_value(b, scan, total_dtype(scan)))
            with b.loop(lane, is_last_phase.select(chunk, 0), team, [total]) as earlier:
                total.value = join(total.value, b.load(totals + earlier * count))
            total.value = threads.warp_total(total.value, join, b.constant(1), b.constant(team))
            part = chunk_range(scope.dim(along.extent), threads.get(chunks), chunk, team)
            with b.loop(*part, team, [total]) as first:
                is_inside, point = first + lane < part.stop, scope.at({along: (first + lane).at_most(part.stop - 1)})
                element = point.value(scan.args[0]).to(memory_dtype(scan.dtype))
                running = is_inside.select(element, start_value(b, scan, element.dtype))
                for shift in (1 << power for power in range(team.bit_length() - 1)):
                    running = (lane >= shift).select(
                        join(threads.from_lane("shift_lanes", running, shift), running), running
                    )
                reached = join(total.value, running)
                with b.when(is_inside & is_last_phase):
                    point.known[scan] = reached.to(scan.dtype)
                    store_point(point, kernel)
                total.value = threads.from_lane("swap_lanes", reached, lane ^ (team - 1)) if team > 1 else reached
            with b.when(~is_last_phase & lane.eq(0)):
                b.store(totals + chunk * count, total.value)
