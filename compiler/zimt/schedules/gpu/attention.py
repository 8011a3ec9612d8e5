"""Attention with an online softmax. A block takes a tile of queries, and steps through the keys.

Half precision goes to the tensor cores if it can. This file has the kernel for all the rest.
"""

from functools import partial

import numpy as np

from zimt.kernel import math
from zimt.kernel.builder import Cell
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import digits, size_of, unflattened
from zimt.schedules.gpu.flash import schedule_flash
from zimt.schedules.gpu.maps import store_point
from zimt.schedules.gpu.threads import Threads, launch
from zimt.schedules.gpu.tiles import SIDE, STEP, TileProduct, each_result, reader, runs_along
from zimt.schedules.softmax import AttentionParts

_SHARERS = 4  # the threads of one query's softmax


def schedule_attention(kernel: Kernel, host: Scope) -> None:
    schedule_flash(kernel, host, otherwise=partial(_by_tiles, kernel, host))


def _by_tiles(kernel: Kernel, host: Scope) -> None:
    """Values with more features than a tile has columns are shared among blocks, which each compute the scores."""
    parts = AttentionParts(kernel)
    counts = [host.dim(axis.extent).parts(SIDE) for axis in (parts.query, parts.feature)]
    with launch(host, host.dim(size_of(parts.batch)) * counts[0] * counts[1]) as threads:
        b = threads.b
        head, top, start = digits(threads.block, list(map(threads.get, counts)))
        scope, corner = unflattened(threads.scope, parts.batch, head), (top * SIDE, start * SIDE)
        product, key_count = TileProduct(threads, parts.dtype), scope.dim(parts.key.extent)
        factors = b.local(parts.dtype, SIDE, "shared")  # for each query
        peak, total = Cell(b.constant(-np.inf, Type(parts.dtype))), Cell(key_count.eq(0).to(parts.dtype))
        sums = product.zeros()

        def scale_sums() -> None:
            threads.barrier()
            scales = [b.load(factors + row) for row in product.rows for _ in product.columns]
            for cell, scale in zip(sums, scales, strict=True):
                cell.value *= scale

        with b.loop(0, key_count, SIDE, [peak, total, *sums]) as first:
            queries = reader(scope, parts.queries, parts.query, corner[0], parts.depth)
            keys = reader(scope, parts.keys, parts.key, first, parts.depth)
            product.accumulate(
                scores := product.zeros(),
                scope.dim(parts.depth.extent),
                (queries, runs_along(parts.queries, parts.query)),
                (keys, runs_along(parts.keys, parts.key)),
            )
            product.spill(scores)
            decay = _softmax_step(threads, scope, parts, product.tile, (corner[0], first), peak, total)
            b.store(factors + (threads.thread >> 2), parts.as_factor(decay))
            scale_sums()
            values = reader(scope, parts.values, parts.feature, corner[1], parts.key, first)
            product.accumulate(
                sums,
                (key_count - first).at_most(SIDE),
                (lambda query, key: b.load(product.tile + (query * STEP + key)), False),
                (values, runs_along(parts.values, parts.feature)),
            )
        b.store(factors + (threads.thread >> 2), parts.reciprocal(total.value))
        scale_sums()
        product.spill(sums)
        with each_result(threads, scope, kernel, corner, SIDE) as (point, down, across):
            point.known[kernel.anchor] = b.load(product.tile + (down * STEP + across))
            store_point(point, kernel)


def _softmax_step(
    threads: Threads, scope: Scope, parts: AttentionParts, tile: Val, corner: tuple[Val, Val], peak: Cell, total: Cell
) -> Val:
    """Turns the tile's products into weights, and gives the factor for the sums so far."""
    b, row, lane = threads.b, threads.thread >> 2, threads.thread & (_SHARERS - 1)
    among_sharers = partial(threads.warp_total, stride=b.constant(1), span=b.constant(_SHARERS))
    line = scope.at({parts.query: (corner[0] + row).at_most(scope.dim(parts.query.extent) - 1)})
    old_peak, more = peak.value, Cell(b.constant(0, total.value.type))
    with b.loop(lane, SIDE, _SHARERS, [peak]) as column:
        place = tile + (row * STEP + column)
        score = parts.score_at(line, corner[1] + column, b.load(place))
        b.store(place, score)
        peak.value = peak.value.at_least(score)
    peak.value = among_sharers(peak.value, Val.at_least)
    shift = parts.shift_for(peak.value)
    with b.loop(lane, SIDE, _SHARERS, [more]) as column:
        place = tile + (row * STEP + column)
        weight = math.exp_nonpositive(b.load(place) - shift)
        b.store(place, parts.as_factor(weight))
        more.value += weight
    decay = math.exp_nonpositive(old_peak - shift)
    total.value = total.value.fma(decay, among_sharers(more.value, Val.__add__))
    return decay
