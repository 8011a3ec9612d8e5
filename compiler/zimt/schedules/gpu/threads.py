"""Launching a kernel, the width of its indices, and what the threads of a block do together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import add, mul
from typing import Any, NamedTuple

from zimt.kernel.abi import Call
from zimt.kernel.builder import Cell, FunctionBuilder, kernel_builder
from zimt.kernel.expr import Axis, Indirect
from zimt.kernel.fused import Kernel
from zimt.kernel.ir import Operand, Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.gpu.host import services
from zimt.shapes import Dim, Symbol, dtypes, product
from zimt.shapes.dim import Atom, leaves_of, terms_of
from zimt_runtime.signature import Check

WARP = 32
BLOCK = 256
FULL_GPU = 1 << 18  # threads that keep a large GPU busy
MOST_32_BIT_INDEX = 1 << 30  # which leaves room for threads that start past the end


class Threads(Call):
    """A kernel as one of its threads sees it. Values of the host code become its parameters as they are used."""

    def __init__(self, host: Scope, b: FunctionBuilder) -> None:
        self.host, self.b, self.checks = host, b, host.call.checks
        self.passed: dict[Val, Val] = {}
        self._fault_record: Val | None = None
        self._exchange: Val | None = None
        self.thread, self.block = (b.effect(name, b.index_type) for name in ("thread", "block"))
        pointers = {buffer: self.get(pointer) for buffer, pointer in host.pointers.items()}
        self.scope = Scope(self, pointers, {leaf: self.get(value) for leaf, value in host.bound.items()})

    def get(self, value: Val) -> Val:
        """A narrow index is the low half of the host's word."""
        b = self.b
        type = b.index_type if value.type == self.host.b.index_type else value.type
        if value.constant is not None:
            return b.constant(value.constant, type)
        if value.dtype == dtypes.boolean:
            return self.get(value.to(dtypes.i64)).ne(0)
        if value not in self.passed:
            self.passed[value] = Val(b, type, b.function.body)
            b.function.body.params += (self.passed[value],)
        return self.passed[value]

    def fail(self, check: Check, first: Operand, second: Operand) -> None:
        if self._fault_record is None:
            self._fault_record = self.get(services(self.host).fault_record())
        self.b.statement("fail", self._fault_record, *map(self.b.index, (self._status_of(check), first, second)))

    def barrier(self) -> None:
        self.b.statement("barrier")

    def from_lane(self, opcode: str, value: Val, distance: Operand) -> Val:
        """`swap_lanes` or `shift_lanes`. The whole warp must take part."""
        moved = value if value.dtype.itemsize >= 4 else value.to(dtypes.i32)
        return self.b.effect(opcode, moved.type, moved, self.b.index(distance)).to(value.dtype)

    def warp_total(self, value: Val, combine: Callable[[Val, Val], Val], stride: Val, span: Val) -> Val:
        """Over the lanes that are a multiple of `stride` apart within an aligned `span`. Both are powers of two."""
        if stride.constant is not None and span.constant is not None:
            for bit in range(stride.constant.bit_length() - 1, span.constant.bit_length() - 1):
                value = combine(value, self.from_lane("swap_lanes", value, 1 << bit))
            return value
        total, distance, going = Cell(value), Cell(stride), Cell(stride < span)
        with self.b.loop_while(going, [total, distance]):
            total.value = combine(total.value, self.from_lane("swap_lanes", total.value, distance.value))
            distance.value *= 2
            going.value = distance.value < span
        return total.value

    def total(self, value: Val, combine: Callable[[Val, Val], Val], stride: Val, span: Val) -> Val:
        """As `warp_total`, for a span of up to the whole block, all of which must take part."""
        b = self.b
        total = Cell(self.warp_total(value, combine, stride, span.at_most(WARP)))
        step = stride.at_least(WARP)
        if (span > step).constant is False:
            return total.value
        if self._exchange is None:
            self._exchange = b.local(dtypes.u64, b.function.threads, "shared")
        slots = self._exchange.bitcast(value.dtype)
        with b.when(span > step, [total]):
            b.store(slots + self.thread, total.value)
            self.barrier()
            first = slots + ((self.thread & -span) + (self.thread & (step - 1)))
            total.value = b.load(first)
            with b.loop(step, span, step, [total]) as other:
                total.value = combine(total.value, b.load(first + other))
            self.barrier()
        return total.value


