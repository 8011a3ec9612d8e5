"""The things that `zimt.compile` takes, each as a way to build its graph, perhaps more than once."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zimt.driver.binding import Binding, Stretching, Values
from zimt.driver.files import model_path
from zimt.errors import ZimtError
from zimt.graph import Graph
from zimt.shapes import Constraints, Dim, Shape, Symbol, substitute, symbols_of
from zimt.shapes.parsing import parse_type
from zimt_runtime.executable import Inputs

Shapes: TypeAlias = Mapping[str, int | tuple[int, int]]


class Reading(NamedTuple):
    shapes: list[Shape]  # of the caller's inputs, as declared
    build: Callable[[Values], tuple[Graph, Binding]]
    data_files: frozenset[Path] = frozenset()


# Declares the dims of the inputs. The user's facts about them are added before the graph is built.
Source = Callable[[Constraints], Reading]


class Built(NamedTuple):
    graph: Graph
    binding: Binding
    stretching: Stretching
    data_files: frozenset[Path]

    def standalone_graph(self) -> Graph:
        """With the arrays that a function captured as constants, at their present values."""
        count = len(self.stretching.declared)
        if len(self.graph.inputs) == count:
            return self.graph
        from zimt.frontends.numpy import as_array, is_array
        from zimt.passes.freezing import freeze_inputs

        gathered = self.binding.gather((None,) * count)
        if gathered is None:
            raise ZimtError("a value that the function reads changed while it was traced")
        return freeze_inputs(self.graph, [as_array(x) if is_array(x) else np.asarray(x) for x in gathered[count:]])


def open_source(source: Any, inputs: Sequence[str] | None) -> Source:
    if callable(source) != (inputs is not None) or isinstance(inputs, str):
        raise ZimtError('a function, and only a function, is compiled with a list such as inputs=["f32[batch, 768]"]')
    if inputs is not None:
        return partial(_read_function, source, list(inputs))
    if isinstance(source, str | os.PathLike):
        return partial(_read_file, model_path(source))
    if type(source).__name__ != "ModelProto":
        raise ZimtError(f"compile takes a path, an onnx.ModelProto or a function, not {type(source).__name__}")
    from zimt.frontends.onnx import read_model

    return partial(read_onnx, read_model(source))


def build_graph(source: Source, shapes: Shapes, examples: Mapping[str, int], values: Values | None = None) -> Built:
    known = Constraints(examples)
    reading = source(known)
    _apply_shapes_option(known, reading.shapes, shapes)
    graph, binding = reading.build(values or {})
    return Built(graph, binding, _stretching(reading.shapes, known), reading.data_files)


def _apply_shapes_option(known: Constraints, declared: Sequence[Shape], shapes: Shapes) -> None:
    dims = {leaf.name: leaf.dim * leaf.divisor for shape in declared for leaf in symbols_of(*shape)}
    known.origin = "the shapes option"
    for name, given in shapes.items():
        if name not in dims:
            raise ZimtError(f"shapes names {name!r}, but this model's dims are: {', '.join(sorted(dims)) or 'none'}")
        bounds = tuple(given) if isinstance(given, tuple | list) else (given, given)
        if len(bounds) != 2 or not all(hasattr(n, "__index__") for n in bounds) or not 0 <= bounds[0] <= bounds[1]:
            raise ZimtError(f"shapes gives {name} as {given!r}, but takes a size or a pair (least, most)")
        known.require(dims[name], ">=", int(bounds[0]), f"{name} is below its least size")
        known.require(dims[name], "<=", int(bounds[1]), f"{name} is above its greatest size")
    known.origin = ""


def _stretching(declared: Sequence[Shape], known: Constraints) -> Stretching:
    names = sorted({leaf.name for shape in declared for leaf in symbols_of(*shape)})

    def text(dim: Dim) -> str:
        plain = {x: Symbol.of(f"s{names.index(x.name)}", x.low, x.high, x.divisor).dim for x in symbols_of(dim)}
        return str(substitute(dim, plain))

    pairs = [pair for pair in known.unstretched if all(leaf.name in names for leaf in symbols_of(*pair))]
    return Stretching(names, *([list(map(text, dims)) for dims in listed] for listed in (declared, pairs)))


def _read_file(path: Path, known: Constraints) -> Reading:
    """The file is read each time, so that its weights are not held beside their packed copies."""
    if path.suffix.lower() == ".zir":
        from zimt.frontends.text import read_graph

        text = read_graph(path, known)
        return Reading(text.shapes, lambda values: (text.build(), Binding()), frozenset(text.files[1:]))
    from zimt.frontends.onnx import read_model

    return read_onnx(read_model(path, mapped=True), known)


def read_onnx(model: Any, known: Constraints, every_value: bool = False) -> Reading:
    from zimt.frontends import onnx

    shapes = [tuple(known.declare(size) if isinstance(size, str) else size for size in x.shape) for x in model.inputs]
    return Reading(
        shapes, lambda values: (onnx.build_graph(model, known, values, every_value), Binding()), model.data_files
    )


def _read_function(function: Callable[..., Any], inputs: Sequence[str], known: Constraints) -> Reading:
    from zimt.driver.arrays import run_on_arrays
    from zimt.frontends.numpy import trace_types

    try:
        inspect.signature(function).bind(*inputs)
    except TypeError as error:
        raise ZimtError(f"inputs has {len(inputs)} entries, which the function cannot take: {error}") from None
    except ValueError:  # a function written in C may have no signature
        pass
    types = [parse_type(text, known.declare) for text in inputs]

    def forms(gathered: Inputs) -> list[object]:
        """What the code assumes of the captured arrays, which follow the caller's."""
        described = ("dtype", "shape", "strides")
        return [[getattr(x, name, type(x)) for name in described] for x in gathered[len(types) :]]

    def build(values: Values) -> tuple[Graph, Binding]:
        traced = trace_types(function, types, known)
        gather_inputs = traced.gather_inputs
        expected = forms(gather_inputs(tuple(types), {}) or ())

        def gather(given: Inputs) -> Inputs | None:
            gathered = gather_inputs(given, {})
            return None if gathered is None or (expected and forms(gathered) != expected) else gathered

        return traced.graph, Binding(gather, run_on_arrays)

    return Reading([declared.shape for declared in types], build)
