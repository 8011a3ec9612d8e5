"""Every primitive, on its own samples: compiled code against the NumPy reference, at several sizes."""

import importlib
import pkgutil

import numpy as np
import pytest

import zimt.ops
from compile_helpers import compile_graph
from tracing_helpers import assert_same
from zimt.graph import Builder, Kind, Primitive, interpret, primitive
from zimt.graph.primitive import PRIMITIVES
from zimt.shapes import TensorType, dtypes, evaluate
from zimt.shapes.parsing import parse_type

for module in pkgutil.iter_modules(zimt.ops.__path__):
    importlib.import_module(f"zimt.ops.{module.name}")

SAMPLES = [(op, sample) for op in PRIMITIVES for sample in op.samples]
SIZES = [{"n": 0, "m": 3}, {"n": 1, "m": 1}, {"n": 3, "m": 0}, {"n": 17, "m": 16}, {"n": 70, "m": 131}]


def random_operand(rng, type, sizes):
    shape = [evaluate(size, sizes) for size in type.shape]
    if type.dtype in dtypes.FLOATS:
        return rng.uniform(-1.3, 1.3, shape).astype(type.dtype)
    return rng.integers(-2, 2, shape).astype(type.dtype)


def describe(case):
    op, sample = case
    return "-".join(
        [op.__name__, *sample.operands, *(str(x) for x in sample.attributes.values() if "\n" not in str(x))]
    )


@pytest.mark.parametrize("case", SAMPLES, ids=describe)
def test_compiled_code_matches_the_reference(case):
    op, sample = case
    with Builder() as builder:
        declare = builder.graph.constraints.declare
        operands = [builder.input(parse_type(text, declare)) for text in sample.operands]
        builder.input(TensorType(dtypes.u8, (declare("n"), declare("m"))))
        graph = builder.finish(builder.add(op(**sample.attributes), operands))
    run, rng = compile_graph(graph), np.random.default_rng(0)
    for sizes in SIZES:
        ours = [random_operand(rng, value.type, sizes) for value in graph.inputs]
        theirs = [x.copy() for x in ours]
        assert_same(list(run(*ours)), interpret(graph, theirs))
        assert_same(ours, theirs)


def test_all_but_control_flow_have_samples():
    assert all(op.samples for op in PRIMITIVES if op.kind is not Kind.HOST)


def test_a_primitive_without_its_rules_is_refused():
    with pytest.raises(TypeError, match="lacks reference, samples, element"):

        @primitive(Kind.VIEW)
        class Incomplete(Primitive):
            def infer(self, x):
                return x
