"""Prints a function for a CPU, in the vector extensions of gcc and clang. Each vector fits a register."""

from zimt.codegen.c.helpers import Helpers
from zimt.codegen.c.instructions import LEAST_REGISTER_BYTES, size_of
from zimt.codegen.c.scalars import ScalarPrinter
from zimt.codegen.c.spelling import number
from zimt.kernel.ir import Function, Op, Type, Val
from zimt.shapes import dtypes


class VectorPrinter(ScalarPrinter):
    pure_opcodes = ScalarPrinter.pure_opcodes | {"min", "max", "add_multiple"}

    def __init__(self, function: Function, helpers: Helpers) -> None:
        self.helpers, self.target = helpers, helpers.target
        super().__init__(function)

    def qualifiers(self) -> str:
        return "static " * (not self.function.exported) + ("KERNEL" if self.function.hot else "HOST")

    def type_name(self, type: Type) -> str:
        return self.helpers.type_name(type)

    def literal(self, value: Val) -> str:
        if value.lanes == 1:
            return super().literal(value)
        lanes = value.constant if isinstance(value.constant, tuple) else (value.constant,)
        texts = [number(lane, value.dtype) for lane in lanes]
        if len(set(texts)) == 1:
            return self._splat(value.type, texts[0])
        return f"(({self.type_name(value.type)}){{{', '.join(texts)}}})"

    def intrinsic(self, op: Op) -> str:
        return super().intrinsic(op) if op.results[0].lanes == 1 else self._helper(op)

    def _helper(self, op: Op, opcode: str = "") -> str:
        result = op.results[0].type if op.results else None
        name = self.helpers.function(opcode or op.opcode, [operand.type for operand in op.operands], result)
        return self.call(name, op.operands)

    # Arithmetic

    def comparison(self, op: Op, a: Val, b: Val) -> str:
        if a.lanes == 1:
            return super().comparison(op, a, b)
        return self._helper(op) if self.target.avx512 else self.cast(op.results[0].type, super().comparison(op, a, b))

    def print_select(self, op: Op, condition: Val, chosen: Val, otherwise: Val) -> str:
        if condition.dtype == dtypes.boolean:
            return super().print_select(op, condition, chosen, otherwise)
        return self._helper(op)

    def print_fma(self, op: Op, a: Val, b: Val, addend: Val) -> str:
        """The instruction overwrites an operand, which had better be one that nothing else reads."""
        if addend.lanes > 1 and (self.live.is_fleeting(addend) or not self.live.is_fleeting(a)):
            return self._helper(op, "accumulate")
        return self.intrinsic(op)

    def print_convert(self, op: Op, x: Val) -> str:
        return super().print_convert(op, x) if x.lanes == 1 else self._helper(op)

    def print_bitcast(self, op: Op, x: Val) -> str:
        return super().print_bitcast(op, x) if x.lanes == 1 else self.cast(op.results[0].type, x)

    def _print_as_helper(self, op: Op, *operands: Val) -> str:
        return self._helper(op)

    print_from_half = print_to_half = print_mask_bits = print_scatter = _print_as_helper
    print_dot_u8 = print_dot_i8 = print_dot_bf16 = print_dot_i16 = _print_as_helper

    # Lanes

    def _splat(self, type: Type, scalar: str) -> str:
        return f"SPLAT({self.type_name(type)}, {scalar})"

    def print_splat(self, op: Op, x: Val) -> str:
        return self._splat(op.results[0].type, self.text(x))

    def print_shuffle(self, op: Op, first: Val, second: Val) -> str:
        if "avx2" in self.target.features and op.detail == tuple(range(2 * first.lanes)) and size_of(first.type) >= 4:
            return self._helper(op, "join")  # of which gcc would make a general permutation
        return f"SHUFFLE({self.text(first)}, {self.text(second)}, {', '.join(map(str, op.detail))})"

    def print_extract(self, op: Op, vector: Val) -> str:
        text = self.text(vector)
        return f"{text if text.isidentifier() else f'({text})'}[{op.detail}]"

    # Memory

    def print_load(self, op: Op, pointer: Val, mask: Val | None = None) -> str:
        return super().print_load(op, pointer, mask) if mask is None or op.results[0].lanes == 1 else self._helper(op)

    def print_store(self, op: Op, pointer: Val, value: Val, mask: Val | None = None) -> str:
        if mask is not None and value.lanes > 1:
            return self._helper(op)
        if op.detail == "streaming" and size_of(value.type) >= LEAST_REGISTER_BYTES:
            return self._helper(op, "stream")
        return super().print_store(op, pointer, value, mask)

    def print_prefetch(self, op: Op, pointer: Val) -> str:
        return f"PREFETCH({self.text(pointer)}, {op.detail})"

    def print_fence(self, op: Op) -> str:
        return "FENCE()"
