"""Runs one NumPy function on every engine.

Each engine has a process to itself, so a peer simply rebinds the function's global `np` to its own namespace.
The peers get static shapes, and arguments that are already in their own array type.
"""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any, TypeAlias, cast

import numpy as np

import zimt
from benchmarks.suite import Row, Suite
from zimt.cli.engines import onnxruntime_session
from zimt.cli.racing import Call, as_arrays
from zimt_runtime.signature import Array

Function: TypeAlias = Callable[..., Any]
_OPSET = 20


def race_function(suite: Suite, case: str, function: Function, arrays: Sequence[Array]) -> tuple[Row, int]:
    """The outcomes, and the bytes that the function must read and write."""
    expected = as_arrays(function(*arrays))
    row = suite.race(case, partial(function_calls, function, arrays, suite.threads), expected)
    return row, sum(array.nbytes for array in (*arrays, *expected))


def function_calls(function: Function, arrays: Sequence[Array], threads: int, engine: str) -> list[Call]:
    return [_ENGINES[engine](function, [np.copy(array) for array in arrays], threads)]


def _numpy(function: Function, arrays: Sequence[Array], threads: int) -> Call:
    return partial(function, *arrays)


@cache
def _jitted(function: Function, threads: int) -> Function:
    """One compilation serves all sizes."""
    return cast(Function, zimt.jit(function, threads=threads))


def _zimt(function: Function, arrays: Sequence[Array], threads: int) -> Call:
    return partial(_jitted(function, threads), *arrays)


def _torch(function: Function, arrays: Sequence[Array], threads: int) -> Call:
    import torch

    from benchmarks import torch_namespace

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.compiler.reset()  # or each call would first try the guards of the earlier sizes
    options: dict[str, Any] = {"compile_threads": 1}  # a pool of compilers would start up during the timing
    compiled = torch.compile(_over(torch_namespace, function), dynamic=False, fullgraph=True, options=options)
    return partial(compiled, *map(torch.from_numpy, arrays))


def _jax(function: Function, arrays: Sequence[Array], threads: int) -> Call:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", any(array.dtype == np.float64 for array in arrays))
    function, arrays = _on_contiguous(_over(jax.numpy, function), arrays)
    call = partial(jax.jit(function), *map(jax.device_put, arrays))

    def finished() -> Any:
        results = call()
        (results[-1] if type(results) is tuple else results).block_until_ready()
        return results

    return finished


def _onnxruntime(function: Function, arrays: Sequence[Array], threads: int) -> Call:
    """The graph is torch's trace of the function. ONNX Runtime applies its own fusions to it."""
    import torch

    from benchmarks import torch_namespace

    function, arrays = _on_contiguous(_over(torch_namespace, function), arrays)
    module = torch.nn.Module()
    module.forward = function
    feed = {f"input{position}": array for position, array in enumerate(arrays)}
    model: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        tensors = tuple(map(torch.from_numpy, arrays))
        torch.onnx.export(module, tensors, model, input_names=list(feed), opset_version=_OPSET, dynamo=False)
    session = onnxruntime_session(model.getvalue(), threads, {})
    return partial(session.run, [port.name for port in session.get_outputs()], feed)


def _over(namespace: Any, function: Function) -> Function:
    cast(FunctionType, function).__globals__["np"] = namespace
    return function


def _on_contiguous(function: Function, arrays: Sequence[Array]) -> tuple[Function, list[Array]]:
    """For engines without strides: a transpose becomes part of the function, where the engine can fuse it."""
    flipped = [not array.flags.c_contiguous for array in arrays]

    def flip(arguments: Sequence[Any]) -> list[Any]:
        return [x.T if transposed else x for x, transposed in zip(arguments, flipped, strict=True)]

    return lambda *arguments: function(*flip(arguments)), flip(arrays)


_ENGINES = {"numpy": _numpy, "torch": _torch, "jax": _jax, "onnxruntime": _onnxruntime, "zimt": _zimt}
ENGINES = tuple(_ENGINES)
