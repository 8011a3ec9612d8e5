"""Prints a GPU's kernel IR as CUDA C, which needs no header."""

from importlib.resources import files

from zimt.codegen.c.scalars import ScalarPrinter
from zimt.kernel.ir import PURE_OPCODES, Module, Op, Type, Val
from zimt.shapes import dtypes

_NARROW_INDEX = Type(dtypes.i32)
_PARAMS_PER_LINE = 5
_WRAPPING = ("add", "sub", "mul", "shl")


def print_module(module: Module) -> str:
    helpers_first = sorted(module.functions.values(), key=lambda function: function.exported)
    kernels = [_KernelPrinter(function).definition() for function in helpers_first]
    preludes = ["prelude.cuh", *["tensor_cores.cuh"] * any("load_fragments(" in kernel for kernel in kernels)]
    texts = (files("zimt_templates").joinpath("cuda", name).read_text("ascii").strip() for name in preludes)
    return "\n\n".join(["/* Kernels that zimt made. */", *texts, *kernels]) + "\n"


class _KernelPrinter(ScalarPrinter):
    pure_opcodes = PURE_OPCODES | {"pack", "quick_exp2", "round_f16_pair", "round_bf16_pair"}
    reading_opcodes = ScalarPrinter.reading_opcodes | {"shared", "thread", "block"}

    def qualifiers(self) -> str:
        return 'extern "C" __global__' if self.function.exported else "static __device__ __noinline__"

    def header(self) -> str:
        """No two pointers of a kernel reach memory that it writes."""
        if not self.function.exported:
            return super().header()
        params = [
            f"{self.type_name(x.type)}{'__restrict__' * x.type.pointer} {self.text(x)}"
            for x in self.function.body.params
        ]
        lines = (", ".join(params[at : at + _PARAMS_PER_LINE]) for at in range(0, len(params), _PARAMS_PER_LINE))
        # Without the 1, the compiler would spill registers to fit more blocks on a multiprocessor.
        opening = f"{self.qualifiers()} void __launch_bounds__({self.function.threads}, 1) {self.function.name}("
        return opening + ",".join(f"\n        {line}" for line in lines) + ")"

    def type_name(self, type: Type) -> str:
        return f"vector<{Type(type.dtype)}, {type.lanes}>" if type.lanes > 1 else super().type_name(type)

    def arithmetic(self, opcode: str, type: Type, a: str, b: str) -> str:
        if type == _NARROW_INDEX and opcode in _WRAPPING:
            return f"{opcode.upper()}32({a}, {b})"
        return super().arithmetic(opcode, type, a, b)

    def intrinsic(self, op: Op) -> str:
        """Only the library's functions of floats have a name for each type."""
        is_overloaded = op.opcode not in PURE_OPCODES or op.opcode.endswith("_half")
        return self.call(op.opcode, op.operands) if is_overloaded else super().intrinsic(op)

    def print_thread(self, op: Op) -> str:
        return "threadIdx.x"

    def print_block(self, op: Op) -> str:
        return "blockIdx.x"

    def print_barrier(self, op: Op) -> str:
        return "__syncthreads()"

    def print_swap_lanes(self, op: Op, value: Val, distance: Val) -> str:
        return f"__shfl_xor_sync(~0u, {self.cast(value.type, value)}, {self.cast(_NARROW_INDEX, distance)})"

    def print_shift_lanes(self, op: Op, value: Val, distance: Val) -> str:
        return f"__shfl_up_sync(~0u, {self.cast(value.type, value)}, {self.text(distance)})"

    def print_shared(self, op: Op) -> None:
        (array,) = op.results
        self.line(f"__shared__ ALIGNED(16) {Type(array.dtype)} {self.name(array, 'shared')}[{op.detail}];")

    def print_load(self, op: Op, pointer: Val, mask: Val | None = None) -> str:
        return (
            f"*({self.type_name(op.results[0].type)} *){self.operand(pointer)}"
            if op.results[0].lanes > 1
            else f"*{self.operand(pointer)}"
        )

    def print_store(self, op: Op, pointer: Val, value: Val, mask: Val | None = None) -> str:
        place = f"*({self.type_name(value.type)} *)" if value.lanes > 1 else "*"
        return f"{place}{self.operand(pointer)} = {self.text(value)}"

    def print_offset(self, op: Op, pointer: Val, elements: Val) -> str:
        return self.infix(pointer, "+", elements)

    def print_pack(self, op: Op, *scalars: Val) -> str:
        element = Type(scalars[0].dtype)
        lanes = (
            self.cast(element, x) if x.dtype.itemsize < 4 or x.constant is not None else self.text(x) for x in scalars
        )
        return f"{self.type_name(op.results[0].type)}{{{{{', '.join(lanes)}}}}}"

    def print_extract(self, op: Op, vector: Val) -> str:
        return f"{self.operand(vector)}.lane[{op.detail}]"
