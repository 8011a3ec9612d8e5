"""Reads dims and types as they print: `f32[batch, past + seq, 64]`."""

import ast
import operator
from collections.abc import Callable

from zimt.errors import ZimtError
from zimt.shapes.dim import Dim, depth_of, interval, terms_of
from zimt.shapes.dtypes import NAMES, DType
from zimt.shapes.piecewise import dim_max, dim_min, floor_div
from zimt.shapes.types import Shape, TensorType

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
# A short text can multiply out to a vast polynomial.
_MAX_TERMS = 4096
_MAX_DEPTH = 32
_MAX_COEFFICIENT = 1 << 64

Declare = Callable[[str], Dim]  # gives the dim for a name
Fault = Callable[[ast.expr, str], Exception]  # makes the error for a part of the text, and a cause


def read_dim(node: ast.expr, declare: Declare, fault: Fault) -> Dim:
    """A name that is not an identifier stands in quotes."""
    match node:
        case ast.Constant(value=int(value)):
            dim: Dim = int(value)
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return declare(name)
        case ast.UnaryOp(op=ast.USub()):
            return -read_dim(node.operand, declare, fault)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            a, b = read_dim(node.left, declare, fault), read_dim(node.right, declare, fault)
            if not isinstance(node.op, ast.Add | ast.Sub) and len(terms_of(a)) * len(terms_of(b)) > _MAX_TERMS:
                raise fault(node, f"a size has more than {_MAX_TERMS} terms")
            dim = _OPERATORS[type(node.op)](a, b)
        case ast.Call(func=ast.Name(id=name), args=[first, second], keywords=[]) if name in _FUNCTIONS:
            dim = _FUNCTIONS[name](read_dim(first, declare, fault), read_dim(second, declare, fault))
        case _:
            raise fault(node, f"{ast.unparse(node)[:80]} is not a size")
    if depth_of(dim) > _MAX_DEPTH:
        raise fault(node, f"a size is nested more than {_MAX_DEPTH} deep")
    if any(abs(coefficient) > _MAX_COEFFICIENT for coefficient in terms_of(dim).values()):
        raise fault(node, "a number does not fit 64 bits")
    return dim


def read_shape(node: ast.expr, declare: Declare, fault: Fault) -> Shape:
    if not isinstance(node, ast.List):
        raise fault(node, "the sizes are not a list in square brackets")
    return tuple(read_dim(size, declare, fault) for size in node.elts)


def read_dtype(node: ast.expr, fault: Fault) -> DType:
    if not isinstance(node, ast.Name) or node.id not in _DTYPES:
        raise fault(node, f"the dtype is not one of {', '.join(sorted(NAMES.values()))}")
    return _DTYPES[node.id]


def parse_type(text: str, declare: Declare) -> TensorType:
    def fault(_: ast.expr | None, cause: str) -> ZimtError:
        return ZimtError(f"cannot read the type {text[:80]!r}: {cause}. A type looks like f32[batch, 768]")

    if len(text) > _MAX_LENGTH:
        raise fault(None, f"it is longer than {_MAX_LENGTH} characters")
    name, bracket, sizes = (part.strip() for part in text.partition("["))
    dtype = read_dtype(ast.Name(name), fault)
    try:
        listed = ast.parse(f"[{sizes}" if bracket else "[]", mode="eval").body
    except (SyntaxError, ValueError):
        listed = ast.Constant(None)
    shape = read_shape(listed, declare, fault)
    if any(interval(size)[1] < 0 for size in shape):
        raise fault(None, "a size is negative; give a size that varies a name")
    return TensorType(dtype, shape)
