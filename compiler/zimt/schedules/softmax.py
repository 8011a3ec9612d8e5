"""The parts of an attention kernel, and the edge cases of its online softmax, for every target."""

import numpy as np

from zimt.kernel.expr import Expr, Form, apply, constant, rewrite, walk
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import contracted_axes


class AttentionParts:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        *self.batch, self.query, self.feature = kernel.axes
        self.depth, self.key = contracted_axes(kernel.anchor)
        self.queries, self.keys, self.values, score = kernel.anchor.args
        (self.score,) = rewrite([score], swap=_scaled_by_multiplying)
        (self.product,) = (expr for expr in walk([self.score]) if expr.form is Form.PLACEHOLDER)
        self.dtype, self.zeroes_nan = kernel.anchor.dtype, kernel.anchor.detail == "nan_zeroing_attention"

    def score_at(self, query: Scope, key: Val, product: Val) -> Val:
        """A key past the last has no weight."""
        count = query.dim(self.key.extent)
        point = query.at({self.key: key.at_most(count - 1)})
        point.known[self.product] = product
        return (key < count).select(point.value(self.score), -np.inf)

    def shift_for(self, peak: Val) -> Val:
        """While all keys so far are masked, their weights are 0 and not NaN."""
        return peak.eq(-np.inf).select(0, peak)

    def as_factor(self, weight: Val) -> Val:
        """Where NaN weights become 0, only the row's total keeps the NaN, and that zeroes the row at the end."""
        return (weight > 0).select(weight, 0) if self.zeroes_nan else weight

    def reciprocal(self, total: Val) -> Val:
        return (total > 0).select(1 / total, 0) if self.zeroes_nan else 1 / total


def _scaled_by_multiplying(old: Expr) -> Expr:
    """The product is a sum in an order of our choosing, so one more rounding of its scale changes nothing."""
    if old.detail != "div" or [arg.form for arg in old.args] != [Form.PLACEHOLDER, Form.CONSTANT]:
        return old
    divisor = float(old.args[1].number)
    return apply("mul", old.dtype, old.args[0], constant(1 / divisor, old.dtype)) if 1e-9 < abs(divisor) < 1e9 else old
