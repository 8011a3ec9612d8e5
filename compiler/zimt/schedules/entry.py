"""The entry function: binds symbols, checks them, places buffers and calls the kernels. No Python runs in it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

from zimt.errors import UnsupportedError
from zimt.kernel.abi import WORDS, Call
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.conversions import memory_dtype
from zimt.kernel.expr import Buffer
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.ir import Module, Type, Val
from zimt.kernel.program import (
    MOVED,
    NEW_CAPACITY,
    OLD_CAPACITY,
    Arena,
    Bind,
    Control,
    Launch,
    Program,
    Step,
    byte_size,
)
from zimt.kernel.scope import Scope
from zimt.kernel.target import Target
from zimt.ops.views import replaced
from zimt.shapes import Constraint, Dim, Shape, Symbol, dtypes, symbols_of
from zimt.shapes.dim import SEED, slope, terms_of
from zimt_runtime.signature import Check, Tie

_MOST_BYTES = 1 << 62
_GROWTH = 2
_FAILS = {"==": Val.ne, "!=": Val.eq, "<": Val.__ge__, "<=": Val.__gt__, ">": Val.__le__, ">=": Val.__lt__}


@dataclass
class Tables:
    """What a host must know of a program's code. Its versions for several CPUs share them."""

    checks: dict[Check, int] = field(default_factory=dict)
    weights: dict[Buffer, int] = field(default_factory=dict)


class Backend(NamedTuple):
    """How an entry function runs kernels."""

    schedules: Mapping[Style, Callable[[Kernel, Scope], None]]
    call: Callable[[Val, dict[Check, int]], Call] = Call


def lower(program: Program, target: Target, name: str, tables: Tables, backend: Backend) -> Module:
    b = FunctionBuilder(Module(), target, name, [WORDS])
    b.function.exported, b.function.hot = True, False
    call = backend.call(b.params[0], tables.checks)
    kernels = {kernel: (number, len(uses)) for number, (kernel, uses) in enumerate(program.kernels.items())}

    def run(chosen: Program) -> None:
        _Entry(chosen, call, tables.weights, kernels, backend)

    if bucket := program.bucket:
        matches = (b.load(call.input_field(at, "sizes") + axis).eq(size) for (at, axis), size in bucket.sizes.items())
        b.branch(reduce(Val.__and__, matches), partial(run, bucket.program), partial(run, program))
    else:
        run(program)
    return b.module


def _pointer_to(buffer: Buffer) -> Type:
    return Type(memory_dtype(buffer.type.dtype), pointer=True)


