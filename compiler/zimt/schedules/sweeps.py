"""What the row and the column reduce share: their sweeps over the inner axes, and splitting those among threads.

A reduction that needs another's total takes a later sweep. When there are too few totals to keep the threads
busy, the inner axes are cut into chunks and each sweep is a phase of its own, which leaves a partial total
for each chunk. The chunks depend on the sizes alone, so the bits do not depend on the threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from zimt.kernel import elementwise
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.expr import Expr, Form, constant, identity
from zimt.kernel.fused import Kernel, Store, roots_of
from zimt.kernel.ir import Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

ALL_PHASES = -1


class Sweep(NamedTuple):
    reductions: list[Expr]
    stores: list[Store]

    @property
    def roots(self) -> list[Expr]:
        return [*(reduction.args[0] for reduction in self.reductions), *roots_of(self.stores)]


def plan_sweeps(kernel: Kernel) -> tuple[list[Sweep], list[Store]]:
    """The sweeps, and the stores that are made once for each outer point, after them."""
    levels: dict[Expr, int] = {}
    for expr in kernel.exprs:
        levels[expr] = max((levels[child] for child in expr.children), default=0) + (expr.form is Form.REDUCE)
    reductions = [expr for expr in kernel.exprs if expr.form is Form.REDUCE]
    full = [store for store in kernel.stores if not store.place.leaves.isdisjoint(kernel.inner)]
    count = max([1, *(levels[expr] for expr in reductions), *(levels[store.value] + 1 for store in full)])
    sweeps = [Sweep([expr for expr in reductions if levels[expr] == number + 1], []) for number in range(count)]
    sweeps[-1].stores.extend(full)
    return sweeps, [store for store in kernel.stores if store not in full]


def total_dtype(reduction: Expr) -> DType:
    """Blocks of a float32 sum are added in float64, so that the error does not grow with the length."""
    if reduction.dtype == dtypes.boolean:
        return dtypes.u8
    return dtypes.f64 if (reduction.detail, reduction.dtype) == ("add", dtypes.f32) else reduction.dtype


def start_value(b: FunctionBuilder, reduction: Expr, dtype: DType, lanes: int = 1) -> Val:
    return b.constant(identity(reduction.detail, reduction.dtype), Type(dtype, lanes))


def combine(reduction: Expr, total: Val, more: Val) -> Val:
    return elementwise.apply(reduction.detail, total, more.to(total.dtype))


def accumulate(scope: Scope, reduction: Expr, total: Val) -> Val:
    """The total with this point's elements in it."""
    (term,) = reduction.args
    if (reduction.detail, term.form, term.detail) == ("add", Form.APPLY, "mul") and term.dtype in dtypes.FLOATS:
        return scope.value(term.args[0]).fma(scope.value(term.args[1]), total)
    if _is_mostly_nothing(reduction):
        grown = Cell(total)
        with scope.b.when(scope.value(term.args[0]).any(), [grown]):
            grown.value = combine(reduction, total, scope.at({}).value(term))
        return grown.value
    return combine(reduction, total, scope.value(term))


def _is_mostly_nothing(reduction: Expr) -> bool:
    """A search for the position of a match, as in argmax, which few vectors hold."""
    (term,) = reduction.args
    nothing = constant(identity(reduction.detail, reduction.dtype), reduction.dtype)
    return term.detail == "select" and term.args[1].form is Form.INDEX and term.args[2] is nothing


@contextmanager
def phases(host: Scope, chunks: Val, count: int) -> Iterator[Val]:
    """The host's loop: one launch for all the sweeps, or, when there are chunks, one for each."""
    split = chunks > 1
    with host.b.loop(split.select(0, ALL_PHASES), split.select(count, ALL_PHASES + 1)) as phase:
        yield phase


def is_due(phase: Val, number: int) -> Val:
    return phase.eq(number) | phase.eq(ALL_PHASES)


def chunk_range(extent: Val, chunks: Val, chunk: Val, multiple: int) -> Range:
    size = extent.parts(chunks).round_up(multiple)
    start = (chunk * size).at_most(extent)
    return Range(start, (start + size).at_most(extent))
