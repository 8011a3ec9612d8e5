"""`zimt.jit`: traces a function on its first call, and again only for another kind of arguments."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from zimt.driver.arrays import run_on_arrays
from zimt.driver.options import Options
from zimt.driver.pipeline import compile_graph
from zimt.errors import ZimtError
from zimt.frontends.numpy import call_traced, trace_call
from zimt.graph.builder import is_building
from zimt_runtime.errors import MismatchError, OutOfMemoryError
from zimt_runtime.executable import Executable, Inputs, Outputs

MAX_VARIANTS = 64

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class _Variant(NamedTuple):
    gather_inputs: Callable[[Arguments, Keywords], Inputs | None]
    executable: Executable
    build_result: Callable[[Outputs], Any]


def jit_function(function: Callable[..., Any], options: Options, static_argnames: Sequence[str]) -> Any:
    """A plain function, since calling an object would cost a good part of a small kernel's time."""
    variants: list[_Variant] = []  # the newest first
    tracing = threading.RLock()
    latest: Any = (lambda args, kwargs: None, None, None)

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        gather_inputs, executable, build_result = latest
        inputs = gather_inputs(args, kwargs)
        if inputs is not None:
            try:
                outputs = executable.repeat(inputs)
            except OutOfMemoryError:  # for results of the last call's size, which this one may not need
                outputs = None
            if outputs is not None:
                return build_result(outputs)
        return dispatch(args, kwargs)

    def attempt(variant: _Variant, args: Arguments, kwargs: Keywords) -> Any:
        nonlocal latest
        inputs = variant.gather_inputs(args, kwargs)
        if inputs is None:
            raise MismatchError("a value that the function reads changed while it was traced")
        outputs = run_on_arrays(variant.executable, inputs)
        latest = variant
        return variant.build_result(outputs)

    def dispatch(args: Arguments, kwargs: Keywords) -> Any:
        if is_building():
            return call_traced(function, args, kwargs)
        tried = sorted(variants, key=lambda variant: variant is not latest)
        for variant in tried:
            try:
                return attempt(variant, args, kwargs)
            except MismatchError:
                continue
        with tracing:
            # Another thread may have compiled just this variant meanwhile.
            fresh = compile_variant(args, kwargs) if all(known in tried for known in variants) else None
        return dispatch(args, kwargs) if fresh is None else attempt(fresh, args, kwargs)

    def compile_variant(args: Arguments, kwargs: Keywords) -> _Variant:
        traced = trace_call(function, args, kwargs, static_argnames)
        compiled = compile_graph(traced.graph, options)
        variant = _Variant(traced.gather_inputs, compiled.load(options), traced.build_result)
        variants[:] = [variant, *variants[: MAX_VARIANTS - 1]]
        vars(jitted).update(compilations=vars(jitted)["compilations"] + 1, kernels=compiled.kernels)
        return variant

    if not callable(function):
        raise ZimtError(f"jit takes a function, not {type(function).__name__}")
    vars(jitted).update(compilations=0, kernels=[], __zimt_function__=function)
    return jitted