class _Entry:
    def __init__(
        self,
        program: Program,
        call: Call,
        weights: dict[Buffer, int],
        kernels: dict[Kernel, tuple[int, int]],
        backend: Backend,
    ) -> None:
        """`kernels` gives each one's number, and how often it is launched."""
        self.program, self.known, self.schedules = program, program.constraints, backend.schedules
        self.b, self.call, self.weights, self.kernels = call.b, call, weights, kernels
        self.pointers: dict[Buffer, Val] = {}
        self.scope = Scope(call, self.pointers, {})
        self.unchecked: list[Constraint] = self.known.residual()
        self.unsettled: list[tuple[Dim, Val, str, int | None]] = []  # a dim, its value, and whose axis it is
        self.arenas: list[Val] = []  # that are in use
        self.loose: dict[Buffer, Val] = {}  # the memory of resized values, which outlives the steps that fill it
        self.sizes_only = True  # no kernel has run yet
        if any(SEED in kernel.symbols for kernel in program.kernels):
            self.scope.bound[SEED] = call.draw_seed()
        self._bind_inputs()
        self._steps(program.steps, outermost=True)
        if self.unsettled:
            dim, _, owner, _ = self.unsettled[0]
            raise UnsupportedError(f"{owner} has the size {dim}, whose symbols no input gives on its own")

    # Symbols

    def _bind_inputs(self) -> None:
        tied_axes = {(tie.input, tie.axis) for tie in self.program.ties}
        for position, buffer in enumerate(self.program.inputs):
            self.pointers[buffer] = self.call.input_field(position, "data", _pointer_to(buffer))
            sizes = self.call.input_field(position, "sizes") if buffer.type.rank else None
            for axis, size in enumerate(buffer.type.shape):
                assert sizes is not None
                actual = self.b.load(sizes + axis)
                if (position, axis) in tied_axes:
                    self.scope.bound.setdefault(OLD_CAPACITY, actual)
                    length = self.b.load(self.call.length("before"))
                    actual = (length < 0).select(actual, length)
                self.unsettled.append((size, actual, buffer.name, axis))
            for axis, stride in enumerate(buffer.strides):
                for leaf in symbols_of(stride) - symbols_of(*buffer.type.shape) - {OLD_CAPACITY}:
                    in_bytes = self.b.load(self.call.input_field(position, "strides") + axis)
                    self.scope.bound[leaf] = in_bytes >> (buffer.type.dtype.itemsize.bit_length() - 1)
        self._settle()

    def _unbound(self, *dims: Dim) -> list[Symbol]:
        return [leaf for leaf in symbols_of(*dims) if leaf not in self.scope.bound]

    def _settle(self) -> None:
        """Each size binds the one symbol in it that is still free, or else is checked."""
        while True:
            waiting, self.unsettled = self.unsettled, []
            for dim, actual, owner, axis in waiting:
                subject = f"{owner}: the value is " if axis is None else f"{owner}: axis {axis} has size "
                free = self._unbound(dim)
                if not free:
                    shown = "" if isinstance(dim, int) else f" ({dim})"
                    texts = subject, ", but this model needs ", shown
                    self._expect(actual, "==", self.scope.dim(dim), texts)
                elif len(free) == 1 and isinstance(factor := slope(dim, free[0]), int):
                    self._solve(free[0], factor, dim, actual, owner, is_size=axis is not None)
                else:
                    self.unsettled.append((dim, actual, owner, axis))
            if len(self.unsettled) == len(waiting):
                break
        for fact in [fact for fact in self.unchecked if not self._unbound(fact.left, fact.right)]:
            self.unchecked.remove(fact)
            texts = f"{fact.origin}: {fact.reason}: ", " and ", f" (this model needs {fact})"
            self._expect(self.scope.dim(fact.left), fact.relation, self.scope.dim(fact.right), texts)

    def _solve(self, leaf: Symbol, factor: int, dim: Dim, actual: Val, owner: str, is_size: bool) -> None:
        multiple = actual - self.scope.dim(dim - factor * leaf.dim)
        self.scope.bound[leaf] = value = -multiple if factor == -1 else multiple // factor
        about = f"{owner}: {leaf.name} is "
        origin = self._origin_of(leaf)
        if abs(factor) > 1:
            texts = f"{owner}: {factor * leaf.dim} is ", f", but this model needs a multiple of {abs(factor)}{origin}"
            self._expect(multiple, "==", value * factor, texts)
        shown = value * leaf.divisor
        if leaf.low > (0 if is_size and dim == factor * leaf.dim else -math.inf):
            self._expect(
                shown, ">=", self.b.index(leaf.low * leaf.divisor), (about, ", but this model takes at least ", origin)
            )
        if leaf.high < math.inf:
            self._expect(
                shown, "<=", self.b.index(leaf.high * leaf.divisor), (about, ", but this model takes at most ", origin)
            )

    def _origin_of(self, leaf: Symbol) -> str:
        """The last op that said something about this symbol alone."""
        for fact in reversed(self.known.imposed):
            if fact.origin and {other.name for other in symbols_of(fact.left, fact.right)} == {leaf.name}:
                return f" (because of {fact.origin})"
        return ""

    def _expect(self, left: Val, relation: str, right: Val, texts: tuple[str, ...]) -> None:
        """The code that follows relies on this, if only not to divide by zero, so a failure ends the call."""
        with self.b.when(_FAILS[relation](left, right)):
            self.call.fail(Check(texts, self.sizes_only), left, right)
            for memory in *self.arenas, *self.loose.values():
                self.call.release(memory)
            self.b.statement("return")

    # Steps

    def _steps(self, steps: Sequence[Step], outermost: bool = False, given: Sequence[Buffer] = ()) -> None:
        outer = len(self.arenas)
        handed_on = [*given, *(x.initial for s in steps if isinstance(s, Control) for x in s.resized if x.initial)]
        for step in steps:
            self._place_loose(handed_on)
            if outermost and not (isinstance(step, Bind) and step.source in self.program.inputs):
                self._place_outputs()
            match step:
                case Arena():
                    self.arenas.append(self._allocate(step))
                case Launch():
                    self._launch(step)
                case Bind() if step.complaint:
                    complaint = (f"{step.subject}: {step.complaint}",)
                    self._expect(self._scalar(step.source), "==", self.scope.dim(step.dim), complaint)
                case Bind():
                    self.unsettled.append((self.known.resolve(step.dim), self._scalar(step.source), step.subject, None))
                    self._settle()
                case Control():
                    self._control(step)
        self._place_loose(handed_on)
        if outermost:
            self._place_outputs()
        while len(self.arenas) > outer:
            self.call.release(self.arenas.pop())

    def _place_loose(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            if buffer not in self.pointers and not self._unbound(*buffer.type.shape):
                self.loose[buffer] = self._allocate(Arena([[buffer]]))

    def _place_outputs(self) -> None:
        """As early as their sizes allow, so that a caller's wrong guess at them wastes no work."""
        ties = {tie.output: tie for tie in self.program.ties}
        for position, buffer in enumerate(self.program.outputs):
            if buffer not in self.pointers and not self._unbound(*buffer.type.shape):
                tie = ties.get(position)
                self.pointers[buffer] = self._place_cache(tie) if tie else self._place(position, buffer.type.shape)

    def _place(self, position: int, shape: Shape) -> Val:
        memory = self.call.place_output(position, [self.scope.dim(size) for size in shape])
        return memory.bitcast(_pointer_to(self.program.outputs[position]).dtype)

    def _place_cache(self, tie: Tie) -> Val:
        """In its input while a state has room there. Else anew, and for a state with as much again to spare."""
        b, bound = self.b, self.scope.bound
        past, present = self.program.inputs[tie.input], self.program.outputs[tie.output]
        before, after = (self.scope.dim(buffer.type.shape[tie.axis]) for buffer in (past, present))
        if NEW_CAPACITY not in bound:
            b.store(self.call.length("after"), after)
            self.appends_in_place = after <= b.load(self.call.length("room"))
            fresh = (b.load(self.call.length("before")) < 0).select(after, after * _GROWTH)
            bound[NEW_CAPACITY] = self.appends_in_place.select(bound[OLD_CAPACITY], fresh)
            bound[MOVED] = self.appends_in_place.select(0, before)
        shape = replaced(present.type.shape, tie.axis, NEW_CAPACITY.dim)
        return b.branch(self.appends_in_place, lambda: [self.pointers[past]], lambda: [self._place(tie.output, shape)])[
            0
        ]

    def _allocate(self, arena: Arena) -> Val:
        offsets, end = [], self.b.constant(0)
        for slot in arena.slots:
            size = self.b.constant(0)
            for needed in dict.fromkeys(map(byte_size, slot)):
                size = size.at_least(self.scope.dim(needed))
            offsets.append(end)
            end = end + size.round_up(self.call.alignment)
        sizes = dict.fromkeys(byte_size(buffer) for slot in arena.slots for buffer in slot)
        memory = self.call.allocate(self._may_overflow(sizes).select(_MOST_BYTES, end))
        for slot, offset in zip(arena.slots, offsets, strict=True):
            self.pointers.update({buffer: (memory + offset).bitcast(_pointer_to(buffer).dtype) for buffer in slot})
        return memory

    def _may_overflow(self, sizes: Iterable[Dim]) -> Val:
        """Judged in floating point, where a product cannot wrap round to a small number."""
        total = self.b.constant(0, Type(dtypes.f64))
        for monomial, coefficient in (term for size in sizes for term in terms_of(size).items()):
            factors = (self.scope.dim(atom.dim).to(dtypes.f64) for atom in monomial)
            total += reduce(Val.__mul__, factors, self.b.constant(coefficient, total.type))
        return total >= _MOST_BYTES

    def _pointers(self, buffers: Iterable[Buffer]) -> list[Val]:
        return [
            self.pointers[buffer]
            if buffer.data is None
            else self.call.weight(self.weights.setdefault(buffer, len(self.weights)), _pointer_to(buffer))
            for buffer in buffers
        ]

    def _launch(self, launch: Launch) -> None:
        """The host code of a kernel that is launched once stands in line."""
        kernel, self.sizes_only = launch.kernel, False
        number, uses = self.kernels[kernel]
        symbols, name = kernel.symbols, f"{kernel.style.value}{number}"
        self.b.module.lowering = name, f"Computes {', '.join(dict.fromkeys(launch.sources)) or 'a copy'}"
        arguments = [self.call.pointer, *self._pointers(launch.buffers), *(self.scope.bound[leaf] for leaf in symbols)]

        def schedule(b: FunctionBuilder, call: Val, *rest: Val) -> None:
            buffers = dict(zip(launch.arguments, rest, strict=False))
            bound = dict(zip(symbols, rest[len(buffers) :], strict=True))
            self.schedules[kernel.style](kernel, Scope(self.call.within(call), buffers, dict(bound.items())))

        if any(launch.arguments[store.buffer] in self.program.written for store in kernel.stores):
            self.call.settle()  # a call that fails leaves the caller's arrays as they were
        if uses == 1:
            schedule(self.b, *arguments)
            return
        function = self.b.helper(f"launch_{name}", [argument.type for argument in arguments], schedule)
        function.hot = False
        self.b.call(function, *arguments)

    def _scalar(self, buffer: Buffer) -> Val:
        (pointer,) = self._pointers([buffer])
        return self.call.read(pointer, is_there=buffer in self.program.inputs and self.sizes_only)

    def _control(self, step: Control) -> None:
        holds = self._scalar(step.condition).ne(0)
        self.sizes_only = False
        if len(step.bodies) == 2:
            handed = self.b.branch(holds, lambda: self._body(step, 0), lambda: self._body(step, 1))
        else:
            going, cells = Cell(holds), list(map(Cell, self._hand_on(x.initial for x in step.resized)))
            # The branch keeps the body's arithmetic from being lifted above the body's checks.
            with self.b.loop_while(going, cells), self.b.when(going.value, [going, *cells]):
                for cell, value in zip(cells, self._body(step, 0, [cell.value for cell in cells]), strict=True):
                    cell.value = value
                going.value = self._scalar(step.condition).ne(0)
            handed = [cell.value for cell in cells]
        if step.resized:
            self.arenas += self._take_over([x.result for x in step.resized], handed, step.subject)
            self._settle()

    def _body(self, step: Control, number: int, handed: Sequence[Val] = ()) -> list[Val]:
        outer, resolve = dict(self.scope.bound), self.known.resolve
        carried, given = [x.carried for x in step.resized if x.carried], [x.given[number] for x in step.resized]
        self.loose.update(zip(carried, self._take_over(carried, handed, step.subject), strict=True))
        facts = (
            replace(fact, left=resolve(fact.left), right=resolve(fact.right)) for fact in step.requirements[number]
        )
        self.unchecked += dict.fromkeys(facts)
        self._settle()
        self._steps(step.bodies[number], given=given)
        for buffer in carried:
            self.call.release(self.loose.pop(buffer))
        results = self._hand_on(given)
        self.scope.bound = outer
        return results

    def _hand_on(self, buffers: Iterable[Buffer | None]) -> list[Val]:
        """For each buffer its memory, and then its sizes."""
        return [x for one in buffers if one for x in (self.loose.pop(one), *map(self.scope.dim, one.type.shape))]

    def _take_over(self, buffers: Sequence[Buffer], handed: Sequence[Val], subject: str) -> list[Val]:
        """Puts the buffers in memory that was handed on, and gives that. Their sizes are yet to be settled."""
        values, blocks = iter(handed), []
        for buffer in buffers:
            blocks.append(next(values))
            self.pointers[buffer] = blocks[-1].bitcast(_pointer_to(buffer).dtype)
            self.unsettled += [(size, next(values), subject, axis) for axis, size in enumerate(buffer.type.shape)]
        return blocks