@contextmanager
def launch(
    host: Scope, blocks: Val, index_bytes: int = 8, threads: Operand = BLOCK, most_threads: int = BLOCK
) -> Iterator[Threads]:
    """What is built inside goes to a kernel, which the host then launches."""
    call = services(host)
    module = call.gpu.module
    module.lowering = host.b.module.lowering
    b = kernel_builder(module, replace(call.gpu.target, index_bytes=index_bytes), [])
    b.function.exported, b.function.threads = True, most_threads
    block = Threads(host, b)
    yield block
    call.launch_kernel(b.function, blocks, threads, list(block.passed))


class Group(NamedTuple):
    """A power of two of threads."""

    bits: Val

    @classmethod
    def covering(cls, count: Val, most: "Group | int") -> "Group":
        """The least that reaches the count, or else the most."""
        bits = count.builder.constant(0)
        for bit in range((most if isinstance(most, int) else BLOCK).bit_length() - 1):
            bits = (count > 1 << bit).select(bit + 1, bits)
        return cls(bits if isinstance(most, int) else bits.at_most(most.bits))

    @property
    def size(self) -> Val:
        return self.bits.builder.constant(1) << self.bits

    @property
    def rest_of_block(self) -> "Group":
        return Group(BLOCK.bit_length() - 1 - self.bits)

    def within(self, threads: Threads) -> "Group":
        return Group(threads.get(self.bits))

    def split(self, number: Val) -> tuple[Val, Val]:
        """The number of a thread's group, and its own in that."""
        return number >> self.bits, number & (self.size - 1)


def by_index_width(kernel: Kernel, host: Scope, emit: Callable[[int], None]) -> None:
    """`emit` takes the bytes of an index. 32 bits are quicker, and are used whenever the sizes allow."""
    host.b.branch(fits_32_bits(kernel, host), partial(emit, 4), partial(emit, 8))


def fits_32_bits(kernel: Kernel, host: Scope) -> Val:
    b = host.b
    inner = (
        axis.extent for expr in kernel.exprs for dim in expr.dims for axis in leaves_of(dim) if isinstance(axis, Axis)
    )
    dims = list(dict.fromkeys([product(axis.extent for axis in kernel.axes), *inner, *kernel.dims]))
    if _Reach(lambda leaf: max(-leaf.low, leaf.high, 1), float, max).of_all(dims) < MOST_32_BIT_INDEX:
        return b.constant(True, Type(dtypes.boolean))
    reach = _Reach(
        lambda leaf: host.bound[leaf].to(dtypes.f64).unary("abs").at_least(1),
        partial(b.constant, of_type=Type(dtypes.f64)),
        Val.at_least,
    )
    return reach.of_all(dims) < MOST_32_BIT_INDEX  # type: ignore[no-any-return]


class _Reach(NamedTuple):
    """Bounds the size of all that computing a dim passes through, on floats while compiling or on the host's values."""

    of_symbol: Callable[[Symbol], Any]
    number: Callable[[int], Any]
    larger: Callable[[Any, Any], Any]

    def of_all(self, dims: list[Dim]) -> Any:
        return reduce(self.larger, map(self.of, dims))

    def of(self, dim: Dim) -> Any:
        terms = (
            reduce(mul, map(self._of_atom, atoms), self.number(abs(factor))) for atoms, factor in terms_of(dim).items()
        )
        return reduce(add, terms, self.number(0))

    def _of_atom(self, atom: Atom) -> Any:
        if isinstance(atom, Symbol):
            return self.of_symbol(atom)
        if isinstance(atom, Axis):
            return self.of(atom.extent)
        return self.of_all(list(atom.expr.dims if isinstance(atom, Indirect) else atom.parts))
