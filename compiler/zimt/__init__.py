"""zimt: a tensor graph compiler. Everything heavy is imported on first use."""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from zimt.errors import ZimtError

if TYPE_CHECKING:
    from zimt import nn, onnx_backend, testing
    from zimt.driver.model import CompiledModel
    from zimt.driver.per_value import ModelPerValue
    from zimt.frontends.numpy.control import cond, scan, while_loop
    from zimt.shapes import TensorType

__all__ = [
    "ZimtError",
    "compile",
    "cond",
    "infer_shapes",
    "jit",
    "nn",
    "onnx_backend",
    "save_graph",
    "scan",
    "testing",
    "while_loop",
]

_CONTROL_FLOW = ("cond", "scan", "while_loop")


def jit(
    function: Callable[..., Any] | None = None,
    *,
    static_argnames: str | Sequence[str] = (),
    target: str = "cpu",
    cpu: str = "native",
    threads: int | None = None,
    precision: str | None = None,
) -> Any:
    """Compile a NumPy function on its first call. One compilation serves every size."""
    if function is None:
        return partial(
            jit, static_argnames=static_argnames, target=target, cpu=cpu, threads=threads, precision=precision
        )
    from zimt.driver.jit import jit_function
    from zimt.driver.options import Options

    names = [static_argnames] if isinstance(static_argnames, str) else static_argnames
    return jit_function(function, Options(target, cpu, threads, precision), names)


def compile(
    source: Any,
    *,
    inputs: Sequence[str] | None = None,
    shapes: Mapping[str, int | tuple[int, int]] | None = None,
    target: str = "cpu",
    cpu: str = "native",
    threads: int | None = None,
    precision: str | None = None,
) -> "CompiledModel | ModelPerValue":
    """Compile a file (.onnx, .zir or `hf://OWNER/REPO/FILE`), an ONNX ModelProto, or a function of typed `inputs`.

    `shapes` fixes a named dim, or bounds it with a pair (least, most). A function's nested results come back flat.
    """
    from zimt.driver.compiling import compile_model
    from zimt.driver.options import Options

    return compile_model(source, inputs, Options(target, cpu, threads, precision), shapes or {})


def infer_shapes(
    source: Any, *, inputs: Sequence[str] | None = None, shapes: Mapping[str, int | tuple[int, int]] | None = None
) -> dict[str, "TensorType"]:
    """The type of each value in anything that `compile` takes, in terms of the inputs' dims."""
    from zimt.analysis.subject import open_subject

    return {name: value.type for name, value in open_subject(source, inputs, shapes, weights=False).values.items()}


def save_graph(
    source: Any,
    path: str | os.PathLike[str],
    inputs: Sequence[str] | None = None,
    shapes: Mapping[str, int | tuple[int, int]] | None = None,
) -> None:
    """Save anything that `compile` takes as graph text (.zir), with its weights beside it."""
    from zimt.driver.sources import build_graph, open_source
    from zimt.frontends.text import write_graph

    write_graph(build_graph(open_source(source, inputs), shapes or {}, {}).standalone_graph(), path)


def __getattr__(name: str) -> Any:
    if name in _CONTROL_FLOW:
        return getattr(importlib.import_module("zimt.frontends.numpy.control"), name)
    if name in ("nn", "onnx_backend", "testing"):
        return importlib.import_module(f"zimt.{name}")
    raise AttributeError(f"module 'zimt' has no attribute {name!r}")
