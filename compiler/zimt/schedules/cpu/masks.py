"""Finds the blocks of keys that attention can skip before it has multiplied them.

A mask is whatever the score function does, so it is judged by evaluating that function. No product exceeds
depth * max|query| * max|key|. A function that is monotone in the product is highest at that bound or its negative.
If even that lies so far below a row's peak that its exponential is 0, the block has no weight in the row. A fully
masked row has a low peak too, so it skips nothing and keeps its source's answer.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from zimt.kernel import elementwise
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

_larger = partial(elementwise.apply, "max")  # NaN wins, and then nothing is skipped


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
        self.zero = self.b.constant(0, Type(attention.dtype))

    def best_start(self, keys: Range, block_size: Val) -> Val:
        """The last of the blocks that the first query sees best. After it, each row has a peak to judge others by."""
        start, best = Cell(keys.start), Cell(self.b.constant(-np.inf, self.zero.type))
        with self.b.loop(*keys, block_size, [start, best]) as first:
            score = self._highest_score(self.queries.start, keys.part(first, block_size), self.zero)
            start.value, best.value = (score >= best.value).select(first, start.value), best.value.at_least(score)
        return start.value

    def has_no_weight(self, block: Range, peaks: Val) -> Val:
        """`peaks` points to each query's highest score so far."""
        b, attention = self.b, self.attention
        vanishing = float(np.log(np.finfo(attention.dtype).smallest_subnormal)) - 2

        def vanishes(query: Val, *products: Val) -> Val:
            return (
                self._highest_score(query, block, *products) - b.load(peaks + (query - self.queries.start)) < vanishing
            )

        verdict = Cell(vanishes(self.queries.stop - 1, self.zero))  # which settles most blocks that have weight
        with b.when(verdict.value, [verdict]):
            bound = self._largest(attention.queries, attention.query, self.queries)
            bound *= self._largest(attention.keys, attention.key, block)
            bound *= (self.scope.dim(attention.depth.extent) * _ROUNDING_ALLOWANCE).to(attention.dtype)
            with b.loop(*self.queries, carry=[verdict]) as query:
                verdict.value &= vanishes(query, bound, -bound)
        return verdict.value

    def _highest_score(self, query: Val, block: Range, *products: Val) -> Val:
        attention = self.attention

        def score(at: Scope, product: Val) -> Val:
            at = at.at({})
            at.known[attention.product] = product
            return at.value(attention.score)

        def highest(at: Scope) -> Val:
            return reduce(_larger, [self.b.splat(score(at, product), at.lanes) for product in products])

        peak = self._lowest_vector()
        self._raise(peak, self.scope.at({attention.query: query}), attention.key, block, highest)
        return self.b.reduce_lanes(peak.value, _larger)

    def _largest(self, operand: Expr, rows: Axis, block: Range) -> Val:
        """Of the magnitudes in some rows of the queries or the keys."""
        depth, peak = self.attention.depth, self._lowest_vector()
        nest = [(rows, block), (depth, span(self.scope, depth.extent))]
        (outer, down), (inner, across) = nest[::-1] if is_transposed(operand, rows, depth) else nest
        with self.b.loop(*down, carry=[peak]) as position:
            self._raise(
                peak, self.scope.at({outer: position}), inner, across, lambda at: at.value(operand).unary("abs")
            )
        return self.b.reduce_lanes(peak.value, _larger).at_least(0)

    def _lowest_vector(self) -> Cell:
        dtype = self.attention.dtype
        return Cell(self.b.constant(-np.inf, Type(dtype, self.b.target.lanes(dtype))))

    def _raise(self, peak: Cell, scope: Scope, axis: Axis, within: Range, element: Callable[[Scope], Val]) -> None:
        def body(at: Scope) -> None:
            higher = _larger(peak.value, self.b.splat(element(at), at.lanes))
            peak.value = higher if at.mask is None else at.mask.select(higher, peak.value)

        any_vectors(scope, axis, within, peak.value.lanes, body, [peak])
