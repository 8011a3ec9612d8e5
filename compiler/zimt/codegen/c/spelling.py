"""Numbers and comments as C text."""

import math
import re
import textwrap

from zimt.kernel.ir import Type
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType

_SUFFIXES = {dtypes.u32: "u", dtypes.u64: "ull", dtypes.f32: "f"}
_LEAST_DECIMAL_PATTERN = 1 << 16  # larger unsigned numbers are mostly patterns of bits


class Compound(str):
    """An expression that needs parentheses to be an operand."""


def integers_like(type: Type, kind: str = "u") -> Type:
    return type._replace(dtype=dtypes.as_dtype(f"{kind}{type.dtype.itemsize}"))


def number(value: float, dtype: DType) -> str:
    name, suffix = dtypes.NAMES[dtype], _SUFFIXES.get(dtype, "")
    if dtype == dtypes.boolean:
        return "true" if value else "false"
    if math.isnan(value):
        bits = integers_like(Type(dtype))
        return f"BITCAST({name}, {bits}, {number(int(dtype.type(value).view(bits.dtype)), bits.dtype)})"
    if dtype.kind == "u" and value >= _LEAST_DECIMAL_PATTERN:
        return f"{value:#x}{suffix}"
    if dtype.kind == "i" and value in (-(1 << 31), -(1 << 63)):
        return Compound(f"{value + 1} - 1")  # the number after a minus sign must fit the type
    text = f"{'-' * (value < 0)}({name})INF" if math.isinf(value) else str(dtype.type(value)) + suffix
    return Compound(text) if text.startswith("-") else text


def comment(note: str) -> str:
    """Whatever the note holds, this is one comment of printable ASCII, with no trigraph."""
    printable = "".join(char if " " <= char <= "~" else ascii(char)[1:-1] for char in " ".join(note.split()))
    harmless = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable)
    return "/* " + "\n * ".join(textwrap.wrap(harmless, 110)) + " */"
