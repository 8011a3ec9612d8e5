"""The one instruction, if a CPU has it, for an op that C's vector operators cannot say.

The intrinsics' headers would do as well, but take longer to read than most programs take to compile.
"""

from collections.abc import Mapping
from typing import NamedTuple

from zimt.kernel.ir import Type
from zimt.kernel.target import Target
from zimt.shapes.dtypes import f32, f64, i32, i64, u32, u64

LEAST_REGISTER_BYTES = 16

_INTEGER_LETTERS = {1: "b", 2: "w", 4: "d", 8: "q"}
_CONVERTED = {f32: "ps", f64: "pd", i32: "dq", u32: "udq", i64: "qq", u64: "uqq"}
_ROUNDING = {"round": 8, "floor": 9, "ceil": 10, "trunc": 11}
_PREDICATES = {"eq": 0, "lt": 1, "le": 2, "ne": 4}
_NEON_WHOLE, _NEON_HALF = {1: ".16b", 2: ".8h", 4: ".4s", 8: ".2d"}, {1: ".8b", 2: ".4h", 4: ".2s"}
_NEON_CONVERSIONS = {"fi": "fcvtzs", "fu": "fcvtzu", "if": "scvtf", "uf": "ucvtf"}
_NEON_UNARY = {"sqrt": "fsqrt", "round": "frintn", "floor": "frintm", "ceil": "frintp", "trunc": "frintz"}


class Instruction(NamedTuple):
    """In the text, @r is the result, and the others are @a, @b, @c, a mask @m, a pointer @p and offsets @i.

    @ta and @ga are the 256-bit and the 512-bit register that @a is part of.
    """

    text: str
    overwrites: str = ""  # the operand whose register becomes the result
    constraints: Mapping[str, str] = {}  # of the operands that are not simply in a vector register


def size_of(type: Type) -> int:
    return type.lanes * type.dtype.itemsize


def instruction(target: Target, opcode: str, types: Mapping[str, Type]) -> Instruction | None:
    """`types` are those of the operands and the result, by their letters."""
    data = types.get("a") or types["r"]
    result = types.get("r", data)
    if not target.x86:
        return _neon(opcode, data, result)
    found = _avx512(opcode, data, result, "c" in types) if target.avx512 else None
    if "avx2" in target.features:
        found = found or _avx2(opcode, data)
    return found or _sse(opcode, data, result, avx="avx" in target.features)


def _element(type: Type) -> str:
    """As the names of x86 instructions end."""
    return _CONVERTED[type.dtype] if type.dtype.kind == "f" else _INTEGER_LETTERS[type.dtype.itemsize]


def _as_float(type: Type) -> str:
    """Moving 4 or 8 bytes is the same for every dtype."""
    return "ps" if type.dtype.itemsize == 4 else "pd"


def _conversion(source: Type, result: Type) -> str:
    return f"cvt{'t' * (result.dtype.kind != 'f')}{_CONVERTED[source.dtype]}2{_CONVERTED[result.dtype]}"


def _avx512(opcode: str, data: Type, result: Type, has_third: bool) -> Instruction | None:
    element, size, is_float = _element(data), data.dtype.itemsize, data.dtype.kind == "f"
    integer, masked = "p" * (not is_float), {"m": "Yk"}
    move = f"vmovu{element}" if is_float else f"vmovdqu{8 * size}"
    match opcode:
        case "eq" | "ne" | "lt" | "le":
            name = f"v{integer}cmp{'u' * (data.dtype.kind == 'u')}{element}"
            return Instruction(f"{name} ${_PREDICATES[opcode]}, @b, @a, @r", constraints={"r": "=k"})
        case "select":
            return Instruction(f"v{integer}blendm{element} @a, @b, @r{{@m}}", constraints=masked)
        case "load":
            return Instruction(f"{move} (@p), @r{{@m}}{{z}}", constraints=masked)
        case "store":
            return Instruction(f"{move} @a, (@p){{@m}}", constraints=masked)
        case "gather" if size >= 4:
            text = f"vgatherq{_as_float(data)} (@p,@i,{size}), @r{{@m}}"
            return Instruction(text, constraints={"r": "+&v", "m": "+Yk"})
        case "scatter" if size >= 4:
            return Instruction(f"vscatterq{_as_float(data)} @a, (@p,@i,{size}){{@m}}", constraints={"m": "+Yk"})
        case "convert" if is_float or result.dtype.kind == "f":
            return Instruction(f"v{_conversion(data, result)} @a, @r")
        case "convert" if result.dtype.itemsize < size:
            return Instruction(f"vpmov{element}{_element(result)} @a, @r")
        case "round" | "floor" | "ceil" | "trunc":
            return Instruction(f"vrndscale{element} ${_ROUNDING[opcode]}, @a, @r")
        case "join" if size_of(data) >= LEAST_REGISTER_BYTES:
            return Instruction(
                "vinsertf32x4 $1, @b, @ta, @r" if size_of(data) == 16 else "vinsertf64x4 $1, @b, @ga, @r"
            )
        case "dot_u8" | "dot_bf16":
            return Instruction(f"{'vpdpbusd' if opcode == 'dot_u8' else 'vdpbf16ps'} @b, @a, @r", overwrites="c")
        case "scale":
            return Instruction(f"vscalef{element} @b, @a, @r")
        case "mantissa":
            return Instruction(f"vgetmant{element} $8, @a, @r")
        case "exponent":
            return Instruction(f"vgetexp{element} @a, @r")
        case "lookup" if has_third:
            return Instruction(f"vpermt2{_element(result)} @c, @a, @r", overwrites="b")
        case "lookup":
            return Instruction(f"vperm{_element(result)} @b, @a, @r")
    return None


