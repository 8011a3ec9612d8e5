"""Reads an expression as the Python type that an annotation asks for, so a new primitive needs no code here."""

import ast
import contextlib
import math
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from zimt.frontends.text.scanner import Expression, TextError
from zimt.frontends.text.syntax import Keywords
from zimt.ops.sources import Literal
from zimt.ops.views import concrete
from zimt.shapes import Dim, SymDim, TensorType, dtypes
from zimt.shapes.dtypes import NAMES, Array, DType
from zimt.shapes.parsing import read_dtype

_WORDS: dict[Any, str] = {int: "an integer", bool: "True or False", str: "a string", type(None): "None"}
_NAMED_FLOATS = {"inf": math.inf, "nan": math.nan}


@dataclass(frozen=True)
class Context:
    """What the attributes of one op may refer to."""

    dim: Callable[[Expression], Dim]
    weights: Mapping[str, Array]
    results: list[TensorType]


def read_keywords(keywords: Keywords, annotations: Mapping[str, Any], context: Context | None = None) -> dict[str, Any]:
    for name, expression in keywords.items():
        if name not in annotations:
            allowed = ", ".join(annotations) or "none"
            raise TextError(expression.place, f"{name} is not one of the names allowed here: {allowed}")
    return {name: read_value(expression, annotations[name], context) for name, expression in keywords.items()}


def read_value(expression: Expression, annotation: Any, context: Context | None = None) -> Any:
    node, form, parts = expression.node, typing.get_origin(annotation), typing.get_args(annotation)
    if form in (types.UnionType, typing.Union):
        choices = [part for part in parts if part is not int or SymDim not in parts]  # a dim may be an integer
        *others, last = sorted(choices, key=lambda part: part is not type(None))
        for choice in others:
            with contextlib.suppress(TextError):
                return read_value(expression, choice, context)
        return read_value(expression, last, context)
    if form is tuple:
        return _read_tuple(expression, parts, context)
    if form is typing.Literal:
        if (value := _plain(node)) not in parts:
            raise expression.fault(node, f"expected one of {', '.join(map(repr, parts))}")
        return value
    if np.dtype in (form, annotation):
        return read_dtype(node, expression.fault)
    if annotation is SymDim and context:
        return context.dim(expression)
    if annotation is Literal and context:
        return Literal(_read_array(expression, context))
    if annotation is float:
        return _read_float(expression, node)
    value = _plain(node)
    if type(value) is not annotation:
        raise expression.fault(node, f"expected {_WORDS.get(annotation, 'a body on the lines below')}")
    if annotation is int and not -(1 << 63) <= value < 1 << 63:
        raise expression.fault(node, "the integer does not fit 64 bits")
    return value


def _plain(node: ast.expr) -> Any:
    """A number, string, bool or None. Anything else gives `...`."""
    match node:
        case ast.Constant():
            return node.value
        case ast.Name(id=name) if name in _NAMED_FLOATS:
            return _NAMED_FLOATS[name]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() | ast.Name()):
            number = _plain(node.operand)
            return -number if type(number) in (int, float) else ...
    return ...


def _read_tuple(expression: Expression, parts: tuple[Any, ...], context: Context | None) -> tuple[Any, ...]:
    node = expression.node
    if not isinstance(node, ast.Tuple):
        raise expression.fault(node, "expected a tuple, such as (0,) or (0, 1)")
    annotations = parts[:1] * len(node.elts) if ... in parts else parts
    if len(annotations) != len(node.elts):
        raise expression.fault(node, f"expected a tuple of {len(annotations)}")
    pairs = zip(node.elts, annotations, strict=True)
    return tuple(read_value(expression._replace(node=item), annotation, context) for item, annotation in pairs)


def _read_float(expression: Expression, node: ast.expr) -> float:
    number = _plain(node)
    if type(number) not in (int, float):
        raise expression.fault(node, "expected a number")
    return float(number)


def _read_array(expression: Expression, context: Context) -> Array:
    match node := expression.node:
        case ast.Subscript(value=ast.Name(id="weights"), slice=ast.Constant(value=str(key))):
            if key not in context.weights:
                raise expression.fault(node, f"there is no weight {key!r}")
            return context.weights[key]
        case ast.Constant(value=types.EllipsisType()):
            raise expression.fault(node, "the short form leaves out large constants; zimt.save_graph keeps them")
    if len(context.results) != 1 or not context.results[0].is_static:
        raise expression.fault(node, "elements in the text need one result, whose sizes are numbers")
    (type,) = context.results
    nodes = [node]
    for size in type.shape if type.size else [0]:
        for row in nodes:
            if not isinstance(row, ast.List) or len(row.elts) != size:
                raise expression.fault(row, f"expected a list of {size}, to fill {type}")
        nodes = [item for row in nodes for item in row.elts]  # type: ignore[attr-defined]
    data = bytearray().join(_read_element(expression, item, type.dtype) for item in nodes)
    return np.frombuffer(data, type.dtype).reshape(concrete(type.shape))


def _read_element(expression: Expression, node: ast.expr, dtype: DType) -> bytes:
    """As bytes, since a conversion may change a NaN."""
    match node:
        case ast.Call(func=ast.Name(id="bits"), args=[pattern], keywords=[]) if dtype in dtypes.FLOATS:
            return _read_element(expression, pattern, np.dtype(f"u{dtype.itemsize}"))
    if dtype in dtypes.FLOATS:
        number = _read_float(expression, node)
        with np.errstate(over="ignore"):
            element = np.array(number, dtype)
        if math.isinf(element) == math.isinf(number):
            return element.tobytes()
    else:
        number, (least, greatest) = _plain(node), dtypes.extremes(dtype)
        if type(number) is type(least) and least <= number <= greatest:
            return np.array(number, dtype).tobytes()
    raise expression.fault(node, f"the element does not fit {NAMES[dtype]}")
