"""What the CPU schedules share: launching a task, its scratch memory, and loops over axes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from zimt.kernel.abi import WORDS, Call, Grid
from zimt.kernel.builder import Cell, FunctionBuilder, kernel_builder
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.expr import Axis, Expr, Form, walk
from zimt.kernel.ir import BYTES, INDEX, Operand, Val
from zimt.kernel.scope import MAX_SHUFFLED_STEP, Scope
from zimt.kernel.target import CACHE_LINE, Target
from zimt.ops.elementwise import FUNCTIONS
from zimt.schedules.axes import Range, unflattened
from zimt.shapes import exact_quotient, surely
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import FLOATS, DType, accumulator, boolean, i64

COLUMN_MULTIPLE = 64  # a whole number of vectors and of cache lines, for every dtype
MAX_CHUNKS, CHUNK_ELEMENTS = 64, 1 << 15  # of a reduction that threads share
_TASK_COST = 1 << 17  # elements times their cost: a few microseconds, against one to hand a task over
_LOAD_COST, _GATHER_COST, _GUARD_COST = 2, 24, 4
_SHORT_BODY, _LONG_BODY = 6, 45


class Scratch:
    """Lays out a task's private memory."""

    def __init__(self, b: FunctionBuilder) -> None:
        self.size = b.constant(0)

    def reserve(self, dtype: DType, count: Operand) -> Val:
        """An offset in bytes."""
        start = self.size
        self.size = start + (self.size.builder.index(count) * dtype.itemsize).round_up(CACHE_LINE)
        return start


@dataclass
class Task:
    scope: Scope
    scratch: Val
    rows: Range
    columns: Range
    _arguments: Val
    _passed: dict[Val, Val]

    def get(self, value: Val) -> Val:
        """A value of the host code, which becomes an argument of the task."""
        b = self.scope.b
        if value.constant is not None:
            return b.constant(value.constant, value.type)
        if value.dtype == boolean:
            return self.get(value.to(i64)).ne(0)
        if value not in self._passed:
            self._passed[value] = b.argument_word(self._arguments, len(self._passed), value.type)
        return self._passed[value]

    def maybe(self, value: Val | None) -> Val | None:
        return None if value is None else self.get(value)

    def memory(self, offset: Val, dtype: DType) -> Val:
        return (self.scratch + self.get(offset)).bitcast(memory_dtype(dtype))


@contextmanager
def launch(host: Scope, grid: Grid) -> Iterator[Task]:
    """What is built inside goes to a task function, which the host then runs over the grid."""
    b = kernel_builder(host.b.module, host.b.target, [WORDS, BYTES, INDEX, INDEX, INDEX, INDEX])
    arguments, scratch, *bounds = b.params
    passed: dict[Val, Val] = {}
    scope = Scope(Call(arguments, host.call.checks), {}, {})
    task = Task(scope, scratch, Range(*bounds[:2]), Range(*bounds[2:]), arguments, passed)
    scope.call.pointer = task.get(host.call.pointer)
    scope.pointers = {buffer: task.get(pointer) for buffer, pointer in host.pointers.items()}
    scope.bound = {leaf: task.get(value) for leaf, value in host.bound.items()}
    yield task
    host.call.launch(host.b.address(b.function), grid, list(passed))


@contextmanager
def points(scope: Scope, axes: Sequence[Axis], numbers: Range, carry: Sequence[Cell] = ()) -> Iterator[Scope]:
    """A loop over points of the axes. No axes have just one point."""
    if not axes:
        yield scope.at({})
        return
    with scope.b.loop(*numbers, carry=carry) as flat:
        yield unflattened(scope, axes, flat)


Body = Callable[[Scope], None]


def whole_vectors(
    scope: Scope, axis: Axis, within: Range, lanes: int, body: Body, carry: Sequence[Cell] = ()
) -> Range | None:
    """Gives what is left. A range starts at a multiple of the lanes, and ends at one or with the axis."""
    ragged = exact_quotient(axis.extent, lanes) is None
    end = within.start + (within.length & -lanes) if ragged else within.stop
    with scope.b.loop(within.start, end, lanes, carry) as position:
        body(scope.along(axis, position, lanes, None))
    return Range(end, within.stop) if ragged else None


def any_vectors(scope: Scope, axis: Axis, within: Range, lanes: int, body: Body, carry: Sequence[Cell] = ()) -> None:
    b, ragged = scope.b, exact_quotient(axis.extent, lanes) is None
    with b.loop(*within, lanes, carry) as position:
        body(scope.along(axis, position, lanes, b.first_lanes(within.stop - position, lanes) if ragged else None))


def vector_loop(
    scope: Scope, axis: Axis, within: Range, lanes: int, body: Body, carry: Sequence[Cell] = (), wide: int | None = None
) -> None:
    """Takes `wide` lanes at a time while it can. Without that, where masks are cheap, one copy of the body serves."""
    rest: Range | None = within
    if wide or not scope.b.target.avx512:
        rest = whole_vectors(scope, axis, within, wide or lanes, body, carry)
    if rest:
        any_vectors(scope, axis, rest, lanes, body, carry)


def lanes_for(target: Target, exprs: Iterable[Expr], axis: Axis) -> int:
    """The widest floats fill a register. Wider integers, such as indices, take several."""
    if axis.extent == 1:
        return 1
    everything = [expr.dtype for expr in exprs]
    dtypes = [accumulator(dtype) for dtype in everything if dtype in FLOATS] or everything
    return min(map(target.lanes, dtypes))


def widened(target: Target, lanes: int, axis: Axis, cost: int, reduces: bool = False) -> int:
    """A vector of several registers interleaves their work, which hides the latency of a total or a long chain."""
    registers = min(4 if (reduces and cost <= _SHORT_BODY) or cost > _LONG_BODY else 2, target.registers // 8)
    while registers > 1 and (lanes * registers > COLUMN_MULTIPLE or surely(axis.extent, "<", lanes * registers)):
        registers //= 2
    return lanes * registers


def varying(roots: Iterable[Expr], axis: Axis, stop: Callable[[Expr], bool] = lambda expr: False) -> list[Expr]:
    """What a loop over the axis computes. An anchor counts as one value."""

    def is_leaf(expr: Expr) -> bool:
        return axis not in expr.leaves or expr.form in (Form.REDUCE, Form.ANCHOR) or stop(expr)

    return [expr for expr in walk(roots, is_leaf) if axis in expr.leaves]


def cost_of(exprs: Iterable[Expr], axis: Axis) -> int:
    """Roughly, the instructions for one vector."""

    def cost(expr: Expr) -> int:
        if expr.form is Form.LOAD:
            step = slope(expr.dims[0], axis)
            if isinstance(step, int) and -1 <= step <= MAX_SHUFFLED_STEP:
                return _LOAD_COST * max(step, 1)
            return _GATHER_COST
        if expr.form is Form.APPLY and expr.detail in FUNCTIONS:
            return FUNCTIONS[expr.detail].cost
        return _GUARD_COST if expr.form is Form.GUARD else 1

    return sum(map(cost, exprs))


def grain_for(cost: int) -> int:
    """Elements for each task."""
    return _TASK_COST // (cost + _LOAD_COST)


@contextmanager
def shared_memory(host: Scope, needed: Val, size: Val) -> Iterator[Val]:
    b = host.b
    (memory,) = b.branch(needed, lambda: [host.call.allocate(size)], lambda: [b.null()])
    yield memory
    host.call.release(memory)
