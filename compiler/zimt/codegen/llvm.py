"""Prints kernel IR as LLVM IR."""

import itertools
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

from zimt.kernel.ir import Block, Function, Module, Op, Type, Val
from zimt.kernel.target import CACHE_LINE, Target
from zimt.shapes import dtypes

# By the kind of the operands: float, signed, then unsigned or bool.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
}
_KIND_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_FLOAT_INTRINSICS = {"abs": "fabs", "round": "roundeven"} | {n: n for n in ("sqrt", "fma", "floor", "ceil", "trunc")}


def print_module(module: Module, target: Target, tuned_for: str) -> str:
    globals_: dict[str, str] = {}
    functions = [_FunctionPrinter(target, globals_).print(function) for function in module.functions.values()]
    attributes = f'nounwind "min-legal-vector-width"="{8 * target.vector_bytes}" "no-builtins" "tune-cpu"="{tuned_for}"'
    return "\n".join(
        [
            f'target triple = "{target.architecture}-unknown-linux-gnu"',
            *functions,
            *globals_.values(),
            f"attributes #0 = {{ {attributes} }}",
            f"attributes #1 = {{ {attributes} noinline optnone }}",
            "!0 = !{i32 1}",
        ]
    )


def _vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _bits(type: Type) -> int:
    return 1 if type.dtype == dtypes.boolean else 8 * type.dtype.itemsize


@cache
def _type(type: Type) -> str:
    if type.pointer:
        return "ptr"
    element = {32: "float", 64: "double"}[_bits(type)] if type.dtype.kind == "f" else f"i{_bits(type)}"
    return _vector(element, type.lanes)


def _suffix(type: Type) -> str:
    """A type as the names of intrinsics spell it."""
    return f"{f'v{type.lanes}' if type.lanes > 1 else ''}{'f' if type.dtype.kind == 'f' else 'i'}{_bits(type)}"


def _literal(value: Any, type: Type) -> str:
    element = Type(type.dtype)
    if type.pointer:
        return "null"
    if isinstance(value, tuple):
        return f"<{', '.join(f'{_type(element)} {_literal(lane, element)}' for lane in value)}>"
    if type.lanes > 1:
        return f"splat ({_type(element)} {_literal(value, element)})"
    if type.dtype.kind == "f":
        return f"0x{struct.pack('>d', value).hex()}"
    if type.dtype.kind == "b":
        return "true" if value else "false"
    return str(value)


