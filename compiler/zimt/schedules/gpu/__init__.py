"""Schedules for GPUs. Each writes host code that picks a kernel for the sizes at hand, and the kernels themselves.

host        the entry function's services          threads     launching, and what a block's threads do together
strips      a thread's few points along an axis    tiles       a block's product of two tiles
"""

from collections.abc import Callable

from zimt.kernel.fused import Kernel, Style
from zimt.kernel.scope import Scope
from zimt.schedules.gpu.attention import schedule_attention
from zimt.schedules.gpu.maps import schedule_map
from zimt.schedules.gpu.matmul import schedule_matmul
from zimt.schedules.gpu.reductions import schedule_reduce
from zimt.schedules.gpu.scans import schedule_scan
from zimt.schedules.gpu.scatters import schedule_scatter
from zimt.schedules.gpu.sorts import schedule_sort

SCHEDULES: dict[Style, Callable[[Kernel, Scope], None]] = {
    Style.MAP: schedule_map,
    Style.REDUCE: schedule_reduce,
    Style.MATMUL: schedule_matmul,
    Style.ATTENTION: schedule_attention,
    Style.SCATTER: schedule_scatter,
    Style.SCAN: schedule_scan,
    Style.SORT: schedule_sort,
}
