"""Finds the blocks of keys that attention can skip before it has multiplied them.

A mask is whatever the score function does, so it is judged by evaluating that function. No product exceeds
depth * max|query| * max|key|. A function that is monotone in the product is highest at that bound or its negative.
If even that lies so far below a row's peak that its exponential is 0, the block has no weight in the row. A fully
masked row has a low peak too, so it skips nothing and keeps its source's answer.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from zimt.kernel.builder import Cell
from zimt.kernel.expr import Axis, Expr, Form, walk
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, is_transposed, span
from zimt.schedules.cpu.tasks import any_vectors
from zimt.schedules.softmax import AttentionParts
from zimt.shapes import dtypes

# The operands that each function is monotone in, while the others stay.
_MONOTONE = {"div": (0,), "select": (1, 2)} | dict.fromkeys(
    ("add", "sub", "mul", "fma", "neg", "max", "min", "tanh", "cast"), (0, 1, 2)
)
_ROUNDING_ALLOWANCE = 2


def _contains(expr: Expr, form: Form) -> bool:
    return any(below.form is form for below in walk([expr]))


def _parts_by_key(score: Expr, key: Axis) -> list[Expr]:
    """The largest parts of the score function that depend on the key, and not on the product."""
    parts = walk([score], lambda expr: not _contains(expr, Form.PLACEHOLDER))
    return [part for part in parts if key in part.leaves and not _contains(part, Form.PLACEHOLDER)]


def loaded_masks(score: Expr, key: Axis) -> list[Expr]:
    return [part for part in _parts_by_key(score, key) if _contains(part, Form.LOAD)]


def may_skip(attention: AttentionParts) -> bool:
    return bool(_parts_by_key(attention.score, attention.key)) and _is_monotone(attention.score)


def _is_monotone(score: Expr) -> bool:
    while score.form is not Form.PLACEHOLDER:
        varying = [at for at, operand in enumerate(score.args) if _contains(operand, Form.PLACEHOLDER)]
        if score.dtype not in dtypes.FLOATS or len(varying) != 1 or varying[0] not in _MONOTONE.get(score.detail, ()):
            return False
        score = score.args[varying[0]]
    return True


class Skipping:
    """For one panel of queries."""

    def __init__(self, attention: AttentionParts, scope: Scope, queries: Range) -> None:
        self.attention, self.scope, self.b, self.queries = attention, scope, scope.b, queries
        self.zero, self.lanes = self.b.constant(0, Type(attention.dtype)), self.b.target.lanes(attention.dtype)

    def best_start(self, keys: Range, block_size: Val) -> Val:
        """The last of the blocks that the first query sees best. After it, each row has a peak to judge others by."""
        b, attention = self.b, self.attention
        start, best = Cell(keys.start), Cell(b.constant(-np.inf, self.zero.type))
        with b.loop(*keys, block_size, [start, best]) as first:
            peak = Cell(b.constant(-np.inf, Type(attention.dtype, self.lanes)))
            row, block = self.scope.at({attention.query: self.queries.start}), keys.part(first, block_size)
            self._fold(peak, Val.at_least, row, attention.key, block, lambda at: self._score(at, self.zero))
            score = b.reduce_lanes(peak.value, Val.at_least)
            start.value, best.value = (score >= best.value).select(first, start.value), best.value.at_least(score)
        return start.value

    def may_weigh(self, block: Range, peaks: Val) -> Val:
        """`peaks` points to each query's highest score so far. A NaN anywhere counts as weight."""
        attention, last = self.attention, Range(self.queries.stop - 1, self.queries.stop)
        verdict = Cell(self._reaches(last, block, peaks, [self.zero]))  # which settles most blocks that have weight
        with self.b.when(~verdict.value, [verdict]):
            bound = self._largest(attention.queries, attention.query, self.queries)
            bound *= self._largest(attention.keys, attention.key, block)
            bound *= (self.scope.dim(attention.depth.extent) * _ROUNDING_ALLOWANCE).to(attention.dtype)
            verdict.value = self._reaches(self.queries, block, peaks, [bound, -bound])
        return verdict.value

    def _score(self, scope: Scope, product: Val) -> Val:
        scope.hoist([self.attention.score])  # so that the mask is loaded once for all products
        scope = scope.at({})
        scope.known[self.attention.product] = product
        return scope.value(self.attention.score)

    def _reaches(self, queries: Range, block: Range, peaks: Val, products: Sequence[Val]) -> Val:
        """Whether any score, with any of the products, is near enough to its row's peak to have an exponential."""
        b, attention = self.b, self.attention
        vanishing = float(np.log(np.finfo(attention.dtype).smallest_subnormal)) - 2
        found = Cell(b.constant(False, Type(dtypes.boolean, self.lanes)))
        with b.loop(*queries, carry=[found]) as query:
            peak = b.load(peaks + (query - self.queries.start))

            def is_near(at: Scope) -> Val:
                return ~reduce(Val.__and__, [self._score(at, product) - peak < vanishing for product in products])

            self._fold(found, Val.__or__, self.scope.at({attention.query: query}), attention.key, block, is_near)
        return found.value.any()

    def _largest(self, operand: Expr, rows: Axis, block: Range) -> Val:
        """Of the magnitudes in some rows of the queries or the keys. Their bits are compared, so NaN wins."""
        b, depth, bits = self.b, self.attention.depth, np.dtype(f"i{operand.dtype.itemsize}")
        peak = Cell(b.constant(0, Type(bits, self.lanes)))
        nest = [(rows, block), (depth, span(self.scope, depth.extent))]
        (outer, down), (inner, across) = nest[::-1] if is_transposed(operand, rows, depth) else nest
        with b.loop(*down, carry=[peak]) as position:
            line = self.scope.at({outer: position})
            self._fold(peak, Val.at_least, line, inner, across, lambda at: at.value(operand).unary("abs").bitcast(bits))
        return b.reduce_lanes(peak.value, Val.at_least).bitcast(operand.dtype)

    def _fold(
        self,
        total: Cell,
        combine: Callable[[Val, Val], Val],
        scope: Scope,
        axis: Axis,
        within: Range,
        element: Callable[[Scope], Val],
    ) -> None:
        def body(at: Scope) -> None:
            combined = combine(total.value, self.b.splat(element(at), self.lanes))
            total.value = combined if at.mask is None else at.mask.select(combined, total.value)

        any_vectors(scope, axis, within, self.lanes, body, [total])
