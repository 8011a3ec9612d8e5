"""Branches and loops on array data, as in JAX. Outside a trace they run in Python.

A loop's state is passed by value: a body may write to the arrays that it is given, and the caller's do not change.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.numpy.dispatch import Symbolic, operation
from zimt.frontends.numpy.operands import as_dim, as_value
from zimt.frontends.numpy.scalars import Number, Weak, is_number, python_type
from zimt.frontends.numpy.tracer import Tracer
from zimt.frontends.numpy.trees import Structure, flatten
from zimt.graph import Value, constraints, current
from zimt.graph.builder import is_building
from zimt.ops import control, indexing
from zimt.ops import elementwise as e
from zimt.ops.sources import constant
from zimt.shapes import Dim, dtypes
from zimt.shapes.dtypes import DType

T = TypeVar("T")


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`. Both results must have the same types."""
    if not isinstance(pred, Symbolic) or (isinstance(pred, Number) and pred.known_to_python):
        return true_fn(*operands) if pred else false_fn(*operands)
    results = _Slots("the branches' results")

    def branch(function: Callable[..., Any]) -> Callable[[], list[Value]]:
        return lambda: results.pack(function(*operands))

    with _control_op("cond"):
        return results.unpack(_settled(lambda: control.cond(as_value(pred), branch(true_fn), branch(false_fn))))


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], init: Any) -> Any:
    """`while cond_fn(state): state = body_fn(state)`, from `init` on. The state keeps its types."""
    if not is_building():
        state = _copied(init)
        while cond_fn(state):
            state = body_fn(state)
        return state
    slots = _Slots("the loop's state")

    def loop() -> list[Value]:
        return control.while_loop(
            lambda values: as_value(cond_fn(slots.unpack(values))),
            lambda values: slots.pack(body_fn(slots.unpack(values))),
            slots.pack(init),
        )

    with _control_op("while_loop"):
        return slots.unpack(_settled(loop))


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: Any = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each `x` along the first axis of `xs`. Gives the last carry and the stacked `y`s."""
    sequences, structure = flatten(xs, _is_numeric)
    if length is None and not sequences:
        raise ShapeError("scan needs xs or a length")
    if any(getattr(x, "ndim", 0) == 0 for x in sequences):
        raise ShapeError("scan steps along the first axis of xs, which a scalar lacks")
    if not is_building():
        return _scan_in_python(f, init, sequences, structure, length, reverse)
    carries, outputs = _Slots("the carry"), _Slots("the outputs")

    def step(carry: Sequence[Value], elements: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        tracers = [Tracer.result(element, row_major=False) for element in elements]
        for tracer in tracers:
            tracer.memory.read_only = True
        new, y = f(carries.unpack(carry), structure.build(iter(tracers)))
        return carries.pack(new), outputs.pack(y)

    with _control_op("scan"):
        values = list(map(as_value, sequences))
        steps = values[0].shape[0] if length is None else as_dim(length)
        constraints().require(steps, ">=", 0, "the length is negative")
        for value in values:
            constraints().require(value.shape[0], "==", steps, "the lengths differ")
        carry, ys = _settled(lambda: _scan_values(step, carries.pack(init), values, steps, bool(reverse)))
        return carries.unpack(carry), outputs.structure.build(map(Tracer, ys))


def _scan_values(
    step: Callable[[Sequence[Value], Sequence[Value]], tuple[list[Value], list[Value]]],
    initial: list[Value],
    sequences: list[Value],
    length: Dim,
    reverse: bool,
) -> tuple[list[Value], list[Value]]:
    def blank(ys: Sequence[Value]) -> list[Value]:
        return [e.full((length, *y.shape), 0, y.dtype) for y in ys]

    # The body is built here and not by `control.while_loop`, since only tracing it tells the outputs' types.
    carried = [e.less(constant(0), length), constant(0), *initial]
    with current().nested() as builder:
        inputs = _, count, *before = [builder.input(value.type) for value in carried]
        position = e.sub(length - 1, count) if reverse else count
        after, ys = step(before, [indexing.gather(x, [position]) for x in sequences])
        stacks = [builder.input(y.type.with_shape((length, *y.shape))) for y in ys]
        filled = [indexing.scatter(stack, [position], y) for stack, y in zip(stacks, ys, strict=True)]
        body = builder.finish([e.less(e.add(count, 1), length), e.add(count, 1), *after, *filled])
        body.inputs = [*inputs, *stacks, *builder.captured.values()]
    results = current().add(control.While(body), [*carried, *blank(ys), *builder.captured])
    return list(results[2 : len(carried)]), list(results[len(carried) :])


def _scan_in_python(
    f: Callable[[Any, Any], Any], init: Any, sequences: list[Any], structure: Structure, length: Any, reverse: bool
) -> tuple[Any, Any]:
    steps = len(sequences[0]) if length is None else operator.index(length)
    if steps < 0 or any(len(x) != steps for x in sequences):
        raise ShapeError(f"scan takes {steps} steps, but xs has lengths {[len(x) for x in sequences]}")
    carry, rows = _copied(init), []
    for position in reversed(range(steps)) if reverse else range(steps):
        carry, y = f(carry, structure.build(x[position] for x in sequences))
        rows.append(flatten(_copied(y), _is_numeric))
    if not rows:  # one step on zeros tells the outputs' types
        _, y = f(_copied(init), structure.build(np.zeros(x.shape[1:], x.dtype)[()] for x in sequences))
        rows.append(flatten(y, _is_numeric))
    columns = zip(*(leaves for leaves, _ in (rows[::-1] if reverse else rows)), strict=True)
    return carry, rows[0][1].build(np.stack(column)[:steps] for column in columns)


def _is_numeric(node: Any) -> bool:
    return is_number(node) or isinstance(node, Tracer | np.ndarray | np.generic)


def _copied(tree: Any) -> Any:
    leaves, structure = flatten(tree, _is_numeric)
    return structure.build(leaf.copy() if isinstance(leaf, np.ndarray) else leaf for leaf in leaves)


class _Slot(NamedTuple):
    dtype: DType
    weak: bool  # a Python number, which adopts the dtype of whatever else comes to stand here
    scalar: bool

    @classmethod
    def of(cls, leaf: Any) -> "_Slot":
        if is_number(leaf):
            return cls(np.dtype(python_type(leaf)), python_type(leaf) is not bool, True)
        return cls(leaf.dtype, False, isinstance(leaf, np.generic) or getattr(leaf, "is_scalar", False))

    def accepts(self, number: "_Slot") -> bool:
        return number.weak and (number.dtype == dtypes.i64 or self.dtype in dtypes.FLOATS) and self.dtype.kind != "b"


class _SlotWidenedError(Exception):
    """What was traced took a slot for a Python number, and must be traced again."""


class _Slots:
    """A tree that passes into or out of bodies, always with the same structure and dtypes."""

    def __init__(self, what: str) -> None:
        self.structure = Structure()
        self._what = what
        self._slots: list[_Slot] | None = None

    def pack(self, tree: Any) -> list[Value]:
        leaves, structure = flatten(tree, _is_numeric)
        found = list(map(_Slot.of, leaves))
        if self._slots is None:
            self.structure, self._slots = structure, found
        if structure != self.structure:
            raise ShapeError(f"{self._what} must have one structure, not {self.structure} and {structure}")
        joined = [self._join(old, new) for old, new in zip(self._slots, found, strict=True)]
        if joined != self._slots:
            self._slots = joined
            raise _SlotWidenedError
        return [as_value(leaf, slot.dtype) for leaf, slot in zip(leaves, joined, strict=True)]

    def _join(self, old: _Slot, new: _Slot) -> _Slot:
        if old.accepts(new) or (old.dtype == new.dtype and not old.weak):
            return old
        if new.accepts(old):
            return new
        names = dtypes.NAMES[old.dtype], dtypes.NAMES[new.dtype]
        raise ShapeError(f"{self._what} must have one dtype, not {names[0]} and {names[1]}")

    def unpack(self, values: Sequence[Value]) -> Any:
        def leaf(value: Value, slot: _Slot) -> Any:
            if slot.weak:
                return Weak(value)
            return Tracer.result(value, row_major=False) if slot.scalar else Tracer(value, row_major=False)

        return self.structure.build(map(leaf, values, self._slots or ()))


def _settled(build: Callable[[], T]) -> T:
    while True:
        try:
            return build()
        except _SlotWidenedError:
            continue


@contextmanager
def _control_op(name: str) -> Iterator[None]:
    """As `operation`, but an error inside a body keeps its own line."""
    inner = None
    try:
        with operation(name):
            try:
                yield
            except ProgramError as error:
                inner = error.call
                raise
    except ProgramError as error:
        error.call = inner or error.call
        raise
