"""Prints scalars, memory and control flow in what C and C++ have in common.

The output leans on a prelude, which each dialect writes in its own way:
    bool, i8 ... u64, f32, f64, pointer    the types; `pointer` is void *
    ADD SUB MUL SHL SHR (a, b)             on i64, wrapping
    AT(T, p, n)                            p + n, wherever that lies
    LOAD(T, p), STORE(T, p, x)             whichever type the memory was last accessed with
    BITCAST(To, From, x), TRUNCATE(T, x)   TRUNCATE turns any float into some integer of 32 or 64 bits
    INF, ALIGNED(bytes)
    abs_f32, sqrt_f64, ...                 and likewise fma, floor, ceil, trunc and round
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from zimt.codegen.c.liveness import Liveness
from zimt.codegen.c.spelling import Compound, comment, integers_like, number
from zimt.kernel.ir import INDEX, PURE_OPCODES, Block, Function, Op, Type, Val
from zimt.kernel.target import CACHE_LINE
from zimt.shapes import dtypes

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}
ARITHMETIC |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_LOGIC = {"and": "&&", "or": "||", "xor": "!="}
_MAY_OVERFLOW = ("add", "sub", "mul", "shl")
_LONGEST_INLINED = 56


class ScalarPrinter(ABC):
    """Prints one function.

    `print_<opcode>(op, *operands)` gives the result's expression or, for an op without one, a statement. It gives
    None if it wrote its own lines. An opcode with no such method goes to `intrinsic`.
    """

    pure_opcodes = PURE_OPCODES  # these may be dropped, or moved to where they are read
    reading_opcodes = frozenset({"load", "gather", "local", "table", "address"})  # these may be dropped

    def __init__(self, function: Function) -> None:
        self.function = function
        self.live = Liveness(function, self.pure_opcodes | self.reading_opcodes)
        self.texts: dict[Val, str] = {}
        self._lines: list[str] = []
        self._yielded_to: dict[Val, Val] = {}
        self._depth = 0
        self._numbers = itertools.count()
        self._params = ", ".join(self.declare(param) for param in function.body.params) or "void"

    # What a dialect decides

    @abstractmethod
    def qualifiers(self) -> str:
        """What stands before `void` in the function's header."""

    def type_name(self, type: Type) -> str:
        return f"{dtypes.NAMES[type.dtype]} *" if type.pointer else str(type)

    def literal(self, value: Val) -> str:
        return f"({self.type_name(value.type)})0" if value.type.pointer else number(value.constant, value.dtype)

    def intrinsic(self, op: Op) -> str:
        """A call of the prelude's function for this opcode and type."""
        return self.call(f"{op.opcode}_{op.results[0].type}" if op.results else op.opcode, op.operands)

    # The function

    def header(self) -> str:
        return f"{self.qualifiers()} void {self.function.name}({self._params})".lstrip()

    def definition(self) -> str:
        if self.function.note:
            self.line(comment(self.function.note))
        with self.braces(self.header()):
            for param in self.function.body.params:
                if param not in self.live:
                    self.line(f"(void){self.text(param)};")
            self.block(self.function.body)
        return "\n".join(self._lines)

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op not in self.live or (text := self.expression(op)) is None:
                continue
            result = op.results[0] if op.results else None
            if result is None:
                self.line(f"{text};")
            elif result not in self.live:
                self.line(f"(void)({text});")
            elif (variable := self._updated_by(op)) is not None:
                self.texts[result] = self.text(variable)
                self.line(f"{self.text(variable)} = {text};")
            elif op.opcode in self.pure_opcodes and self.live.is_fleeting(result) and len(text) <= _LONGEST_INLINED:
                self.texts[result] = text
            else:
                self.line(f"{self.declare(result)} = {text};")

    def _updated_by(self, op: Op) -> Val | None:
        """The carried variable that only this op reads, and that its result replaces."""
        variable = self._yielded_to.get(op.results[0])
        return (
            variable if variable is not None and variable in op.operands and self.live.is_fleeting(variable) else None
        )

    def expression(self, op: Op) -> str | None:
        if op.opcode in ARITHMETIC:
            return self.arithmetic(op.opcode, op.results[0].type, *map(self.text, op.operands))
        if op.opcode in COMPARISONS:
            return self.comparison(op, *op.operands)
        method = getattr(self, f"print_{op.opcode}", None)
        return method(op, *op.operands) if method else self.intrinsic(op)

    # Values

    def name(self, value: Val, stem: str = "v") -> str:
        self.texts[value] = f"{stem}{next(self._numbers)}"
        return self.texts[value]

    def declare(self, value: Val, stem: str = "v") -> str:
        """Gives the value a new variable."""
        if value.type.pointer:
            return self.type_name(value.type) + self.name(value, "p")
        return f"{self.type_name(value.type)} {self.name(value, stem)}"

    def text(self, value: Val) -> str:
        return self.texts[value] if value.constant is None else self.literal(value)

    def operand(self, value: Val | str) -> str:
        text = self.text(value) if isinstance(value, Val) else value
        return f"({text})" if isinstance(text, Compound) else text

    def cast(self, type: Type, value: Val | str) -> str:
        return f"({self.type_name(type)}){self.operand(value)}"

    def infix(self, a: Val | str, operator: str, b: Val | str) -> str:
        return Compound(f"{self.operand(a)} {operator} {self.operand(b)}")

    def call(self, function: str, arguments: Iterable[Val]) -> str:
        return f"{function}({', '.join(map(self.text, arguments))})"

    # Arithmetic

    def arithmetic(self, opcode: str, type: Type, a: str, b: str) -> str:
        if type.dtype == dtypes.boolean:
            negates = (opcode, b) == ("xor", "true")
            return Compound(f"!{self.operand(a)}") if negates else self.infix(a, _LOGIC[opcode], b)
        if type == INDEX and opcode in (*_MAY_OVERFLOW, "shr"):
            return f"{opcode.upper()}({a}, {b})"
        promoted = type.lanes == 1 and type.dtype.itemsize < 4  # to int, which a product can overflow
        wraps = opcode in _MAY_OVERFLOW and (promoted or type.dtype.kind == "i")
        if wraps:
            a, b = (self.cast(Type(dtypes.u32) if promoted else integers_like(type), x) for x in (a, b))
        result = self.infix(a, ARITHMETIC[opcode], b)
        return self.cast(type, result) if wraps or promoted else result

    def comparison(self, op: Op, a: Val, b: Val) -> str:
        return self.infix(a, COMPARISONS[op.opcode], b)

    def print_neg(self, op: Op, x: Val) -> str:
        if x.dtype.kind == "f":
            return Compound(f"-{self.operand(x)}")
        return self.arithmetic("sub", x.type, self.text(x.builder.constant(0, x.type)), self.text(x))

    def print_select(self, op: Op, condition: Val, chosen: Val, otherwise: Val) -> str:
        return Compound(f"{self.operand(condition)} ? {self.operand(chosen)} : {self.operand(otherwise)}")

    def print_convert(self, op: Op, x: Val) -> str:
        type = op.results[0].type
        if x.dtype.kind != "f" or type.dtype.kind == "f":
            return self.cast(type, x)
        if type.dtype.itemsize < 4:
            return self.cast(type, f"TRUNCATE(i32, {self.text(x)})")
        return f"TRUNCATE({type}, {self.text(x)})"

    def print_bitcast(self, op: Op, x: Val) -> str:
        type = op.results[0].type
        if type.pointer or "f" not in (x.dtype.kind, type.dtype.kind):
            return self.cast(type, x)
        return f"BITCAST({type}, {x.type}, {self.text(x)})"

    # Memory

    def print_offset(self, op: Op, pointer: Val, elements: Val) -> str:
        return f"AT({Type(pointer.dtype)}, {self.text(pointer)}, {self.text(elements)})"

    def print_address_bits(self, op: Op, pointer: Val) -> str:
        return self.cast(INDEX, pointer)

    def print_load(self, op: Op, pointer: Val, mask: Val | None = None) -> str:
        type = op.results[0].type
        if type.pointer:
            return self.cast(type, f"LOAD(pointer, {self.text(pointer)})")
        loaded = f"LOAD({self.type_name(type)}, {self.text(pointer)})"
        return loaded if mask is None else f"{self.operand(mask)} ? {loaded} : 0"

    def print_store(self, op: Op, pointer: Val, value: Val, mask: Val | None = None) -> str:
        stored = "pointer" if value.type.pointer else self.type_name(value.type)
        statement = f"STORE({stored}, {self.text(pointer)}, {self.text(value)})"
        return statement if mask is None else f"if ({self.text(mask)}) {statement}"

    def print_local(self, op: Op) -> None:
        (array,) = op.results
        alignment = f"ALIGNED({CACHE_LINE}) " * (op.detail * array.dtype.itemsize >= 4 * CACHE_LINE)
        self.line(f"{alignment}{Type(array.dtype)} {self.name(array, 'local')}[{op.detail}];")

    def print_table(self, op: Op) -> str:
        (table,) = op.results
        name = self.name(table, "table")
        entries = ", ".join(number(entry, table.dtype) for entry in op.detail)
        self.line(f"static const {Type(table.dtype)} {name}[] = {{{entries}}};")
        return self.cast(table.type, name)

    # Calls

    def print_address(self, op: Op) -> str:
        return self.cast(op.results[0].type, op.detail)

    def print_call(self, op: Op, *arguments: Val) -> str:
        return self.call(op.detail, arguments)

    def print_call_pointer(self, op: Op, function: Val, *arguments: Val) -> str:
        result = self.type_name(op.results[0].type) if op.results else "void"
        params = ", ".join(self.type_name(argument.type) for argument in arguments)
        return self.call(f"(({result} (*)({params})){self.operand(function)})", arguments)

    def print_return(self, op: Op) -> str:
        return "return"

    # Control

    def print_if(self, op: Op, condition: Val) -> None:
        then, otherwise = op.blocks
        has_else = any(inner in self.live for inner in otherwise.ops)
        if has_else:
            for result in filter(self.live.__contains__, op.results):
                self.line(f"{self.declare(result)};")
        else:
            self._initialize(op.results, otherwise.yields)
        with self.braces(f"if ({self.text(condition)})"):
            self._run(then, op.results)
        if has_else:
            self._lines.pop()
            with self.braces("} else"):
                self._run(otherwise, op.results)

    def print_for(self, op: Op, start: Val, stop: Val, step: Val, *initial: Val) -> None:
        counter, *carried = op.blocks[0].params
        self._initialize(carried, initial)
        first, name = f"{self.declare(counter, 'k')} = {self.text(start)}", self.text(counter)
        advance = f"{name}++" if step.constant == 1 else f"{name} += {self.text(step)}"
        self._loop(op, f"for ({first}; {self.infix(counter, '<', stop)}; {advance})", carried)

    def print_while(self, op: Op, *initial: Val) -> None:
        carried = op.blocks[0].params
        self._initialize(carried, initial)
        self._loop(op, f"while ({self.text(carried[0])})", carried)

    def _loop(self, op: Op, head: str, carried: Sequence[Val]) -> None:
        with self.braces(head):
            self._run(op.blocks[0], carried)
        for result, variable in zip(op.results, carried, strict=True):
            if result in self.live:
                self.texts[result] = self.text(variable)

    def _initialize(self, variables: Sequence[Val], values: Sequence[Val]) -> None:
        for variable, value in zip(variables, values, strict=True):
            if variable in self.live:
                self.line(f"{self.declare(variable)} = {self.text(value)};")

    def _run(self, block: Block, variables: Sequence[Val]) -> None:
        """The block, and then its yields into the variables, as if all at once."""
        pairs = [pair for pair in zip(block.yields, variables, strict=True) if pair[1] in self.live]
        self._yielded_to.update(pair for pair in pairs if self.live.is_fleeting(pair[0]))
        self.block(block)
        assignments: dict[str, str] = {}
        for value, variable in pairs:
            if (text := self.text(value)) != self.text(variable):
                if not assignments.keys().isdisjoint(re.findall(r"\w+", text)):
                    saved = f"next_{self.text(variable)}"
                    self.line(f"{self.type_name(value.type)} {saved} = {text};")
                    text = saved
                assignments[self.text(variable)] = text
        for name, text in assignments.items():
            self.line(f"{name} = {text};")
