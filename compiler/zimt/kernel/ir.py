"""Kernel IR: structured SSA with explicit vectors. Every decision is made by the time it is printed.

Pure ops
    add sub mul div rem neg      integer div and rem truncate; the divisor is never 0, nor a signed -1
    and or xor shl shr           shr is arithmetic on signed types; counts are below the width
    eq ne lt le select           ne is true for NaN, the others false
    abs sqrt fma floor ceil trunc round
    convert bitcast splat shuffle extract
    mask_bits bits_mask          a bool vector as the low bits of an integer, and back
    from_half to_half            float16 bits and float32, on targets that convert them
    scale lookup                 x * 2**floor(n), and table[index % len(table)]; on whole AVX-512 registers
    mantissa exponent            in [1, 2) or NaN below 0, and floor(log2(abs(x))); on whole AVX-512 registers
    dot_u8 dot_i8 dot_bf16       c + the dot product of the numbers in each word of a and b; b's bytes are signed
    dot_i16                      the same without c. These four take whole registers, on targets that have them
    offset address_bits          pointer + elements, and a pointer as an integer
Memory
    load store gather scatter    with an optional mask; masked-off lanes touch nothing and load as 0
    local table prefetch fence
Control
    for while if                 their blocks take and yield the carried values
    call call_pointer address return
On a GPU, where a vector is only loaded, stored or multiplied whole
    thread block                 the thread's number in its block, and the block's
    shared barrier fail          memory of the block; waiting for the block; reporting a fault
    swap_lanes shift_lanes       the value of the warp's lane number (own ^ n), and (own - n)
    pack quick_exp2              a vector of scalars, and the hardware's 2**x
    load_fragments load_transposed_fragments mma_f16 mma_bf16 round_f16_pair round_bf16_pair
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

if TYPE_CHECKING:
    from zimt.kernel.builder import FunctionBuilder

DOT_OPCODES = frozenset({"dot_u8", "dot_i8", "dot_bf16", "dot_i16"})
PURE_OPCODES = DOT_OPCODES | frozenset(
    {"add", "sub", "mul", "div", "rem", "neg", "and", "or", "xor", "shl", "shr", "eq", "ne", "lt", "le", "select"}
    | {"abs", "sqrt", "fma", "floor", "ceil", "trunc", "round", "convert", "bitcast", "splat", "shuffle", "extract"}
    | {"mask_bits", "bits_mask", "from_half", "to_half", "scale", "lookup", "mantissa", "exponent"}
    | {"offset", "address_bits"}
)


class Type(NamedTuple):
    dtype: DType  # of what it points to, for a pointer
    lanes: int = 1
    pointer: bool = False

    def __repr__(self) -> str:
        return dtypes.NAMES[self.dtype] + (f"x{self.lanes}" if self.lanes > 1 else "") + "*" * self.pointer


INDEX = Type(dtypes.i64)
BYTES = Type(dtypes.u8, pointer=True)


class Val:
    """An SSA value. In its operators, numbers become constants and scalars are repeated across lanes."""

    __slots__ = ("block", "builder", "constant", "type")

    def __init__(self, builder: FunctionBuilder, type: Type, block: Block, constant: Any = None) -> None:
        self.builder, self.type, self.block = builder, type, block
        self.constant = constant  # a number for all lanes, or a tuple with one for each

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes

    def __bool__(self) -> bool:
        raise TypeError("a kernel value has no truth while compiling")

    def __add__(self, other: Operand) -> Val:
        return self.builder.offset(self, other) if self.type.pointer else self.builder.binary("add", self, other)

    def __sub__(self, other: Operand) -> Val:
        return self.builder.binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Val:
        return self.builder.binary("sub", other, self)

    def __mul__(self, other: Operand) -> Val:
        return self.builder.binary("mul", self, other)

    def __truediv__(self, other: Operand) -> Val:
        return self.builder.binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Val:
        return self.builder.binary("div", other, self)

    def __mod__(self, other: Operand) -> Val:
        return self.builder.binary("rem", self, other)

    def __and__(self, other: Operand) -> Val:
        return self.builder.binary("and", self, other)

    def __or__(self, other: Operand) -> Val:
        return self.builder.binary("or", self, other)

    def __xor__(self, other: Operand) -> Val:
        return self.builder.binary("xor", self, other)

    def __lshift__(self, other: Operand) -> Val:
        return self.builder.binary("shl", self, other)

    def __rshift__(self, other: Operand) -> Val:
        return self.builder.binary("shr", self, other)

    __radd__, __rmul__, __floordiv__, __rfloordiv__ = __add__, __mul__, __truediv__, __rtruediv__

    def __neg__(self) -> Val:
        return self.unary("neg")

    def __invert__(self) -> Val:
        return self ^ (True if self.dtype == dtypes.boolean else -1)

    def __lt__(self, other: Operand) -> Val:
        return self.builder.compare("lt", self, other)

    def __le__(self, other: Operand) -> Val:
        return self.builder.compare("le", self, other)

    def __gt__(self, other: Operand) -> Val:
        return self.builder.compare("lt", other, self)

    def __ge__(self, other: Operand) -> Val:
        return self.builder.compare("le", other, self)

    def eq(self, other: Operand) -> Val:
        return self.builder.compare("eq", self, other)

    def ne(self, other: Operand) -> Val:
        return self.builder.compare("ne", self, other)

    def unary(self, opcode: str) -> Val:
        return self.builder.pure(opcode, self.type, self)

    def fma(self, factor: Operand, addend: Operand) -> Val:
        """self * factor + addend, rounded once where the target has an instruction for that."""
        a, b, c = self.builder.unify(self, factor, addend)
        return a.exact_fma(b, c) if self.builder.target.has_fma else a * b + c

    def exact_fma(self, factor: Operand, addend: Operand) -> Val:
        """The product is never rounded. For float64 on a target without the instruction, that takes a library call."""
        a, b, c = self.builder.unify(self, factor, addend)
        if a.dtype == dtypes.f32 and not self.builder.target.has_fma:
            return (a.to(dtypes.f64) * b.to(dtypes.f64) + c.to(dtypes.f64)).to(a.dtype)
        return self.builder.pure("fma", a.type, a, b, c)

    def select(self, chosen: Operand, otherwise: Operand) -> Val:
        return self.builder.select(self, chosen, otherwise)

    def at_least(self, low: Operand) -> Val:
        """One instruction. A NaN in self stays, and one in the bound is ignored."""
        return (self < low).select(low, self)

    def at_most(self, high: Operand) -> Val:
        return (self > high).select(high, self)

    def parts(self, size: Operand) -> Val:
        """How many parts of a positive size cover this count."""
        if isinstance(size, Val) and size.constant is not None:
            size = size.constant
        if self.constant is not None and not isinstance(size, Val):
            return self.builder.constant(-(-self.constant // size))
        return (self + (size - 1)).unsigned_div(size)

    def unsigned_div(self, divisor: Operand) -> Val:
        """Of indices that are not negative, which is quicker."""
        unsigned = dtypes.u64 if self.dtype == dtypes.i64 else dtypes.u32
        a, b = (x.bitcast(unsigned) for x in self.builder.unify(self, divisor))
        if isinstance(a.constant, int) and isinstance(b.constant, int) and b.constant:
            return self.builder.constant(a.constant // b.constant, self.type)
        return (a // b).bitcast(self.dtype)

    def round_up(self, multiple: int) -> Val:
        return self.parts(multiple) * multiple

    def to(self, dtype: DType) -> Val:
        """C's conversion. A float that is out of an integer type's range gives some value."""
        if dtype == self.dtype:
            return self
        return self.ne(0) if dtype == dtypes.boolean else self.builder.pure("convert", Type(dtype, self.lanes), self)

    def bitcast(self, dtype: DType) -> Val:
        if dtype == self.dtype:
            return self
        if isinstance(self.constant, int) and dtype.kind in "iu":
            return self.builder.constant(self.constant, self.type._replace(dtype=dtype))
        return self.builder.pure("bitcast", self.type._replace(dtype=dtype), self)

    def any(self) -> Val:
        return self if self.lanes == 1 else self.builder.pure("mask_bits", Type(dtypes.u64), self).ne(0)


Operand: TypeAlias = Val | float


@dataclass(slots=True, eq=False)
class Op:
    opcode: str
    operands: tuple[Val, ...]
    results: tuple[Val, ...] = ()
    detail: Any = None
    blocks: tuple[Block, ...] = ()


@dataclass(slots=True, eq=False)
class Block:
    depth: int = 0
    params: tuple[Val, ...] = ()
    ops: list[Op] = field(default_factory=list)
    yields: tuple[Val, ...] = ()


@dataclass(eq=False)
class Function:
    name: str  # made by the compiler, never by a user
    body: Block
    exported: bool = False
    hot: bool = True  # worth the back end's time
    threads: int = 0  # of a GPU kernel: the most that a block may have
    note: str = ""  # for whoever reads the printed code; it may hold a user's text


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    lowering: tuple[str, str] = ("task", "")  # the name and the note of the kernel that is being scheduled

    def __str__(self) -> str:
        from zimt.kernel.printer import format_function

        return "\n\n".join(map(format_function, self.functions.values()))
