"""Schedules for CPUs. Each writes the host code that plans and launches a kernel, and the task that it runs."""

from collections.abc import Callable

from zimt.kernel.fused import Kernel, Style
from zimt.kernel.scope import Scope
from zimt.schedules.cpu.attention import schedule_attention
from zimt.schedules.cpu.columns import schedule_columns
from zimt.schedules.cpu.maps import schedule_map, schedule_scatter
from zimt.schedules.cpu.matmul import schedule_matmul
from zimt.schedules.cpu.rows import schedule_rows
from zimt.schedules.cpu.scans import schedule_scan
from zimt.schedules.cpu.sorts import schedule_sort


def schedule_reduce(kernel: Kernel, host: Scope) -> None:
    (schedule_rows if kernel.axes[-1].inner else schedule_columns)(kernel, host)


SCHEDULES: dict[Style, Callable[[Kernel, Scope], None]] = {
    Style.MAP: schedule_map,
    Style.REDUCE: schedule_reduce,
    Style.MATMUL: schedule_matmul,
    Style.ATTENTION: schedule_attention,
    Style.SCATTER: schedule_scatter,
    Style.SCAN: schedule_scan,
    Style.SORT: schedule_sort,
}
