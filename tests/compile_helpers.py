"""Compiles graphs and functions for each kind of CPU that can be tried on this machine."""

import dataclasses

import numpy as np
import pytest

import zimt
from zimt.driver.arrays import run_on_arrays
from zimt.driver.options import Options
from zimt.driver.pipeline import build, partition_for
from zimt.frontends.numpy import trace_call, trace_types
from zimt.graph import verify
from zimt.kernel.target import cpu_target, runs_here
from zimt.shapes import Constraints
from zimt.shapes.parsing import parse_type


class NeonShaped(Options):
    """NEON's vector width and register count, in this machine's instructions."""

    @property
    def machine(self):
        return dataclasses.replace(cpu_target(), vector_bytes=16, registers=32)


TARGET = zimt.jit.__kwdefaults__["target"]
MACHINES = {"native": Options(TARGET), "neon-shaped": NeonShaped(TARGET)}
MACHINES |= {name: Options(TARGET, name) for name in ("x86-64-v3",) if runs_here(cpu_target(name))}
if TARGET == "cuda":
    MACHINES = {"native": MACHINES["native"]}
on_each_machine = pytest.mark.parametrize("options", MACHINES.values(), ids=MACHINES)


def compile_graph(graph, options=MACHINES["native"]):
    verify(graph)
    executable = build(partition_for(graph, options), options).load(options)
    return lambda *inputs: run_on_arrays(executable, inputs)


def compile_call(function, options, *args):
    """One compilation, which refuses arguments that would need another."""
    traced = trace_call(function, args, {})
    run = compile_graph(traced.graph, options)
    return lambda *args: traced.build_result(run(*traced.gather_inputs(args, {})))


def graph_of(function, *types):
    known = Constraints()
    return trace_types(function, [parse_type(text, known.declare) for text in types], known).graph


def assert_near(actual, expected, tolerance=2e-6):
    """By the relative norm, which suits sums whose order differs. NaN and infinities must match exactly."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    ours, theirs = (np.asarray(x)[finite].astype(np.float64) for x in (actual, expected))
    assert np.linalg.norm(ours - theirs) <= tolerance * max(np.linalg.norm(theirs), np.sqrt(theirs.size))
