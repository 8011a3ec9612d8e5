"""Builds the graph of a document, node for node: nothing is folded, shared or dropped."""

import dataclasses
import importlib
import pkgutil
import typing
from collections.abc import Mapping
from functools import cache
from typing import Any

import zimt.ops
from zimt.errors import ShapeError
from zimt.frontends.text.attributes import Context, read_keywords
from zimt.frontends.text.scanner import Place, TextError, located
from zimt.frontends.text.scoping import check_scopes
from zimt.frontends.text.sizes import Sizes
from zimt.frontends.text.syntax import Block, Definition, Document, Statement, Use
from zimt.frontends.text.validation import check_operands, check_results
from zimt.graph import Builder, Graph, Layout, Node, Origin, Primitive, Value
from zimt.graph.primitive import PRIMITIVES, op_name
from zimt.graph.verifier import same_type
from zimt.ops.elementwise import FUNCTIONS, Elementwise
from zimt.shapes import TensorType
from zimt.shapes.dim import interval
from zimt.shapes.dtypes import Array

for _family in pkgutil.iter_modules(zimt.ops.__path__):
    importlib.import_module(f"zimt.ops.{_family.name}")  # which registers its primitives

_LAYOUT = {"order": tuple[int, ...], "dense": int}


def build_graph(document: Document, sizes: Sizes, weights: Mapping[str, Array]) -> Graph:
    sizes.restore()
    reader = _Reader(sizes, weights)
    graph = reader.block(document.graph, Builder(sizes.known))
    with located(document.graph.place):
        check_scopes(graph, reader.places)
    sizes.known.origin = ""
    sizes.known.examples.update(sizes.examples)
    return graph


@cache
def _annotations(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


class _Reader:
    def __init__(self, sizes: Sizes, weights: Mapping[str, Array]) -> None:
        self._sizes, self._weights = sizes, weights
        self._primitives = {op_name(cls.__name__): cls for cls in PRIMITIVES if cls is not Elementwise}
        self.places: dict[Node | Value, Place] = {}

    def block(self, block: Block, builder: Builder) -> Graph:
        graph, values = builder.graph, _Values()
        with builder:
            for declaration in block.requirements:
                self._sizes.require(declaration)
            for definition in block.inputs:
                with located(definition.place):
                    values.define(definition, self._input(definition, builder))
            for statement in block.statements:
                with located(statement.place):
                    graph.nodes.append(self._node(statement, builder, values))
        notes = []
        for use in block.outputs:
            graph.outputs.append(values.find(use))
            notes.append(read_keywords(use.notes, {"name": str, "any_order": bool}))
        graph.output_names = [note.get("name", f"output{at}") for at, note in enumerate(notes)]
        graph.any_order = frozenset(at for at, note in enumerate(notes) if note.get("any_order"))
        if graph.requirements:
            inferred = slice(len(block.requirements), None)
            graph.requirements[inferred] = [dataclasses.replace(x, derived=True) for x in graph.requirements[inferred]]
        return graph

    def _input(self, definition: Definition, builder: Builder) -> Value:
        type = self._sizes.type(definition)
        if builder.parent is None and any(interval(size)[1] < 0 for size in type.shape):
            raise TextError(definition.shape.place, "a size is negative")
        notes = read_keywords(definition.notes, {"name": str} | (_LAYOUT if builder.parent is None else {}))
        layout = None
        if not notes.keys().isdisjoint(_LAYOUT):
            layout = Layout(notes.get("order", tuple(range(type.rank))), notes.get("dense", type.rank))
            if sorted(layout.order) != list(range(type.rank)) or not 0 <= layout.dense <= type.rank:
                raise ShapeError(f"order must list each of the {type.rank} axes once, and dense count some of them")
        value = builder.input(type, notes.get("name", None if definition.name.isdigit() else definition.name), layout)
        self.places[value] = definition.place
        return value

    def _node(self, statement: Statement, builder: Builder, values: "_Values") -> Node:
        known = self._sizes.known
        operands = tuple(map(values.find, statement.operands))
        written = list(map(self._sizes.type, statement.results))
        op = self._op(statement, builder, written).with_dims(known.resolve)
        notes = read_keywords(statement.notes, {"op": str, "at": str})
        node = Node(op, operands, Origin(notes.get("op", ""), notes.get("at", "")))
        known.origin = str(node.origin) or op.name
        types = _infer(op, operands)
        if len(types) != len(written):
            raise ShapeError(f"the number of results is {len(written)}, but {op.name} gives {len(types)}")
        node.outputs = tuple(Value(builder.graph, type, node) for type in types)
        for definition, type, value in zip(statement.results, written, node.outputs, strict=True):
            if not same_type(type, value.type, known):
                raise TextError(definition.place, f"the type is written as {type}, but {op.name} gives {value.type}")
            value.name = read_keywords(definition.notes, {"name": str}).get("name")
            values.define(definition, value)
        self.places[node] = statement.place
        return node

    def _op(self, statement: Statement, builder: Builder, results: list[TensorType]) -> Primitive:
        name = statement.op
        cls = Elementwise if name in FUNCTIONS else self._primitives.get(name)
        if cls is None:
            raise ShapeError(f"there is no op named {name}")
        annotations = {} if cls is Elementwise else _annotations(typing.cast(type, cls))
        attributes = read_keywords(statement.attributes, annotations, Context(self._sizes.dim, self._weights, results))
        for field, body in statement.bodies.items():
            if annotations.get(field) is not Graph:
                raise TextError(body.place, f"{name} has no body named {field}")
            attributes[field] = self.block(body, builder.nested())
        if cls is Elementwise:
            return Elementwise(name)
        for declared in dataclasses.fields(cls):
            if declared.name not in attributes and declared.default is declared.default_factory:  # both are MISSING
                raise ShapeError(f"{name} needs {declared.name}")
        return cls(**attributes)


def _infer(op: Primitive, operands: tuple[Value, ...]) -> tuple[TensorType, ...]:
    check_operands(op, operands)
    try:
        inferred = op.infer(*(value.type for value in operands))
    except (
        LookupError,
        ValueError,
        ZeroDivisionError,
    ) as error:  # from a primitive that `check_operands` does not know
        raise ShapeError(f"{op.name} does not take these operands and attributes: {error}") from None
    types = inferred if isinstance(inferred, tuple) else (inferred,)
    check_results(op, operands, types)
    return types


class _Values:
    """Of one graph. A body sees only its own."""

    def __init__(self) -> None:
        self._by_name: dict[str, Value] = {}

    def define(self, definition: Definition, value: Value) -> None:
        if self._by_name.setdefault(definition.name, value) is not value:
            raise TextError(definition.place, f"%{definition.name} is defined twice")

    def find(self, use: Use) -> Value:
        if use.name not in self._by_name:
            raise TextError(use.place, f"%{use.name} is not defined in this graph")
        return self._by_name[use.name]
