"""Runs NumPy functions through the compiler, and compares them with NumPy itself."""

import copy
import dataclasses
import functools

import numpy as np

from compile_helpers import compile_graph
from zimt.frontends.numpy import trace_call
from zimt.shapes import dtypes

TOLERANCES = {dtypes.f64: 1e-12, dtypes.f32: 1e-5, dtypes.f16: 2e-3, dtypes.bf16: 2e-2}


@functools.lru_cache(maxsize=4)
def _compiled(traced):
    return compile_graph(traced.graph)


def execute(traced, *args, **kwargs):
    """Compiles and calls what was traced. Sizes may differ from those that it was traced with."""
    inputs = traced.gather_inputs(args, kwargs)
    assert inputs is not None, "a guard failed"
    return traced.build_result(_compiled(traced)(*inputs))


def run(fn, *args, **kwargs):
    return execute(trace_call(fn, args, kwargs), *args, **kwargs)


def assert_same(actual, expected):
    """The same structure, dtypes and shapes, and the same numbers up to rounding."""
    if isinstance(expected, np.ndarray | np.generic):
        assert isinstance(actual, np.ndarray | np.generic), type(actual)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        tolerance = TOLERANCES.get(expected.dtype)
        if tolerance is None:
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=tolerance, atol=tolerance)
        return
    assert type(actual) is type(expected)
    if dataclasses.is_dataclass(expected):
        assert_same(dataclasses.astuple(actual), dataclasses.astuple(expected))
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted)
    elif isinstance(expected, float):
        assert_same(np.float64(actual), np.float64(expected))
    else:
        assert actual == expected


def check(fn, *args, **kwargs):
    """The result, and what is written to the arguments, are NumPy's."""
    their_args, their_kwargs = copy.deepcopy((args, kwargs))
    with np.errstate(all="ignore"):
        expected = fn(*their_args, **their_kwargs)
    actual = run(fn, *args, **kwargs)
    assert_same(actual, expected)
    for ours, theirs in zip(args, their_args, strict=True):
        if isinstance(ours, np.ndarray | list | tuple | dict):
            assert_same(ours, theirs)
    return actual


def floats(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
