"""Attention with an online softmax: only one block of scores exists at a time.

Everything is kept transposed, with a panel of queries along the lanes. The softmax then needs no reduction
across lanes, and the keys and the values are read where they lie.
"""

from contextlib import nullcontext

import numpy as np

from zimt.kernel import math
from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, is_strided, size_of, span, unflattened
from zimt.schedules.cpu.decoding import FewQueries
from zimt.schedules.cpu.masks import Skipping, loaded_masks, may_skip
from zimt.schedules.cpu.matmul import TASK_PRODUCTS, even_parts, store_block
from zimt.schedules.cpu.staging import PADDING, Matrix, copy_row, in_place, stage, staged_value, transpose
from zimt.schedules.cpu.tasks import Scratch, launch
from zimt.schedules.cpu.tiles import multiply, panel_width
from zimt.schedules.softmax import AttentionParts
from zimt.shapes import dtypes

_REGISTERS = 2  # in a vector of the softmax
_KEY_BLOCK = 96  # its scores fill half the first-level cache
_FEW_QUERIES = 8  # of one head: they would leave most lanes empty


def schedule_attention(kernel: Kernel, host: Scope) -> None:
    queries = host.dim(kernel.axes[-2].extent)
    host.b.branch(queries <= _FEW_QUERIES, FewQueries(kernel, host).emit, _Attention(kernel, host).emit)