def _avx2(opcode: str, data: Type) -> Instruction | None:
    size = data.dtype.itemsize
    maskable = size >= 4 and size_of(data) >= LEAST_REGISTER_BYTES
    match opcode:
        case "fma":
            return Instruction(f"vfmadd213{_element(data)} @c, @b, @r", overwrites="a")
        case "accumulate":
            return Instruction(f"vfmadd231{_element(data)} @b, @a, @r", overwrites="c")
        case "join" if size_of(data) == LEAST_REGISTER_BYTES:
            return Instruction("vinsertf128 $1, @b, @ta, @r")
        case "join":
            return Instruction(f"vunpckl{'ps' if size_of(data) == 4 else 'pd'} @b, @a, @r")
        case "dot_u8":
            return Instruction("{vex} vpdpbusd @b, @a, @r", overwrites="c")
        case "from_half":
            return Instruction("vcvtph2ps @a, @r")
        case "to_half":
            return Instruction("vcvtps2ph $4, @a, @r")
        case "select":
            return Instruction(f"{f'vblendv{_as_float(data)}' if size >= 4 else 'vpblendvb'} @m, @a, @b, @r")
        case "load" if maskable:
            return Instruction(f"vmaskmov{_as_float(data)} (@p), @m, @r")
        case "store" if maskable:
            return Instruction(f"vmaskmov{_as_float(data)} @a, @m, (@p)")
        case "gather" if maskable:
            text = f"vgatherq{_as_float(data)} @m, (@p,@i,{size}), @r"
            return Instruction(text, constraints={"r": "+&x", "m": "+&x"})
    return None


def _sse(opcode: str, data: Type, result: Type, avx: bool) -> Instruction | None:
    """With AVX these take wider registers, and overwrite no operand."""
    v, element, size = "v" * avx, _element(data), data.dtype.itemsize
    kinds = data.dtype.kind + result.dtype.kind
    match opcode:
        case "sqrt":
            return Instruction(f"{v}sqrt{element} @a, @r")
        case "round" | "floor" | "ceil" | "trunc":
            return Instruction(f"{v}round{element} ${_ROUNDING[opcode]}, @a, @r")
        case "min" | "max":
            name = {"f": opcode, "i": f"p{opcode}s", "u": f"p{opcode}u"}[data.dtype.kind] + element
            return Instruction(f"v{name} @b, @a, @r") if avx else Instruction(f"{name} @b, @r", overwrites="a")
        case "dot_i16":
            return Instruction("vpmaddwd @b, @a, @r") if avx else Instruction("pmaddwd @b, @r", overwrites="a")
        case "convert" if {data.dtype, result.dtype} <= {f32, f64, i32}:
            return Instruction(f"{v}{_conversion(data, result)} @a, @r")
        case "convert" if "f" not in kinds and result.dtype.itemsize > size:
            return Instruction(f"{v}pmov{'s' if data.dtype.kind == 'i' else 'z'}x{element}{_element(result)} @a, @r")
        case "mask_bits" if size != 2:
            name = "pmovmskb" if size == 1 else f"movmsk{_as_float(data)}"
            return Instruction(f"{v}{name} @a, @r", constraints={"r": "=r"})
        case "stream":
            return Instruction(f"{v}movntps @a, (@p)")
    return None


def _neon(opcode: str, data: Type, result: Type) -> Instruction | None:
    size, kinds = data.dtype.itemsize, data.dtype.kind + result.dtype.kind
    shape = _NEON_WHOLE[size]
    match opcode:
        case "fma" | "accumulate":
            return Instruction(f"fmla @r{shape}, @a{shape}, @b{shape}", overwrites="c")
        case "dot_i8":
            return Instruction("sdot @r.4s, @a.16b, @b.16b", overwrites="c")
        case "add_multiple":
            return Instruction(f"fmla @r{shape}, @a{shape}, @b.{shape[-1]}[0]", overwrites="c")
        case "convert" if result.dtype.itemsize == size:
            return Instruction(f"{_NEON_CONVERSIONS[kinds]} @r{shape}, @a{shape}")
        case "convert" if kinds in _NEON_CONVERSIONS:
            return None
        case "convert" | "from_half" if result.dtype.itemsize == 2 * size:
            name = "fcvtl" if "f" in kinds else "sxtl" if data.dtype.kind == "i" else "uxtl"
            return Instruction(f"{name} @r{_NEON_WHOLE[2 * size]}, @a{_NEON_HALF[size]}")
        case "convert" | "to_half" if 2 * result.dtype.itemsize == size:
            return Instruction(f"{'fcvtn' if 'f' in kinds else 'xtn'} @r{_NEON_HALF[size // 2]}, @a{shape}")
        case _ if opcode in _NEON_UNARY:
            return Instruction(f"{_NEON_UNARY[opcode]} @r{shape}, @a{shape}")
    return None
