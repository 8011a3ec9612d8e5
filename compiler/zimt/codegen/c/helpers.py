"""The vector types and small inline functions that a translation unit turns out to need."""

import re
from collections.abc import Mapping, Sequence

from zimt.codegen.c.instructions import LEAST_REGISTER_BYTES, Instruction, instruction, size_of
from zimt.kernel.ir import Type
from zimt.kernel.target import Target
from zimt.shapes import dtypes

_LETTERS = {"select": "mab", "load": "pm", "store": "pam", "stream": "pa", "gather": "pim", "scatter": "piam"}

# What an op does in lane n. These serve where the CPU has no instruction.
_IN_EACH_LANE = {
    "load": "if ({active}) r[n] = LOAD({element}, AT({element}, p, n))",
    "store": "if ({active}) STORE({element}, AT({element}, p, n), a[n])",
    "gather": "if ({active}) r[n] = LOAD({element}, AT({element}, p, i[n]))",
    "scatter": "if ({active}) STORE({element}, AT({element}, p, i[n]), a[n])",
    "convert": "r[n] = TRUNCATE({result}, a[n])",
    "fma": "r[n] = fma_{element}(a[n], b[n], c[n])",
    "accumulate": "r[n] = fma_{element}(a[n], b[n], c[n])",
}


class Helpers:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.types: dict[Type, str] = {}
        self.functions: dict[str, str] = {}
        self._vector_register = ("v" if target.avx512 else "x") if target.x86 else "w"

    def type_name(self, type: Type) -> str:
        if type.lanes > 1 and type not in self.types:
            self.types[type] = f"VECTOR({type}, {Type(type.dtype)}, {type.lanes});"
        return f"{Type(type.dtype)} *" if type.pointer else str(type)

    def function(self, opcode: str, operands: Sequence[Type], result: Type | None) -> str:
        """The name of a function that does this."""
        types = dict(zip(_LETTERS.get(opcode, "abc"), operands, strict=False)) | ({"r": result} if result else {})
        data = types.get("a") or types["r"]
        name = f"{opcode}_{data}"
        if opcode == "convert":
            name = f"{result}_from_{data}"
        elif opcode == "lookup":
            name = f"lookup{len(operands[1:]) * data.lanes}_{result}"
        if name not in self.functions:
            params = (f"{self.type_name(type)} {letter}" for letter, type in types.items() if letter != "r")
            head = f"HELPER {self.type_name(result) if result else 'void'} {name}({', '.join(params)})"
            lines = [head.replace("* ", "*") + " {", *self._body(opcode, types, data)]
            self.functions[name] = "\n    ".join(lines).replace("    #", "#") + "\n}"
        return name

    def _body(self, opcode: str, types: Mapping[str, Type], data: Type) -> list[str]:
        found = instruction(self.target, opcode, types)
        if found is None:
            return self._in_plain_c(opcode, types, data)
        assembly = self._in_assembly(found, types, data)
        if "p" in types:  # AddressSanitizer cannot see into assembly
            return ["#if ADDRESSES_ARE_CHECKED", *self._in_plain_c(opcode, types, data), "#else", *assembly, "#endif"]
        return assembly

    def _in_plain_c(self, opcode: str, types: Mapping[str, Type], data: Type) -> list[str]:
        result = types.get("r")
        if opcode == "stream":
            return [f"STORE({data}, p, a);"]
        if opcode == "mask_bits":
            return [f"return {' | '.join(f'(a[{n}] & {1 << n})' for n in range(data.lanes))};"]
        if opcode == "select":
            return [f"return ({data})((m & ({types['m']})a) | (~m & ({types['m']})b));"]
        if opcode == "convert" and result and _is_narrowing(data, result):
            ratio = data.dtype.itemsize // result.dtype.itemsize
            parts = f"({self.type_name(Type(result.dtype, ratio * data.lanes))})a"
            return [f"return SHUFFLE({parts}, {parts}, {', '.join(str(ratio * n) for n in range(data.lanes))});"]
        if opcode == "convert" and result and (data.dtype.kind != "f" or result.dtype.kind == "f"):
            return [f"return __builtin_convertvector(a, {result});"]
        active = "(m >> n) & 1" if self.target.avx512 else "m[n]"
        step = _IN_EACH_LANE[opcode].format(
            active=active, element=Type(data.dtype), result=Type((result or data).dtype)
        )
        loop = f"for (int n = 0; n < {data.lanes}; n++) {step};"
        return [f"{result} r = {{0}};", loop, "return r;"] if result else [loop]

    def _in_assembly(self, found: Instruction, types: Mapping[str, Type], data: Type) -> list[str]:
        usual = dict.fromkeys(types, self._vector_register) | {"p": "r", "r": f"={self._vector_register}"}
        constraints = usual | {found.overwrites: "0"} | dict(found.constraints)
        held = {letter: _in_register(type, constraints[letter]) for letter, type in types.items()}

        def operand(letter: str) -> str:
            as_is = letter == "r" or held[letter] == types[letter]
            value = letter if as_is else f"BITCAST({held[letter]}, {types[letter]}, {letter})"
            return f'[{letter}] "{constraints[letter]}"({value})'

        written = [letter for letter in reversed(list(types)) if constraints[letter][0] in "=+"]
        outputs = ", ".join(map(operand, written))
        inputs = ", ".join(operand(letter) for letter in types if letter not in written)
        text = re.sub(r"@(\w?)(\w)", r"%\1[\2]", re.sub("[{}]", r"%\g<0>", found.text))
        statement = f'__asm__("{text}" : {outputs} : {inputs});'
        if "p" in types:
            statement = f'__asm__ volatile("{text}" : {outputs} : {inputs} : "memory");'
        if "r" not in types:
            return [statement]
        result = "r" if held["r"] == types["r"] else f"BITCAST({types['r']}, {held['r']}, r)"
        if constraints["r"] in ("=k", "=r") and size_of(data) < LEAST_REGISTER_BYTES:
            result = f"r & {(1 << data.lanes) - 1}"  # the rest of the register held no lanes
        zeroed = " = {0}" * constraints["r"].startswith("+")
        return [f"{held['r']} r{zeroed};", statement, f"return {result};"]


def _is_narrowing(source: Type, result: Type) -> bool:
    """Of integers, which gcc would convert one by one."""
    return "f" not in (source.dtype.kind, result.dtype.kind) and result.dtype.itemsize < source.dtype.itemsize


def _in_register(type: Type, constraint: str) -> Type:
    """Compilers put no short vector in a vector register, but they do put a float there."""
    if constraint[-1] in "rk" or size_of(type) >= LEAST_REGISTER_BYTES:
        return type
    return Type(dtypes.f64 if size_of(type) == 8 else dtypes.f32)
