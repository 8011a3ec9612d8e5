"""Sizes as they print, such as `past + seq` and `min(seq, 512)`, worked out on numbers or on symbolic dims."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

Arithmetic = Mapping[str, Callable[[Any, Any], Any]]

_RING: Arithmetic = {"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul}
ON_NUMBERS: Arithmetic = {"FloorDiv": lambda a, b: b and a // b, "min": min, "max": max}


def read_size(node: ast.expr, value_of: Callable[[str], Any], arithmetic: Arithmetic = ON_NUMBERS) -> Any:
    """Raises ValueError if it is not a size."""

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(value)):
                return int(value)
            case ast.Name(id=name):
                return value_of(name)
            case ast.UnaryOp(op=ast.USub()):
                return -read(node.operand)
            case ast.BinOp(op=ast.Mod()):
                dividend, divisor = read(node.left), read(node.right)
                return dividend - arithmetic["FloorDiv"](dividend, divisor) * divisor
            case ast.BinOp() if function := {**_RING, **arithmetic}.get(type(node.op).__name__):
                return function(read(node.left), read(node.right))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[first, second], keywords=[]):
                return arithmetic[name](read(first), read(second))
        raise ValueError(f"{ast.unparse(node)} is not a size")

    return read(node)


def evaluate_size(text: str, value_of: Callable[[str], int]) -> int:
    try:
        return int(read_size(ast.parse(text, mode="eval").body, value_of))
    except SyntaxError:
        raise ValueError(f"{text} is not a size") from None
