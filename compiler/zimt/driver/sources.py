"""The things that `zimt.compile` takes, each as a way to build its graph, perhaps more than once."""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from zimt.errors import ModelFileError, ZimtError
from zimt.graph import Graph
from zimt.shapes import Constraints, Shape
from zimt.shapes.parsing import parse_type
from zimt_runtime.executable import Executable, Inputs, Outputs


class Binding(NamedTuple):
    """How a call reaches the graph's code."""

    gather: Callable[[Inputs], Inputs | None] = lambda inputs: inputs  # None if the source must be read again
    run: Callable[[Executable, Inputs], Outputs] = Executable.run


class Reading(NamedTuple):
    shapes: list[Shape]  # of the caller's inputs, as declared
    build: Callable[[], tuple[Graph, Binding]]


# Declares the dims of the inputs. The user's facts about them are added before the graph is built.
Source = Callable[[Constraints], Reading]


def open_source(source: Any, inputs: Sequence[str] | None) -> Source:
    if callable(source) != (inputs is not None) or isinstance(inputs, str):
        raise ZimtError('a function, and only a function, is compiled with a list such as inputs=["f32[batch, 768]"]')
    if inputs is not None:
        return partial(_read_function, source, list(inputs))
    from zimt.frontends import hub, onnx

    if isinstance(source, str | os.PathLike):
        return _OnnxFile(hub.download(source) if str(source).startswith("hf://") else Path(source))  # type: ignore[arg-type]
    if type(source).__name__ != "ModelProto":
        raise ZimtError(f"compile takes a path, an onnx.ModelProto or a function, not {type(source).__name__}")
    return partial(_read_onnx, onnx.read_model(source))


def _read_onnx(model: Any, known: Constraints) -> Reading:
    from zimt.frontends.onnx import build_graph

    shapes = [tuple(known.declare(size) if isinstance(size, str) else size for size in x.shape) for x in model.inputs]
    return Reading(shapes, lambda: (build_graph(model, known), Binding()))


class _OnnxFile:
    """The file is read each time, so that its weights are not held beside their packed copies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stamps: set[tuple[int, int]] | None = None

    def __call__(self, known: Constraints) -> Reading:
        from zimt.frontends.onnx import read_model

        model = read_model(self.path)
        stamps = {(status.st_mtime_ns, status.st_size) for status in map(os.stat, (self.path, *model.data_files))}
        if self.stamps not in (None, stamps):
            raise ModelFileError(f"these sizes need {self.path} again, but it has changed; compile it anew")
        self.path, self.stamps = self.path.absolute(), stamps
        return _read_onnx(model, known)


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

    def build() -> tuple[Graph, Binding]:
        traced = trace_types(function, types, known)
        gather_inputs = traced.gather_inputs
        expected = forms(gather_inputs(tuple(types), {}) or ())

        def gather(given: Inputs) -> Inputs | None:
            gathered = gather_inputs(given, {})
            return None if gathered is None or (expected and forms(gathered) != expected) else gathered

        return traced.graph, Binding(gather, run_on_arrays)

    return Reading([declared.shape for declared in types], build)
