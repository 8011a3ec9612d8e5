"""Runs a Python function on tracers, and gives its graph with the Python that goes around it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from zimt.frontends.numpy.arrays import as_array, is_array, layout_of
from zimt.frontends.numpy.guards import Guards, Source
from zimt.frontends.numpy.namespaces import REPLACEMENTS, NumpyFunction, is_scalar_type, scalar_type
from zimt.frontends.numpy.operands import as_value
from zimt.frontends.numpy.scalars import Number, SymInt, Weak
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Builder, Graph
from zimt.ops import control, splices
from zimt.ops.folding import fold
from zimt.shapes import Constraints, TensorType, dtypes
from zimt.shapes.dtypes import Array


@dataclass(frozen=True)
class Traced:
    graph: Graph
    gather_inputs: Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None]
    build_result: Callable[[tuple[Array, ...]], Any]


class _Namespace:
    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._module, name))


def _stand_in(obj: Any) -> Any:
    if isinstance(obj, type(np)):
        return _Namespace(obj)
    if isinstance(obj, type):
        return scalar_type(obj) if is_scalar_type(obj) else obj
    if isinstance(obj, np.ufunc) or (callable(obj) and str(getattr(obj, "__module__", "")).startswith("numpy")):
        return NumpyFunction(obj)
    return REPLACEMENTS.get(obj, obj) if callable(obj) else obj


def trace_call(fn: Any, args: Any, kwargs: Any, static_argnames: Sequence[str] = ()) -> Traced:
    known, guards = Constraints(), Guards()
    sources: list[Source] = []
    tracers = []

    def argument(source: Source) -> Any:
        obj, name = source.obj, f"x{len(sources)}"
        if type(obj) in (list, tuple):
            return type(obj)(map(argument, source.items()))
        if not (is_array(obj) or type(obj) in (int, float)):
            return _stand_in(source.pin_value())
        sources.append(source)
        if type(obj) is float:
            return Weak(builder.input(TensorType(dtypes.f64, ()), name), lambda: source)
        if type(obj) is int:
            dim: Any = known.declare(name, -math.inf, example=obj)
            control.bind_dim(builder.input(TensorType(dtypes.i64, ()), name), dim)
            return SymInt(dim)
        array = as_array(obj)
        shape = tuple(known.declare(f"{name}_{axis}", example=size) for axis, size in enumerate(array.shape))
        value = builder.input(TensorType(array.dtype, shape), name, layout_of(array))
        tracers.append((value, Tracer(value) if isinstance(obj, np.ndarray) else Tracer.result(value)))
        return tracers[-1][1]

    def plan(result: Any) -> Any:
        if isinstance(result, list | tuple):
            parts = list(map(plan, result))
            return lambda arrays: getattr(result, "_make", type(result))(part(arrays) for part in parts)
        if not isinstance(result, Tracer | Number):
            return lambda arrays: result
        outputs.append(as_value(result))
        position = len(outputs) - 1
        return lambda arrays: arrays[position].item() if isinstance(result, Number) else arrays[position][()]

    with Builder(known, fold) as builder:
        outputs: list[Any] = []
        scope = {name: _stand_in(fn.__globals__[name]) for name in fn.__globals__}
        cells = tuple(type(cell)(_stand_in(cell.cell_contents)) for cell in fn.__closure__ or ())
        copy = FunctionType(fn.__code__, scope, None, fn.__defaults__, cells)
        named = Source(guards, "kwargs", kwargs, "")
        positional = argument(Source(guards, "args", tuple(args), ""))
        build = plan(copy(*positional, **{key: argument(named.item(key)) for key in kwargs}))
        for value, tracer in tracers:
            if tracer.memory.written:
                splices.write(value, tracer.value, [0] * value.rank, [1] * value.rank)
        return Traced(builder.finish(outputs), guards.finish(sources), build)
