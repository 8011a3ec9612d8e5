"""Reads types as they print: `f32[batch, past + seq, 64]`."""

import ast
import operator
from collections.abc import Callable

from zimt.errors import ZimtError
from zimt.shapes.dim import Dim, interval
from zimt.shapes.dtypes import NAMES
from zimt.shapes.piecewise import dim_max, dim_min, floor_div
from zimt.shapes.types import TensorType

_DTYPES = {spelling: dtype for dtype, name in NAMES.items() for spelling in (name, dtype.name)}
_OPERATORS: dict[type[ast.operator], Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: floor_div,
    ast.Mod: lambda a, b: a - floor_div(a, b) * b,
}
_FUNCTIONS = {"min": dim_min, "max": dim_max}
_MAX_LENGTH = 1000


def parse_type(text: str, declare: Callable[[str], Dim]) -> TensorType:
    """`declare` gives the dim for each name."""

    def fault(cause: str) -> ZimtError:
        return ZimtError(f"cannot read the type {text[:80]!r}: {cause}. A type looks like f32[batch, 768]")

    def read(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int(value)):
                return int(value)
            case ast.Name(id=name):
                return declare(name)
            case ast.UnaryOp(op=ast.USub()):
                return -read(node.operand)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](read(node.left), read(node.right))
            case ast.Call(func=ast.Name(id=name), args=[first, second], keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](read(first), read(second))
        raise fault(f"{ast.unparse(node)} is not a size")

    if len(text) > _MAX_LENGTH:
        raise fault(f"it is longer than {_MAX_LENGTH} characters")
    name, bracket, sizes = (part.strip() for part in text.partition("["))
    if name not in _DTYPES:
        raise fault(f"the dtype is not one of {', '.join(sorted(NAMES.values()))}")
    try:
        listed = ast.parse(f"[{sizes}" if bracket else "[]", mode="eval").body
    except (SyntaxError, ValueError):
        listed = None
    if not isinstance(listed, ast.List):
        raise fault("the sizes are not a list in square brackets")
    shape = tuple(map(read, listed.elts))
    if any(interval(size)[1] < 0 for size in shape):
        raise fault("a size is negative; give a size that varies a name")
    return TensorType(_DTYPES[name], shape)
