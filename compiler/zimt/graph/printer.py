"""A graph as text: the short form for reading, and the exact form that docs/graph-text.md describes.

Values are numbered as they are printed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zimt.errors import UnsupportedError
from zimt.graph.core import Graph, Node, Value
from zimt.shapes import Constraint, Constraints, Dim, Symbol, SymDim, TensorType, dtypes, substitute, symbol, symbols_of
from zimt.shapes.dtypes import NAMES, Array
from zimt.shapes.printing import format_dim, quoted

FORMAT_VERSION = 1

_MAX_SHOWN = 8  # elements of a constant in the short form
_MAX_INLINE = 64  # and in the exact form


def format_graph(graph: Graph) -> str:
    return "\n".join(_ShortForm().graph(graph, "", ""))


def dump_graph(graph: Graph) -> tuple[str, dict[str, Array]]:
    """All that compiling reads of a graph: its exact text, and the large constants by key, which are not copied."""
    printer = _ExactForm()
    lines = list(printer.graph(graph, "", ""))
    return "\n".join([f"zir {FORMAT_VERSION}", *printer.sizes(graph.constraints), *lines, ""]), printer.weights


def any_integer(name: str) -> Dim:
    """A symbol in a past statement. Those stay as stated, so no bound that was learnt since may simplify them."""
    return symbol(name, -math.inf)


class _ShortForm:
    def graph(self, graph: Graph, indent: str, label: str) -> Iterator[str]:
        names: dict[Value, str] = {}

        def define(value: Value, **notes: Any) -> str:
            names[value] = f"%{len(names)}"
            return f"{names[value]}: {self.type(value.type)}{self.notes(name=value.name, **notes)}"

        layouts = {position: layout._asdict() for position, layout in graph.layouts.items()}
        inputs = [define(value, **layouts.get(position, {})) for position, value in enumerate(graph.inputs)]
        yield f"{indent}{label}graph({', '.join(inputs)}):"
        yield from (f"{indent}  {line}" for line in self.requirements(graph, is_body=bool(label)))
        for node in graph.nodes:
            attributes = node.op.with_dims(graph.constraints.resolve).attributes()
            bodies = {name: value for name, value in attributes.items() if isinstance(value, Graph)}
            arguments = [names[value] for value in node.inputs]
            arguments += [f"{name}={self.attribute(x, node)}" for name, x in attributes.items() if name not in bodies]
            results = ", ".join(map(define, node.outputs))
            origin = self.notes(op=node.origin.op or None, at=node.origin.place or None)
            yield f"{indent}  {results}{' = ' * bool(results)}{node.op.name}({', '.join(arguments)}){origin}"
            for name, body in bodies.items():
                yield from self.graph(body, f"{indent}    ", f"{name} = ")
        outputs = [
            names[value] + self.notes(name=None if name == f"output{at}" else name, any_order=at in graph.any_order)
            for at, (value, name) in enumerate(zip(graph.outputs, graph.output_names, strict=True))
        ]
        yield f"{indent}  return {', '.join(outputs)}".rstrip()

    def type(self, type: TensorType) -> str:
        return f"{NAMES[type.dtype]}[{', '.join(map(self.dim, type.shape))}]"

    def dim(self, dim: Dim) -> str:
        return format_dim(dim, quoted) if isinstance(dim, SymDim) else str(int(dim))

    def attribute(self, value: Any, node: Node | None = None) -> str:
        match value:
            case str():
                return str.__repr__(value)
            case None | bool() | np.bool_():
                return str(value)
            case int() | np.integer() | SymDim():
                return self.dim(value)  # type: ignore[arg-type]
            case float() | np.floating():
                return repr(float(value))
            case tuple() | list():
                return f"({', '.join(self.attribute(x, node) for x in value)}{',' * (len(value) == 1)})"
            case np.dtype():
                return NAMES[value]
            case object(array=np.ndarray() as array) if node:
                return self.array(array, node)
        raise UnsupportedError(f"graph text has no form for an attribute of type {type(value).__name__}")

    def array(self, array: Array, node: Node) -> str:
        return _format_array(array) if array.size <= _MAX_SHOWN else "..."

    def notes(self, **notes: Any) -> str:
        return ""

    def requirements(self, graph: Graph, is_body: bool) -> Sequence[str]:
        return ()


class _ExactForm(_ShortForm):
    def __init__(self) -> None:
        self.weights: dict[str, Array] = {}
        self._keys: dict[int, str] = {}  # by the array's identity, so that a shared weight stays shared
        self._dims: set[Dim] = set()

    def dim(self, dim: Dim) -> str:
        self._dims.add(dim)
        return super().dim(dim)

    def array(self, array: Array, node: Node) -> str:
        """Elements in the text take their dtype and shape from the node's result."""
        if array.size <= _MAX_INLINE and [x.type for x in node.outputs] == [TensorType(array.dtype, array.shape)]:
            return _format_array(array)
        key = self._keys.setdefault(id(array), f"w{len(self._keys)}")
        self.weights[key] = array
        return f"weights[{key!r}]"

    def notes(self, **notes: Any) -> str:
        text = self._keywords(**notes)
        return f" {{{text[2:]}}}" if text else ""

    def requirements(self, graph: Graph, is_body: bool) -> Sequence[str]:
        resolve = graph.constraints.resolve
        return [
            f"require({self.dim(resolve(x.left))} {x.relation} {self.dim(resolve(x.right))}{self._cause(x)})"
            for x in (graph.requirements or [] if is_body else graph.constraints.residual())
            if not x.derived
        ]

    def sizes(self, known: Constraints) -> Iterator[str]:
        """The lines that stand before the graph, for the symbols that were met in printing it."""
        for leaf in known.by_age(symbols_of(*self._dims)):
            yield f"symbol({quoted(leaf.name)}{self._properties(leaf, known)})"
        for fact in known.imposed:
            yield f"imposed({_as_stated(fact.left)} {fact.relation} {_as_stated(fact.right)}{self._cause(fact)})"
        for a, b in known.unstretched:
            yield f"unstretched({_as_stated(a)}, {_as_stated(b)})"

    def _properties(self, leaf: Symbol, known: Constraints) -> str:
        return self._keywords(
            least=leaf.low * leaf.divisor if leaf.low else None,
            most=leaf.high * leaf.divisor if leaf.high < math.inf else None,
            multiple_of=leaf.divisor if leaf.divisor > 1 else None,
            from_data=known.depends_on_data(leaf.dim),
            example=known.examples.get(leaf.name),
        )

    def _cause(self, fact: Constraint) -> str:
        return self._keywords(reason=fact.reason, origin=fact.origin or None)

    def _keywords(self, **values: Any) -> str:
        return "".join(f", {key}={self.attribute(x)}" for key, x in values.items() if x is not None and x is not False)


def _as_stated(dim: Dim) -> str:
    leaves = sorted(symbols_of(dim), key=lambda leaf: leaf.name)
    return format_dim(substitute(dim, {leaf: any_integer(leaf.name) // leaf.divisor for leaf in leaves}), quoted)


def _format_array(array: Array) -> str:
    if array.size == 0:
        return "[]"
    if array.dtype not in dtypes.FLOATS:
        return repr(array.tolist())
    if array.ndim:
        return f"[{', '.join(_format_array(array[row, ...]) for row in range(len(array)))}]"
    return _format_float(array)


def _format_float(number: Array) -> str:
    """The fewest digits that read back as the same bits, or else the bits."""
    scalar: Any = (number.astype(dtypes.f32) if number.dtype == dtypes.bf16 else number)[()]
    shortest = float(np.format_float_scientific(scalar, unique=True))
    if np.array(shortest, number.dtype).tobytes() == number.tobytes():
        return repr(shortest)
    return f"bits({number.view(f'u{number.itemsize}').item():#x})"
