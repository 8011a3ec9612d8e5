"""Runs a Python function on tracers, and gives its graph with the Python that goes around it."""

import contextvars
import gc
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from zimt.errors import ZimtError
from zimt.frontends.numpy.capture import Capture, current_capture, is_value
from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS, Symbolic, refusal, user_place
from zimt.frontends.numpy.guards import Guards, Program, Source
from zimt.frontends.numpy.inputs import Inputs
from zimt.frontends.numpy.namespaces import real
from zimt.frontends.numpy.operands import as_value, on_freeze
from zimt.frontends.numpy.proxies import ObjectProxy
from zimt.frontends.numpy.scalars import Number
from zimt.frontends.numpy.tracer import Tracer
from zimt.frontends.numpy.trees import flatten
from zimt.graph import Builder, Graph, Value
from zimt.ops.folding import fold
from zimt.ops.selection import drop_unused_counts
from zimt.shapes import Constraints, TensorType
from zimt.shapes.dtypes import Array

_Arguments: TypeAlias = tuple[list[Any], dict[str, Any]]


@dataclass(frozen=True)
class Traced:
    graph: Graph
    # The graph's inputs for a call's (args, kwargs), as the caller's own objects; None if a guard fails.
    # The dtypes, ranks, layouts and sizes of arrays are left for native code to check.
    gather_inputs: Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None]
    build_result: Callable[[tuple[Array, ...]], Any]


def trace_call(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], static_argnames: Sequence[str] | str = ()
) -> Traced:
    """Trace one call. Every size is a symbol, whose example is the size in this call."""
    static = {static_argnames} if isinstance(static_argnames, str) else set(static_argnames)

    def arguments(capture: Capture) -> _Arguments:
        def adopt(source: Source) -> Any:
            return capture.captured(source) if source.label in static else capture.argument(source)

        positional, named = _argument_sources(capture.guards, fn, args, kwargs, static)
        return list(map(adopt, positional)), {source.label: adopt(source) for source in named}

    return _trace(fn, Constraints(), arguments, symbolic_sizes=True)


def trace_types(fn: Callable[..., Any], types: Sequence[TensorType], constraints: Constraints) -> Traced:
    """Trace on arrays of the given types. Captured arrays follow them as inputs, with their static shapes."""

    def arguments(capture: Capture) -> _Arguments:
        sources, _ = _argument_sources(capture.guards, fn, types, {}, set())
        return [capture.inputs.typed(source, source.obj) for source in sources], {}

    return _trace(fn, constraints, arguments, symbolic_sizes=False)


def call_traced(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function as part of the trace that is under way."""
    return current_capture.get().constant(fn)(*args, **kwargs)


def _argument_sources(
    guards: Guards, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], static: set[str]
) -> tuple[list[Source], list[Source]]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # a function written in C may have none
        parameters = inspect.signature(lambda *args, **kwargs: None).parameters.values()
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in sorted(static - {p.name for p in parameters}):
            raise ZimtError(f"static_argnames lists {name!r}, which is not a parameter of {_name(fn)}")
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    names += [f"{rest}[{position}]" for position in range(len(args) - len(names))]
    positional = Source(guards, "args", tuple(args), "").items()
    named = Source(guards, "kwargs", kwargs, "")
    guards.fail_if(f"tuple(kwargs) != {guards.bind(tuple(kwargs))}" if kwargs else "kwargs")
    return list(map(Source.named, positional, names)), [named.item(key).named(key) for key in kwargs]


def _name(fn: Callable[..., Any]) -> str:
    return getattr(fn, "__name__", type(fn).__name__)


def _trace(
    fn: Callable[..., Any], known: Constraints, arguments: Callable[[Capture], _Arguments], symbolic_sizes: bool
) -> Traced:
    frozen: list[tuple[weakref.ref[Array], str]] = []

    def note_frozen(array: Array) -> None:
        frozen.append((weakref.ref(array.base if isinstance(array.base, np.ndarray) else array), user_place()))

    def run() -> Traced:
        with Builder(known, fold) as builder:
            capture = Capture(Guards(), Inputs(builder, symbolic_sizes))
            current_capture.set(capture)
            on_freeze.set(note_frozen)
            args, kwargs = arguments(capture)
            outputs, builder.graph.any_order, build_result = _results(capture.constant(fn)(*args, **kwargs), fn)
            capture.require_unchanged()
            capture.inputs.write_back()
            while drop_unused_counts(builder.finish(outputs)):
                pass
        return Traced(builder.graph, capture.guards.finish(capture.inputs.sources), build_result)

    traced = contextvars.copy_context().run(run)
    _require_temporary(frozen)
    return traced


def _require_temporary(frozen: list[tuple[weakref.ref[Array], str]]) -> None:
    """A real array that became a constant, and that somebody still holds, could change before the next call."""
    if any(array() is not None for array, _ in frozen):
        gc.collect()
    for array, place in frozen:
        if array() is not None:
            reason = "it comes from code that zimt does not trace, so a change to it would go unseen; pass it in"
            raise refusal("an array", reason, place)


def _results(result: Any, fn: Callable[..., Any]) -> tuple[list[Value], frozenset[int], Callable[..., Any]]:
    def kept(obj: Any) -> Any:
        if isinstance(obj, ObjectProxy):
            return obj.__zimt_state__[0].pin_identity()
        if is_value(obj) or isinstance(obj, type):
            return real(obj)
        reason = "a result must be made of arrays, numbers, strings, tuples, lists, dicts and dataclasses"
        raise refusal(f"returning a {type(obj).__name__} from {_name(fn)}", reason)

    def unwrapped(leaf: Any, name: str) -> str:
        if isinstance(leaf, Number):
            return f"{name}.item()"
        return f"{name}[()]" if isinstance(leaf, Tracer) and leaf.is_scalar else name

    leaves, structure = flatten(result, lambda node: isinstance(node, Symbolic | np.ndarray))
    program = Program()
    parts = (unwrapped(leaf, f"outputs[{position}]") for position, leaf in enumerate(leaves))
    body = [f"return {structure.expression(program, parts, kept)}"]
    any_order = frozenset(at for at, x in enumerate(leaves) if isinstance(x, Tracer) and not x.has_row_major_order)
    return list(map(as_value, leaves)), any_order, program.define("build_result(outputs)", body)


IMPLEMENTATIONS["array_namespace"] = lambda: current_capture.get().constant(np)