class _FunctionPrinter:
    def __init__(self, target: Target, globals_: dict[str, str]) -> None:
        self.target, self.globals = target, globals_
        self.lines: list[str] = []
        self.names: dict[Val, str] = {}
        self.numbers = itertools.count()
        self.label = ""

    def print(self, function: Function) -> str:
        params = ", ".join(map(self.typed, function.body.params))
        linkage = "" if function.exported else "internal "
        self.lines.append(f"define {linkage}void @{function.name}({params}) #{int(not function.hot)} {{")
        self.start("start")
        self.block(function.body)
        return "\n".join([*self.lines, "  ret void", "}"])

    def name(self, value: Val) -> str:
        name = self.names.get(value)
        if name is None:
            name = f"%v{next(self.numbers)}" if value.constant is None else _literal(value.constant, value.type)
            self.names[value] = name
        return name

    def typed(self, value: Val) -> str:
        return f"{_type(value.type)} {self.name(value)}"

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def temporary(self, instruction: str) -> str:
        name = f"%t{next(self.numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def intrinsic(self, name: str, result: str, *arguments: tuple[str, str]) -> str:
        self.globals.setdefault(name, f"declare {result} @llvm.{name}({', '.join(type for type, _ in arguments)})")
        return f"call {result} @llvm.{name}({', '.join(map(' '.join, arguments))})"

    def argument(self, value: Val) -> tuple[str, str]:
        return _type(value.type), self.name(value)

    def block(self, block: Block) -> None:
        for op in block.ops:
            instruction = self.instruction(op)
            if instruction:
                self.lines.append(f"  {self.name(op.results[0])} = {instruction}" if op.results else f"  {instruction}")

    def instruction(self, op: Op) -> str | None:
        if op.opcode in _INSTRUCTIONS:
            a, b = op.operands
            return f"{_INSTRUCTIONS[op.opcode][_KIND_COLUMN[a.dtype.kind]]} {self.typed(a)}, {self.name(b)}"
        if op.opcode in _FLOAT_INTRINSICS:
            type = op.results[0].type
            name = f"{_FLOAT_INTRINSICS[op.opcode]}.{_suffix(type)}"
            return self.intrinsic(name, _type(type), *map(self.argument, op.operands))
        return getattr(self, f"print_{op.opcode}")(op, *op.operands)  # type: ignore[no-any-return]

    # Arithmetic

    def print_neg(self, op: Op, x: Val) -> str:
        return (
            f"fneg {self.typed(x)}" if x.dtype.kind == "f" else f"sub {_type(x.type)} zeroinitializer, {self.name(x)}"
        )

    def print_select(self, op: Op, *operands: Val) -> str:
        return f"select {', '.join(map(self.typed, operands))}"

    def print_bitcast(self, op: Op, x: Val) -> str | None:
        if _type(x.type) == _type(op.results[0].type):
            self.names[op.results[0]] = self.name(x)
            return None
        return f"bitcast {self.typed(x)} to {_type(op.results[0].type)}"

    def print_convert(self, op: Op, x: Val) -> str | None:
        source, result = x.type, op.results[0].type
        conversion = f"{self.typed(x)} to {_type(result)}"
        widens = _bits(result) > _bits(source)
        match source.dtype.kind, result.dtype.kind:
            case "f", "f":
                return f"{'fpext' if widens else 'fptrunc'} {conversion}"
            case "f", kind:
                converted = self.temporary(f"{'fptosi' if kind == 'i' else 'fptoui'} {conversion}")
                return f"freeze {_type(result)} {converted}"
            case kind, "f":
                return f"{'sitofp' if kind == 'i' else 'uitofp'} {conversion}"
        if _bits(result) == _bits(source):
            return self.print_bitcast(op, x)
        return f"{('sext' if source.dtype.kind == 'i' else 'zext') if widens else 'trunc'} {conversion}"

    def print_from_half(self, op: Op, bits: Val) -> str:
        half = _vector("half", bits.lanes)
        return f"fpext {half} {self.temporary(f'bitcast {self.typed(bits)} to {half}')} to {_type(op.results[0].type)}"

    def print_to_half(self, op: Op, x: Val) -> str:
        half = _vector("half", x.lanes)
        return f"bitcast {half} {self.temporary(f'fptrunc {self.typed(x)} to {half}')} to {_type(op.results[0].type)}"

    def avx512(self, instruction: str, x: Val, *others: tuple[str, str]) -> str:
        name = f"x86.avx512.mask.{instruction}.{'ps' if x.dtype == dtypes.f32 else 'pd'}.512"
        every_lane, current_rounding = (f"i{x.lanes}", "-1"), ("i32", "4")
        source = self.argument(x)
        return self.intrinsic(name, _type(x.type), source, *others, source, every_lane, current_rounding)

    def print_scale(self, op: Op, x: Val, exponent: Val) -> str:
        return self.avx512("scalef", x, self.argument(exponent))

    def print_mantissa(self, op: Op, x: Val) -> str:
        nan_if_negative = "i32", "8"
        return self.avx512("getmant", x, nan_if_negative)

    def print_exponent(self, op: Op, x: Val) -> str:
        return self.avx512("getexp", x)

    def print_lookup(self, op: Op, index: Val) -> str:
        """The table fills one register or two."""
        type, lanes = op.results[0].type, index.lanes
        low, *high = (
            (_type(type), _literal(op.detail[at : at + lanes], type)) for at in range(0, len(op.detail), lanes)
        )
        single = type.dtype == dtypes.f32
        name = f"vpermi2var.{'ps' if single else 'pd'}" if high else f"permvar.{'sf' if single else 'df'}"
        return self.intrinsic(f"x86.avx512.{name}.512", _type(type), low, self.argument(index), *high)

    def words_as(self, element: str, count: int, *vectors: Val) -> list[tuple[str, str]]:
        type = _vector(element, count * vectors[0].lanes)
        return [(type, self.temporary(f"bitcast {self.typed(vector)} to {type}")) for vector in vectors]

    def print_dot_u8(self, op: Op, a: Val, b: Val, total: Val) -> str:
        name = f"x86.avx512.vpdpbusd.{32 * total.lanes}"
        return self.intrinsic(name, _type(total.type), *map(self.argument, (total, a, b)))

    def print_dot_i8(self, op: Op, a: Val, b: Val, total: Val) -> str:
        name = "aarch64.neon.sdot.v4i32.v16i8"
        return self.intrinsic(name, _type(total.type), self.argument(total), *self.words_as("i8", 4, b, a))

    def print_dot_bf16(self, op: Op, a: Val, b: Val, total: Val) -> str:
        name = "x86.avx512bf16.dpbf16ps.512"
        return self.intrinsic(name, _type(total.type), self.argument(total), *self.words_as("bfloat", 2, a, b))

    def print_dot_i16(self, op: Op, a: Val, b: Val) -> str:
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[a.lanes]
        return self.intrinsic(f"x86.{name}", _type(a.type), *self.words_as("i16", 2, a, b))

    # Lanes

    def print_splat(self, op: Op, x: Val) -> str:
        vector, lanes = _type(op.results[0].type), op.results[0].lanes
        first = self.temporary(f"insertelement {vector} poison, {self.typed(x)}, i32 0")
        return f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"

    def print_shuffle(self, op: Op, first: Val, second: Val) -> str:
        picks = Type(dtypes.i32, len(op.detail))
        return f"shufflevector {self.typed(first)}, {self.typed(second)}, {_type(picks)} {_literal(op.detail, picks)}"

    def print_extract(self, op: Op, vector: Val) -> str:
        return f"extractelement {self.typed(vector)}, i32 {op.detail}"

    def print_mask_bits(self, op: Op, mask: Val) -> str:
        bits = f"bitcast {self.typed(mask)} to i{mask.lanes}"
        return bits if mask.lanes == 64 else f"zext i{mask.lanes} {self.temporary(bits)} to i64"

    def print_bits_mask(self, op: Op, bits: Val) -> str:
        lanes = op.results[0].lanes
        low = self.name(bits) if lanes == 64 else self.temporary(f"trunc {self.typed(bits)} to i{lanes}")
        return f"bitcast i{lanes} {low} to <{lanes} x i1>"

    # Memory

    def print_offset(self, op: Op, pointer: Val, elements: Val) -> str:
        return f"getelementptr {_type(Type(pointer.dtype))}, {self.typed(pointer)}, {self.typed(elements)}"

    def print_address_bits(self, op: Op, pointer: Val) -> str:
        return f"ptrtoint {self.typed(pointer)} to i64"

    def masked(self, access: str, data: Type, pointers: str, mask: Val | None, stored: Val | None = None) -> str:
        scattered = access in ("gather", "scatter")
        name = f"masked.{access}.{_suffix(data)}.{f'v{data.lanes}' * scattered}p0"
        place = _vector("ptr", data.lanes if scattered else 1), f"align {data.dtype.itemsize} {pointers}"
        lanes = _vector("i1", data.lanes), "splat (i1 true)" if mask is None else self.name(mask)
        if stored is None:
            return self.intrinsic(name, _type(data), place, lanes, (_type(data), "zeroinitializer"))
        return self.intrinsic(name, "void", self.argument(stored), place, lanes)

    def print_load(self, op: Op, pointer: Val, mask: Val | None = None) -> str:
        type = op.results[0].type
        if mask is None:
            return f"load {_type(type)}, {self.typed(pointer)}, align {pointer.dtype.itemsize}"
        return self.masked("load", type, self.name(pointer), mask)

    def print_store(self, op: Op, pointer: Val, value: Val, mask: Val | None = None) -> str:
        if mask is not None:
            return self.masked("store", value.type, self.name(pointer), mask, value)
        size = pointer.dtype.itemsize
        alignment = f"{min(size * value.lanes, CACHE_LINE)}, !nontemporal !0" if op.detail == "streaming" else size
        return f"store {self.typed(value)}, {self.typed(pointer)}, align {alignment}"

    def print_gather(self, op: Op, pointer: Val, offsets: Val, mask: Val | None = None) -> str:
        return self.masked("gather", op.results[0].type, self.temporary(self.print_offset(op, pointer, offsets)), mask)

    def print_scatter(self, op: Op, pointer: Val, offsets: Val, value: Val, mask: Val | None = None) -> str:
        return self.masked("scatter", value.type, self.temporary(self.print_offset(op, pointer, offsets)), mask, value)

    def print_local(self, op: Op) -> str:
        element = Type(op.results[0].dtype)
        size = op.detail * element.dtype.itemsize
        return f"alloca {_type(element)}, i32 {op.detail}, align {CACHE_LINE if size >= 4 * CACHE_LINE else 8}"

    def print_table(self, op: Op) -> None:
        element = Type(op.results[0].dtype)
        name = self.names[op.results[0]] = f"@table{len(self.globals)}"
        entries = _literal(op.detail, element)[1:-1]
        self.globals[name] = f"{name} = private constant [{len(op.detail)} x {_type(element)}] [{entries}]"

    def print_prefetch(self, op: Op, pointer: Val) -> str:
        read, locality, data = (("i32", str(n)) for n in (0, 4 - op.detail, 1))
        return self.intrinsic("prefetch.p0", "void", self.argument(pointer), read, locality, data)

    def print_fence(self, op: Op) -> str:
        return self.intrinsic("x86.sse.sfence", "void") if self.target.x86 else "fence release"

    # Control

    def print_address(self, op: Op) -> None:
        self.names[op.results[0]] = f"@{op.detail}"

    def print_call(self, op: Op, *arguments: Val) -> str:
        return f"call void @{op.detail}({', '.join(map(self.typed, arguments))})"

    def print_call_pointer(self, op: Op, function: Val, *arguments: Val) -> str:
        result = _type(op.results[0].type) if op.results else "void"
        return f"call {result} {self.name(function)}({', '.join(map(self.typed, arguments))})"

    def phis(self, values: Sequence[Val], *edges: tuple[Sequence[str], str]) -> list[str]:
        return [
            f"  {self.name(value)} = phi {_type(value.type)} "
            + ", ".join(f"[{sources[position]}, %{label}]" for sources, label in edges)
            for position, value in enumerate(values)
        ]

    def print_if(self, op: Op, condition: Val) -> None:
        stem = f"if{next(self.numbers)}"
        self.lines.append(f"  br {self.typed(condition)}, label %{stem}.0, label %{stem}.1")
        edges = []
        for position, block in enumerate(op.blocks):
            self.start(f"{stem}.{position}")
            self.block(block)
            edges.append(([self.name(value) for value in block.yields], self.label))
            self.lines.append(f"  br label %{stem}.end")
        self.start(f"{stem}.end")
        self.lines += self.phis(op.results, *edges)

    def print_return(self, op: Op) -> None:
        self.lines.append("  ret void")
        self.start(f"unreached{next(self.numbers)}")

    def print_for(self, op: Op, start: Val, stop: Val, step: Val, *initial: Val) -> None:
        enters = self.temporary(f"icmp slt {self.typed(start)}, {self.name(stop)}")
        self.loop(op, enters, [start, *initial], (stop, step))

    def print_while(self, op: Op, *initial: Val) -> None:
        self.loop(op, self.name(initial[0]), initial, None)

    def loop(self, op: Op, enters: str, initial: Sequence[Val], counting: tuple[Val, Val] | None) -> None:
        """Tested once before it and then at its foot, the form that LLVM's back end expects."""
        (body,) = op.blocks
        stem, before = f"loop{next(self.numbers)}", self.label
        self.lines.append(f"  br i1 {enters}, label %{stem}, label %{stem}.end")
        self.start(stem)
        head = len(self.lines)
        self.block(body)
        first, following = [self.name(value) for value in initial], [self.name(value) for value in body.yields]
        if counting:
            following.insert(0, self.temporary(f"add nsw {self.typed(body.params[0])}, {self.name(counting[1])}"))
        repeats = self.temporary(f"icmp slt i64 {following[0]}, {self.name(counting[0])}") if counting else following[0]
        self.lines.append(f"  br i1 {repeats}, label %{stem}, label %{stem}.end")
        foot, counters = self.label, int(counting is not None)
        self.lines[head:head] = self.phis(body.params, (first, before), (following, foot))
        self.start(f"{stem}.end")
        self.lines += self.phis(op.results, (first[counters:], before), (following[counters:], foot))
