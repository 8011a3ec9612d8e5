"""Loops in general: the number of turns may depend on data, the state may change its sizes, and rows are stacked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zimt.errors import ShapeError
from zimt.graph import Value, constraints, current
from zimt.ops import elementwise as e
from zimt.ops.control import as_dim, cond, repeat, require_false
from zimt.ops.indexing import scatter
from zimt.ops.sources import constant, constant_array, dim_value
from zimt.ops.splices import pad
from zimt.ops.views import expand_dims, narrow, strided_slice
from zimt.shapes import Dim, Shape, TensorType, dtypes, symbols_of

_FIRST_ROOM = 16  # rows


class Turn(NamedTuple):
    """What one pass through the body gives."""

    state: list[Value]
    rows: list[Value]
    going: Value | None = None  # a scalar bool; None if the body never stops the loop

    @property
    def may_stop(self) -> bool:
        return self.going is not None and not constant_array(self.going)


Step = Callable[[Value, list[Value]], Turn]  # given the turn's number and the state
_Axes = frozenset[tuple[int, int]]  # a position in the state, and an axis


def loop(step: Step, initial: Sequence[Value], most: Value, going: Value | None = None) -> Turn:
    """The last state and the stacked rows, after at most `most` turns, or after none unless `going` is true."""
    known, state = constraints(), list(initial)
    most = e.maximum(most if going is None else e.select(going, most, 0), 0)
    border = known.fresh("n")

    def is_outer(size: Dim) -> bool:
        """The symbols that a turn makes are younger than the border."""
        return known.by_age(symbols_of(size, border))[-1].dim == border

    trial, changes = _try(step, state, frozenset())
    empty = [e.full((0, *(size if is_outer(size) else 0 for size in x.shape)), 0, x.dtype) for x in trial.rows]

    def after_one_turn() -> list[Value]:
        """That tells the rows' sizes. It also often gives the state the types that it then keeps, as with a sum."""
        first = step(constant(0), state)
        limit = most if first.going is None else e.select(first.going, most, 1)
        changing, may_stop = _changing_axes(step, first.state)
        stacks = [expand_dims(row, [0]) for row in first.rows]
        return _Loop(step, changing, limit).run(1, first.state, stacks, may_stop)

    if changes == frozenset() and all(is_outer(size) for row in trial.rows for size in row.shape):
        results = _Loop(step, frozenset(), most).run(0, state, empty, trial.may_stop)
    else:
        results = cond(e.less(0, most), after_one_turn, lambda: [*state, *empty], resizing=True)
    return Turn(results[: len(state)], results[len(state) :])


def _types(state: Sequence[Value], changing: _Axes) -> list[TensorType]:
    """With a new symbol for each size that changes."""
    fresh = constraints().fresh
    return [
        x.type.with_shape(fresh("n") if (at, axis) in changing else size for axis, size in enumerate(x.shape))
        for at, x in enumerate(state)
    ]


def _try(step: Step, state: Sequence[Value], changing: _Axes) -> tuple[Turn, _Axes | None]:
    """A turn that is built only for its types, and the sizes that it changes. None if it changes a rank."""
    with current().nested() as builder:
        before = list(map(builder.input, _types(state, changing)))
        turn = step(builder.input(TensorType(dtypes.i64, ())), list(before))
    changes = set()
    for at, (old, new) in enumerate(zip(before, turn.state, strict=True)):
        e.require_same_dtype(old.type, new.type)
        if old.rank != new.rank:
            return turn, None
        changes |= {(at, n) for n in range(old.rank) if not constraints().prove(old.shape[n], "==", new.shape[n])}
    return turn, frozenset(changes)


def _changing_axes(step: Step, state: Sequence[Value]) -> tuple[_Axes, bool]:
    """The sizes that some turn changes, and whether one may stop the loop."""
    changing: _Axes = frozenset()
    while True:
        turn, changes = _try(step, state, changing)
        if changes is None:
            raise ShapeError("a value that the loop carries changes its rank again after the first turn")
        if changes <= changing:
            return changing, turn.may_stop
        changing |= changes


class _Loop(NamedTuple):
    step: Step
    changing: _Axes
    most: Value

    def run(self, done: int, state: list[Value], stacks: list[Value], may_stop: bool) -> list[Value]:
        """The turns after the first `done`, whose rows the stacks hold. Gives the state and then the stacks."""
        going, count = e.less(done, self.most), constant(done)
        if stacks and may_stop:
            return self._grow(going, count, state, stacks)
        length = as_dim(self.most) if stacks else 0
        return self._fill(going, count, state, [_with_room(x, length) for x in stacks], self.most)[2:]

    def _grow(self, going: Value, count: Value, state: list[Value], stacks: list[Value]) -> list[Value]:
        """Doubles the stacks whenever they are full, which keeps the copying linear."""
        split = 2 + len(state)

        def fill_twice_the_room(values: list[Value]) -> list[Value]:
            room = 2 * values[-1].shape[0] + _FIRST_ROOM
            roomy = [_with_room(x, room) for x in values[split:]]
            return self._fill(values[0], values[1], values[2:split], roomy, dim_value(room))

        room = constraints().fresh("n")
        types = [going.type, count.type, *_types(state, self.changing)]
        types += [x.type.with_shape((room, *x.shape[1:])) for x in stacks]
        results = repeat(fill_twice_the_room, [going, count, *state, *stacks], types)
        length = as_dim(results[1])
        return [*results[2:split], *(narrow(x, 0, 0, length) for x in results[split:])]

    def _fill(self, going: Value, count: Value, state: list[Value], stacks: list[Value], room: Value) -> list[Value]:
        """Takes turns while the stacks have room. Gives what its parameters have become, in one list."""
        split = 3 + len(state)

        def turn(values: list[Value]) -> list[Value]:
            number = values[2]
            after, rows, wanted = self.step(number, values[3:split])
            pairs = zip(values[split:], rows, strict=True)
            filled = [scatter(stack, [number], _as_row(row, stack.shape[1:])) for stack, row in pairs]
            number = e.add(number, 1)
            more = e.less(number, self.most) if wanted is None else e.bit_and(wanted, e.less(number, self.most))
            return [e.bit_and(more, e.less(number, room)), more, number, *after, *filled]

        types = [going.type, going.type, count.type, *_types(state, self.changing), *(x.type for x in stacks)]
        return repeat(turn, [going, going, count, *state, *stacks], types)[1:]


def _with_room(stack: Value, room: Dim) -> Value:
    if stack.shape[0] == 0:
        return e.full((room, *stack.shape[1:]), 0, stack.dtype)
    return pad(stack, [(0, room - stack.shape[0]), *[(0, 0)] * (stack.rank - 1)])


def _as_row(row: Value, shape: Shape) -> Value:
    complaint = "the rows that a loop stacks differ in shape"
    if row.rank != len(shape):
        raise ShapeError(complaint)
    for size, wanted in zip(row.shape, shape, strict=True):
        if size != wanted:
            require_false(e.bit_not(e.equal(dim_value(size), dim_value(wanted))), complaint)
    return strided_slice(row, [0] * row.rank, [1] * row.rank, shape)
