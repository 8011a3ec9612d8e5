"""Half-precision attention on the tensor cores. Each warp of a block keeps 16 queries, their scores against one tile
of keys and their sums in registers, in the layouts that `mma.sync.m16n8k16` gives and takes.

In a 16 x 8 fragment of sums, lane 4g + t holds columns 2t and 2t + 1 of row g, and then of row g + 8.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Type, Val
from zimt.kernel.products import narrow_operands
from zimt.kernel.scope import Scope
from zimt.schedules.axes import digits, size_of, unflattened
from zimt.schedules.gpu.host import services
from zimt.schedules.gpu.maps import store_point
from zimt.schedules.gpu.strips import Vectors, unguarded_loads
from zimt.schedules.gpu.threads import WARP, Threads, fits_32_bits, launch
from zimt.schedules.gpu.tiles import SIDE, each_result
from zimt.schedules.softmax import AttentionParts
from zimt.shapes import dim_max, dtypes, surely

_WIDTHS = (64, 128)  # that the depth and the features are padded to
_THREADS = 4 * WARP
_PIECE = 8  # halves in 16 bytes; rows in shared memory are that much longer, which puts them in different banks
_SUMS, _FRAGMENTS = Type(dtypes.f32, 4), Type(dtypes.u32, 4)


def schedule_flash(kernel: Kernel, host: Scope, otherwise: Callable[[], None]) -> None:
    parts = AttentionParts(kernel)
    if (
        narrow_operands(kernel.anchor, 3)[0].dtype not in dtypes.HALVES
        or "mma" not in services(host).gpu.target.features
    ):
        otherwise()
        return
    widest = dim_max(parts.depth.extent, parts.feature.extent)
    is_plain = fits_32_bits(kernel, host) & (host.dim(parts.depth.extent) > 0)

    def pick(widths: Sequence[int]) -> None:
        if not widths:
            otherwise()
        elif surely(widest, ">", widths[0]):
            pick(widths[1:])
        else:
            rest = () if surely(widest, "<=", widths[0]) else widths[1:]
            fits = is_plain & (host.dim(widest) <= widths[0])
            host.b.branch(fits, _Flash(parts, host, widths[0]).emit, partial(pick, rest))

    pick(_WIDTHS)


class _Flash:
    def __init__(self, parts: AttentionParts, host: Scope, width: int) -> None:
        self.parts, self.host, self.width, self.step = parts, host, width, width + _PIECE
        self.queries, self.keys, self.values = narrow_operands(parts.kernel.anchor, 3)
        self.half = dtypes.NAMES[self.queries.dtype]

    def emit(self) -> None:
        parts, host = self.parts, self.host
        lines = (self.queries, parts.depth), (self.keys, parts.depth), (self.values, parts.feature)
        self.plans = {(x, axis): Vectors(host, axis, unguarded_loads([x]), _PIECE) for x, axis in lines}
        tiles = host.dim(parts.query.extent).parts(SIDE)
        blocks = (host.dim(parts.feature.extent) > 0).select(host.dim(size_of(parts.batch)) * tiles, 0)
        with launch(host, blocks, 4, _THREADS, _THREADS) as threads:
            head, tile = digits(threads.block, [threads.get(tiles)])
            self._block(threads, unflattened(threads.scope, parts.batch, head), tile * SIDE)

    def _block(self, threads: Threads, scope: Scope, top: Val) -> None:
        b, parts = threads.b, self.parts
        self.threads, self.b, self.scope = threads, b, scope
        memory = b.local(dtypes.u16, 2 * SIDE * self.step, "shared")
        self.key_tile, self.value_tile = memory, memory + SIDE * self.step
        self.lane, warp_top = threads.thread & (WARP - 1), (threads.thread >> 5) * 16
        rows = [warp_top + (self.lane >> 2) + lower for lower in (0, 8)]
        last_query, key_count = scope.dim(parts.query.extent) - 1, scope.dim(parts.key.extent)
        lines = [scope.at({parts.query: (top + row).at_most(last_query)}) for row in rows]

        self._stage(self.queries, parts.query, top, parts.depth, memory)
        threads.barrier()
        queries = [
            self._fragments("load_fragments", memory + warp_top * self.step + at) for at in range(0, self.width, 16)
        ]
        scalar = partial(b.constant, of_type=Type(dtypes.f32))
        peaks = [Cell(scalar(-math.inf)) for _ in rows]
        totals = [Cell(scalar(0)) for _ in rows]  # of this lane's columns
        sums = [Cell(self._pack([scalar(0)] * 4)) for _ in range(0, self.width, 8)]
        with b.loop(0, key_count, SIDE, [*peaks, *totals, *sums]) as first:
            threads.barrier()
            self._stage(self.keys, parts.key, first, parts.depth, self.key_tile)
            self._stage(self.values, parts.key, first, parts.feature, self.value_tile)
            threads.barrier()
            products = self._products(queries)
            steps = [self._softmax_step(lines[at], first, products, at, peaks[at], totals[at]) for at in range(2)]
            self._scale(sums, [decay for _, decay in steps])
            self._add_values(sums, [weights for weights, _ in steps])
        whole = (self._across_row(total.value, Val.__add__) + key_count.eq(0).to(dtypes.f32) for total in totals)
        self._scale(sums, list(map(parts.reciprocal, whole)))

        threads.barrier()
        results, step = memory.bitcast(dtypes.f32), self.width + 4
        for number, cell in enumerate(sums):
            for at in range(4):
                b.store(
                    results + (rows[at // 2] * step + (self.lane & 3) * 2 + (8 * number + at % 2)),
                    b.extract(cell.value, at),
                )
        threads.barrier()
        with each_result(threads, scope, parts.kernel, (top, b.constant(0)), self.width) as (point, down, across):
            point.known[parts.kernel.anchor] = b.load(results + (down * step + across))
            store_point(point, parts.kernel)

    def _stage(self, operand: Expr, rows: Axis, first: Val, columns: Axis, tile: Val) -> None:
        """A tile's worth of rows, with zeros past the ends."""
        b, pieces, last = self.b, self.width // _PIECE, self.scope.dim(rows.extent) - 1
        plan = self.plans[operand, columns]
        with b.loop(0, SIDE, _THREADS // pieces) as line:
            row, piece = line + (self.threads.thread >> (pieces.bit_length() - 1)), self.threads.thread & (pieces - 1)
            scope = self.scope.at({rows: (first + row).at_most(last)})
            strip = plan.strip(self.threads, scope, piece, b.constant(0), b.constant(1), first + row <= last)
            strip.load([operand])
            halves = [
                valid.select(point.value(operand), 0) for point, valid in zip(strip.points, strip.valid, strict=True)
            ]
            halves += [b.constant(0, halves[0].type)] * (_PIECE - len(halves))
            b.store(tile + (row * self.step + piece * _PIECE), self._pack(halves))

    def _pack(self, scalars: Sequence[Val]) -> Val:
        return self.b.pure("pack", Type(scalars[0].dtype, len(scalars)), *scalars)

    def _fragments(self, opcode: str, corner: Val) -> Val:
        """The four 8 x 8 quarters of a 16 x 16 square: the left two, and then the right two."""
        return self.b.effect(opcode, _FRAGMENTS, corner + ((self.lane & 15) * self.step + (self.lane >> 4) * 8))

    def _mma(self, left: Val, right: Val, quarters: tuple[int, int], sums: Val) -> Val:
        return self.b.effect(f"mma_{self.half}", _SUMS, left, *(self.b.extract(right, at) for at in quarters), sums)

    def _products(self, queries: list[Val]) -> list[Val]:
        """A fragment for each 8 keys. A key's row is a column of the right matrix, just as `mma` wants it."""
        products = [self._pack([self.b.constant(0, Type(dtypes.f32))] * 4)] * (SIDE // 8)
        for deep, left in enumerate(queries):
            for pair in range(SIDE // 16):
                keys = self._fragments("load_fragments", self.key_tile + (16 * pair * self.step + 16 * deep))
                for lower in range(2):
                    products[2 * pair + lower] = self._mma(left, keys, (lower, lower + 2), products[2 * pair + lower])
        return products

    def _across_row(self, value: Val, combine: Callable[[Val, Val], Val]) -> Val:
        return self.threads.warp_total(value, combine, self.b.constant(1), self.b.constant(4))

    def _exp(self, x: Val) -> Val:
        """The weights are rounded to half precision, so the hardware's approximation loses nothing."""
        return (x * math.log2(math.e)).unary("quick_exp2")

    def _softmax_step(
        self, line: Scope, first: Val, products: list[Val], lower: int, peak: Cell, total: Cell
    ) -> tuple[list[Val], Val]:
        """For one of the lane's two rows: a pair of weights for each fragment, and the factor for the sums so far."""
        b, parts = self.b, self.parts
        scores = [
            parts.score_at(line, first + (self.lane & 3) * 2 + (8 * number + at), b.extract(fragment, 2 * lower + at))
            for number, fragment in enumerate(products)
            for at in range(2)
        ]
        old_peak, peak.value = peak.value, self._across_row(reduce(Val.at_least, scores, peak.value), Val.at_least)
        shift = parts.shift_for(peak.value)
        weights, decay = [self._exp(score - shift) for score in scores], self._exp(old_peak - shift)
        total.value = reduce(Val.__add__, weights, total.value * decay)
        factors = list(map(parts.as_factor, weights))
        pairs = zip(factors[::2], factors[1::2], strict=True)
        return [b.pure(f"round_{self.half}_pair", Type(dtypes.u32), *pair) for pair in pairs], parts.as_factor(decay)

    def _scale(self, sums: list[Cell], factors: list[Val]) -> None:
        for cell in sums:
            cell.value = self._pack([self.b.extract(cell.value, at) * factors[at // 2] for at in range(4)])

    def _add_values(self, sums: list[Cell], weights: list[list[Val]]) -> None:
        """Two fragments of weights side by side are one left matrix."""
        for deep in range(SIDE // 16):
            left = self._pack([weights[lower][2 * deep + right] for right in range(2) for lower in range(2)])
            for pair in range(self.width // 16):
                corner = self.value_tile + (16 * deep * self.step + 16 * pair)
                values = self._fragments("load_transposed_fragments", corner)
                for right, cell in enumerate(sums[2 * pair : 2 * pair + 2]):
                    cell.value = self._mma(left, values, (2 * right, 2 * right + 1), cell.value)
