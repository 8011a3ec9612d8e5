"""Attention for a few queries, as in decoding, where reading the keys and the values takes most of the time.

Heads that share their keys and values count as more queries, so both stream in once. The scores of whole rows are
kept, with the keys along the lanes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from zimt.kernel import math
from zimt.kernel.abi import Grid
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.expr import Axis, Expr
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.kernel.target import CACHE_LINE
from zimt.schedules.axes import Range, is_strided, size_of, span, unflattened
from zimt.schedules.cpu.matmul import store_block
from zimt.schedules.cpu.staging import PADDING, Matrix, copy_row, in_place, stage
from zimt.schedules.cpu.tasks import Scratch, any_vectors, launch
from zimt.schedules.cpu.tiles import multiply, panel_width
from zimt.schedules.softmax import AttentionParts
from zimt.shapes import dtypes, exact_quotient
from zimt.shapes.dim import slope

_TASK_QUERIES = 16
_TASK_ELEMENTS = 1 << 15  # of keys and values: a few microseconds
_KEY_BLOCK = 64  # it stays in the first-level cache while the queries take turns
_KEYS_AHEAD = 32


def _sums_across(b: FunctionBuilder, vectors: Sequence[Val]) -> Val:
    """Lane i is the sum of the lanes of vector i."""
    while len(vectors) > 1:
        even, odd = (range(first, 2 * vectors[0].lanes, 2) for first in (0, 1))
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [b.shuffle(*pair, even) + b.shuffle(*pair, odd) for pair in pairs]
    return vectors[0]


class FewQueries(AttentionParts):
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        super().__init__(kernel)
        self.host, self.lanes = host, host.b.target.lanes(self.dtype)
        self.heads = [axis for axis in self.batch if axis in self.keys.leaves | self.values.leaves]
        self.askers = [*(axis for axis in self.batch if axis not in self.heads), self.query]

    def emit(self) -> None:
        host, b, dtype = self.host, self.host.b, self.dtype
        widths = [host.dim(axis.extent).round_up(PADDING) for axis in (self.depth, self.key, self.feature)]
        depth, keys, features = widths
        count, scratch = host.dim(size_of(self.askers)), Scratch(b)
        offsets = [scratch.reserve(dtype, count.at_most(_TASK_QUERIES) * width) for width in widths]
        factors, self.staging = scratch.reserve(dtype, _TASK_QUERIES), scratch.size
        scratch.reserve(dtype, depth.at_least(features) * _KEY_BLOCK)
        grain = b.index(_TASK_ELEMENTS).parts((keys + 8) * (depth + features + 8))
        grid = Grid(host.dim(size_of(self.heads)), count.parts(_TASK_QUERIES), 1, grain, scratch.size)
        with (
            launch(host, grid) as task,
            task.scope.b.loop(*task.rows) as head,
            task.scope.b.loop(*task.columns) as part,
        ):
            self.task, self.b, self.scope = task, task.scope.b, unflattened(task.scope, self.heads, head)
            self.numbers = span(self.scope, size_of(self.askers)).part(part * _TASK_QUERIES, _TASK_QUERIES)
            self.query_rows, self.weights, self.sums = (
                Matrix(task.memory(offset, dtype), task.get(width))
                for offset, width in zip(offsets, widths, strict=True)
            )
            self._attend(task.memory(factors, dtype))

    @contextmanager
    def _each_query(self) -> Iterator[tuple[Scope, Val]]:
        with self.b.loop(0, self.numbers.length) as row:
            yield unflattened(self.scope, self.askers, self.numbers.start + row), row

    def _vector(self, number: float) -> Val:
        return self.b.constant(number, Type(self.dtype, self.lanes))

    def _attend(self, factors: Val) -> None:
        b, lanes = self.b, self.lanes
        depth, keys, features = (span(self.scope, axis.extent) for axis in (self.depth, self.key, self.feature))
        with self._each_query() as (query, row):
            copy_row(query, self.queries, self.depth, depth, _row(self.query_rows, row), {})
            with b.loop(*features, lanes) as feature:
                b.store(_row(self.sums, row) + feature, self._vector(0))
        with b.loop(*keys, lanes) as first:
            self._multiply_keys(keys.part(first, lanes), depth)
        with self._each_query() as (query, row):
            b.store(factors + row, self.reciprocal(self._exponentiate(query, keys, _row(self.weights, row))))
        with b.loop(*keys, _KEY_BLOCK) as first:
            block = keys.part(first, _KEY_BLOCK)
            with b.when(self._has_weight(block)):
                self._add_values(block, features)
        with self._each_query() as (query, row):
            sums, factor, position = _row(self.sums, row), b.load(factors + row), query.bound.pop(self.query)
            with b.loop(*features, lanes) as feature:
                b.store(sums + feature, b.load(sums + feature, lanes) * factor)
            store_block(query, self.kernel, (Range(position, position + 1), features), Matrix(sums, 0))

    def _rows(self, operand: Expr, axis: Axis, block: Range, multiple: int) -> Matrix:
        """A block of the keys or the values, in contiguous rows that have room for a multiple of elements."""
        whole = span(self.scope, axis.extent)
        is_contiguous = is_strided(operand, self.key, axis) and slope(operand.dims[0], axis) == 1
        if is_contiguous and exact_quotient(axis.extent, multiple) is not None:
            rows = in_place(self.scope, operand, self.key, axis, block.start, whole.start)
            with self.b.loop(_KEYS_AHEAD, block.length + _KEYS_AHEAD) as row:
                self._prefetch(_row(rows, row), whole)
            return rows
        rows = Matrix(self.task.memory(self.staging, self.dtype), whole.stop.round_up(PADDING))
        stage(self.scope.at({}), operand, self.key, axis, (block, whole), rows)
        return rows

    def _prefetch(self, row: Val, elements: Range) -> None:
        with self.b.loop(*elements, CACHE_LINE // self.dtype.itemsize) as element:
            self.b.prefetch(row + element)

    def _multiply_keys(self, block: Range, depth: Range) -> None:
        """A vector of products for each query. Past the last key, that key is read again."""
        b, lanes, keys = self.b, self.lanes, self._rows(self.keys, self.depth, block, 1)
        lines = [_row(keys, (block.length - 1).at_most(line)) for line in range(lanes)]
        with b.loop(0, self.numbers.length) as row:
            sums = [Cell(self._vector(0)) for _ in lines]

            def add_terms(at: Scope) -> None:
                along = at.bound[self.depth]
                query = b.load(_row(self.query_rows, row) + along, lanes, at.mask)
                for line, total in zip(lines, sums, strict=True):
                    total.value = query.fma(b.load(line + along, lanes, at.mask), total.value)

            any_vectors(self.scope, self.depth, depth, lanes, add_terms, sums)
            b.store(_row(self.weights, row) + block.start, _sums_across(b, [total.value for total in sums]))

    def _exponentiate(self, query: Scope, keys: Range, row: Val) -> Val:
        """Turns a row of products into weights, and gives their total. No keys give zeros."""
        b, lanes = self.b, self.lanes
        peak, total = Cell(self._vector(-np.inf)), Cell(b.constant(0, Type(dtypes.f64, lanes)))

        def score(at: Scope) -> None:
            at.known[self.product] = b.load(row + at.bound[self.key], lanes)
            scores = at.value(self.score) if at.mask is None else at.mask.select(at.value(self.score), -np.inf)
            b.store(row + at.bound[self.key], scores)
            peak.value = peak.value.at_least(scores)

        query.hoist([self.score])
        any_vectors(query, self.key, keys, lanes, score, [peak])
        shift = self.shift_for(b.reduce_lanes(peak.value, Val.at_least))
        with b.loop(*keys, lanes, [total]) as key:
            weight = math.exp_nonpositive(b.load(row + key, lanes) - shift)
            b.store(row + key, self.as_factor(weight))
            total.value += weight.to(dtypes.f64)
        return b.reduce_lanes(total.value, Val.__add__).to(self.dtype) + keys.stop.eq(0).to(self.dtype)

    def _has_weight(self, block: Range) -> Val:
        b, total = self.b, Cell(self._vector(0))
        with b.loop(0, self.numbers.length, carry=[total]) as row, b.loop(*block, self.lanes, [total]) as key:
            total.value += b.load(_row(self.weights, row) + key, self.lanes)
        return total.value.ne(0).any()

    def _add_values(self, block: Range, features: Range) -> None:
        b, width = self.b, panel_width(self.b.target, self.dtype)
        values = self._rows(self.values, self.feature, block, self.lanes)
        weights = self.weights._replace(start=self.weights.start + block.start)
        with b.loop(*features, width) as feature:
            right, result = (x._replace(start=x.start + feature) for x in (values, self.sums))
            sizes = self.numbers.length, block.length, features.part(feature, width).length
            multiply(weights, right, result, sizes, b.constant(True, Type(dtypes.boolean)))


def _row(matrix: Matrix, number: Val) -> Val:
    return matrix.start + number * matrix.row_step