class _Attention(AttentionParts):
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        super().__init__(kernel)
        self.host = host
        self.lanes, self.width = _REGISTERS * host.b.target.lanes(self.dtype), panel_width(host.b.target, self.dtype)
        self.room = max(self.width, PADDING)  # between rows in scratch

    def emit(self) -> None:
        host, b, dtype = self.host, self.host.b, self.dtype
        depth, features = (host.dim(axis.extent).round_up(PADDING) for axis in (self.depth, self.feature))
        scratch = Scratch(b)
        offsets = [scratch.reserve(dtype, rows * self.room) for rows in (depth, _KEY_BLOCK, features, features, 1, 1)]
        self.staged = {
            operand: scratch.reserve(dtype, size * _KEY_BLOCK)
            for operand, axis, size in ((self.keys, self.depth, depth), (self.values, self.feature, features))
            if not is_strided(operand, self.key, axis)
        }
        masks = {
            mask: scratch.reserve(mask.dtype, _KEY_BLOCK * self.room) for mask in loaded_masks(self.score, self.key)
        }
        grain = b.index(TASK_PRODUCTS).parts((host.dim(self.key.extent) + 8) * (depth + features + 8) * self.width)
        key_block = even_parts(host.dim(self.key.extent), _KEY_BLOCK, PADDING)
        grid = Grid(host.dim(size_of(self.batch)), host.dim(self.query.extent).parts(self.room), 1, grain, scratch.size)
        with (
            launch(host, grid) as task,
            task.scope.b.loop(*task.rows) as head,
            task.scope.b.loop(*task.columns) as panel,
        ):
            self.task, self.key_block = task, task.get(key_block)
            self.transposed_queries, self.scores, self.sums, self.results, self.peaks, self.totals = (
                task.memory(offset, dtype) for offset in offsets
            )
            self.masks = {mask: task.memory(offset, mask.dtype) for mask, offset in masks.items()}
            scope = unflattened(task.scope, self.batch, head)
            self._panel(scope, span(scope, self.query.extent).part(panel * self.room, self.room))

    def _vector(self, number: float) -> Val:
        return self.task.scope.b.constant(number, Type(self.dtype, self.lanes))

    def _panel(self, scope: Scope, queries: Range) -> None:
        b, room = scope.b, self.room
        depth, keys, features = (span(scope, axis.extent) for axis in (self.depth, self.key, self.feature))
        stage(
            scope.at({}), self.queries, self.depth, self.query, (depth, queries), Matrix(self.transposed_queries, room)
        )
        scope.hoist([self.score])
        with b.loop(0, queries.length, self.lanes) as lane:
            b.store(self.peaks + lane, self._vector(-np.inf))
            b.store(self.totals + lane, b.splat(keys.stop.eq(0).to(self.dtype), self.lanes))  # no keys give zeros
            with b.loop(*features) as feature:
                b.store(self.sums + lane + feature * room, self._vector(0))
        skipping = Skipping(self, scope, queries) if may_skip(self) else None
        start = skipping.best_start(keys, self.key_block) if skipping else keys.start
        end = keys.stop.parts(self.key_block) * self.key_block
        with b.loop(start, start + end, self.key_block) as first:
            block = keys.part((first < end).select(first, first - end), self.key_block)
            with b.when(skipping.may_weigh(block, self.peaks)) if skipping else nullcontext():
                self._add_block(scope, block, queries, is_first=first.eq(start))
        with b.loop(0, queries.length, self.lanes) as lane:
            total = b.load(self.totals + lane, self.lanes)
            self._scale_sums(scope, lane, self.reciprocal(total))
        results = Matrix(self.results, features.stop.round_up(PADDING))
        transpose(b, Matrix(self.sums, room), results, features.stop, queries.length, ahead=0)
        store_block(scope, self.kernel, (queries, features), results)

    def _add_block(self, scope: Scope, block: Range, queries: Range, is_first: Val) -> None:
        b, (depth, features) = scope.b, (scope.dim(axis.extent) for axis in (self.depth, self.feature))
        key_rows = self._rows(scope, self.keys, self.depth, block)
        self._multiply(key_rows, self.transposed_queries, self.scores, block.length, depth, queries, False)
        self._stage_masks(scope, block, queries)
        has_weight = Cell(b.constant(False, Type(dtypes.boolean)))
        with b.loop(0, queries.length, self.lanes, [has_weight]) as lane:
            has_weight.value |= self._softmax_step(scope, block, queries, lane, is_first)
        with b.when(has_weight.value):
            start, by_key, by_feature = self._rows(scope, self.values, self.feature, block)
            values = Matrix(start, by_feature, by_key)
            self._multiply(values, self.scores, self.sums, features, block.length, queries, True)

    def _multiply(
        self, left: Matrix, right: Val, result: Val, rows: Val, depth: Val, queries: Range, adding: bool
    ) -> None:
        b = right.builder
        with b.loop(0, queries.length, self.width) as lane:
            sizes = rows, depth, (queries.length - lane).at_most(self.width)
            accumulate = b.constant(adding, Type(dtypes.boolean))
            multiply(left, Matrix(right + lane, self.room), Matrix(result + lane, self.room), sizes, accumulate)

    def _rows(self, scope: Scope, operand: Expr, axis: Axis, block: Range) -> Matrix:
        """A block of the keys or the values, with a row for each key."""
        whole = span(scope, axis.extent)
        if is_strided(operand, self.key, axis):
            return in_place(scope, operand, self.key, axis, block.start, whole.start)
        rows = Matrix(self.task.memory(self.staged[operand], self.dtype), whole.stop.round_up(PADDING))
        stage(scope.at({}), operand, self.key, axis, (block, whole), rows)
        return rows

    def _stage_masks(self, scope: Scope, block: Range, queries: Range) -> None:
        for mask, memory in self.masks.items():
            if self.query in mask.leaves:
                stage(scope.at({}), mask, self.key, self.query, (block, queries), Matrix(memory, self.room))
            else:
                copy_row(scope.at({}), mask, self.key, block, memory, {})

    def _scale_sums(self, scope: Scope, lane: Val, factor: Val) -> None:
        b = scope.b
        with b.loop(*span(scope, self.feature.extent)) as feature:
            place = self.sums + lane + feature * self.room
            b.store(place, b.load(place, self.lanes) * factor)

    def _softmax_step(self, scope: Scope, block: Range, queries: Range, lane: Val, is_first: Val) -> Val:
        """Turns one vector's products into weights, and tells whether any is not 0. A NaN score's weight is NaN."""
        b, lanes = scope.b, self.lanes
        present = b.first_lanes(queries.length - lane, lanes)
        scope = scope.along(self.query, queries.start + lane, lanes, present)
        scope.hoist([self.score])
        old_peak = b.load(self.peaks + lane, lanes)
        peak, total = Cell(old_peak), Cell(self._vector(0))
        with b.loop(0, block.length, carry=[peak]) as row:
            at, place = scope.at({self.key: block.start + row}), self.scores + lane + row * self.room
            at.known[self.product] = b.load(place, lanes)
            for mask, memory in self.masks.items():
                if self.query in mask.leaves:
                    at.known[mask] = staged_value(at, memory + lane + row * self.room, mask.dtype)
                else:
                    at.known[mask] = staged_value(self.task.scope, memory + row, mask.dtype)
            b.store(place, at.value(self.score))
            peak.value = peak.value.at_least(at.value(self.score))
        shift = self.shift_for(peak.value)
        with b.loop(0, block.length, carry=[total]) as row:
            place = self.scores + lane + row * self.room
            weight = math.exp_nonpositive(b.load(place, lanes) - shift)
            b.store(place, self.as_factor(weight))
            total.value += weight
        decay = math.exp_nonpositive(old_peak - shift)
        b.store(self.peaks + lane, peak.value)
        b.store(self.totals + lane, b.load(self.totals + lane, lanes).fma(decay, total.value))
        with b.when(~is_first):
            self._scale_sums(scope, lane, self.as_factor(decay))
        return (total.value.ne(0) & present).any()
