"""The program that is looked at: its graph, a name for each value, and its named dims."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zimt.analysis.facts import Fact, facts_of
from zimt.analysis.sizes import SizeSpace
from zimt.driver.files import model_path
from zimt.driver.sources import Reading, Shapes, Source, build_graph, open_source, read_onnx
from zimt.errors import UnsupportedError
from zimt.graph import Graph, Kind, Origin, Value
from zimt.ops.control import BindDim
from zimt.ops.sources import constant_array
from zimt.shapes import Constraints, Dim, Shape, Symbol, symbols_of

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Subject:
    graph: Graph
    values: dict[str, Value]  # by name, operands before their users
    declared: list[Shape]  # the shapes of the caller's inputs, before any fact was learnt
    path: Path | None = None
    proto: "ModelProto | None" = field(default=None, repr=False)  # that of a file lacks its large weights

    @classmethod
    def of(cls, graph: Graph, declared: Sequence[Shape] | None = None) -> "Subject":
        """A value that the source does not name has its number in the printed graph."""
        made = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
        outputs = dict(zip(graph.output_names, graph.outputs, strict=True))
        values: dict[str, Value] = {}
        for number, value in enumerate(made):
            if value.name and value.name not in values and value.name not in outputs:
                values[value.name] = value
            elif value not in graph.outputs or value.producer is None:
                values[f"%{number}"] = value
        return cls(graph, values | outputs, [x.shape for x in graph.inputs] if declared is None else list(declared))

    @cached_property
    def inputs(self) -> dict[str, Value]:
        """The caller's, without the arrays that a function captured."""
        return {self.names[value]: value for value in self.graph.inputs[: len(self.declared)]}

    @cached_property
    def outputs(self) -> dict[str, Value]:
        return dict(zip(self.graph.output_names, self.graph.outputs, strict=True))

    @cached_property
    def names(self) -> dict[Value, str]:
        """The first name of each value."""
        return {value: name for name, value in reversed(self.values.items())}

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The inputs' dims as they were declared."""
        known = self.graph.constraints
        return known.by_age(symbols_of(*(size for shape in self.declared for size in shape)))

    @cached_property
    def dims(self) -> dict[str, Dim]:
        """What each of those has become, such as `past + seq` or 4."""
        return {leaf.name: self.graph.constraints.resolve(leaf.dim * leaf.divisor) for leaf in self.symbols}

    @cached_property
    def from_data(self) -> dict[str, Origin]:
        """The symbols for sizes that depend on data, and the op that gives each."""
        known = self.graph.constraints
        origins: dict[str, Origin] = {}
        for node in self.graph.nodes:
            if node.op.kind is Kind.HOST:
                bound = [known.resolve(node.op.dim)] if isinstance(node.op, BindDim) else []
                for leaf in known.by_age(symbols_of(*bound, *(size for x in node.outputs for size in x.shape))):
                    if known.depends_on_data(leaf.dim):
                        origins.setdefault(leaf.name, node.origin)
        return origins

    @cached_property
    def facts(self) -> list[Fact]:
        return facts_of(self.graph, self.symbols)

    @cached_property
    def space(self) -> SizeSpace:
        return SizeSpace(self.dims, [size for value in self.inputs.values() for size in value.shape], self.facts)


def open_subject(
    source: Any,
    inputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    examples: Mapping[str, int] | None = None,
    *,
    weights: bool,
) -> Subject:
    """Without `weights`, the graph has the right shapes, but cannot be run."""
    path = model_path(source) if isinstance(source, str | os.PathLike) and inputs is None else None
    is_onnx = path.suffix.lower() != ".zir" if path else type(source).__name__ == "ModelProto" and inputs is None
    build = partial(_build, shapes=shapes or {}, examples=examples or {}, standalone=weights)
    if not is_onnx:
        return replace(Subject.of(*build(open_source(path or source, inputs))), path=path)
    from zimt.frontends.onnx.reading import LARGE_WEIGHT, read_model, read_skeleton, read_structure

    proto = read_skeleton(path) if path else source
    model = read_model(path or source) if weights else read_structure(proto, path)
    with_weights = partial(open_subject, path or source, None, shapes, examples, weights=True)
    try:
        graph, declared = build(partial(read_onnx, model, every_value=True))
    except UnsupportedError as error:
        if weights or error.call is None:
            raise
        return with_weights()  # the node may need a constant that is cut from one
    if not weights and _weights_decide_a_size(graph, LARGE_WEIGHT):
        return with_weights()
    named = dict(zip(graph.output_names, graph.outputs, strict=True))
    outputs = list(model.graph.outputs)
    graph = replace(graph, outputs=[named[name] for name in outputs], output_names=outputs)
    return Subject(graph, named, declared, path, proto)


def _build(source: Source, shapes: Shapes, examples: Mapping[str, int], standalone: bool) -> tuple[Graph, list[Shape]]:
    declared: list[Shape] = []

    def noting_shapes(known: Constraints) -> Reading:
        reading = source(known)
        declared.extend(reading.shapes)
        return reading

    built = build_graph(noting_shapes, shapes, examples)
    return built.standalone_graph() if standalone else built.graph, declared


def _weights_decide_a_size(graph: Graph, large: int) -> bool:
    """Whether a size seems to come from data only because a weight was not read."""
    constant: set[Value] = set()
    unread: set[Value] = set()
    for node in graph.nodes:
        if constant.issuperset(node.inputs):
            constant.update(node.outputs)
            array = constant_array(node.outputs[0]) if node.outputs else None
            if not unread.isdisjoint(node.inputs) or (array is not None and array.size > large):
                if node.op.kind is Kind.HOST:
                    return True
                unread.update(node.outputs)
    return False
