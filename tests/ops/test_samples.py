"""Every primitive, on its own samples: its inferred shapes and compiled code against the NumPy reference."""

import importlib
import pkgutil

import pytest

import zimt.ops
import zimt.testing
from compile_helpers import TARGET
from tracing_helpers import TOLERANCES
from zimt.graph import Builder, Kind, Primitive, primitive
from zimt.graph.primitive import PRIMITIVES
from zimt.shapes import TensorType, dtypes
from zimt.shapes.parsing import parse_type

for module in pkgutil.iter_modules(zimt.ops.__path__):
    importlib.import_module(f"zimt.ops.{module.name}")

SAMPLES = [(op, sample) for op in PRIMITIVES for sample in op.samples]
SIZES = [{"n": 0, "m": 3}, {"n": 1, "m": 1}, {"n": 3, "m": 0}, {"n": 17, "m": 16}, {"n": 70, "m": 131}]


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
        operands = [builder.input(parse_type(text, declare), f"x{at}") for at, text in enumerate(sample.operands)]
        builder.input(TensorType(dtypes.u8, (declare("n"), declare("m"))))
        graph = builder.finish(builder.add(op(**sample.attributes), operands))
    ranges = {x.name: (-1.3, 1.3) if x.dtype in dtypes.FLOATS else (-2, 1) for x in operands}
    report = zimt.testing.check(graph, sizes=SIZES, ranges=ranges, tolerance=TOLERANCES, target=TARGET)
    assert report.passed == SIZES


def test_all_but_control_flow_have_samples():
    assert all(op.samples for op in PRIMITIVES if op.kind is not Kind.HOST)


def test_a_primitive_without_its_rules_is_refused():
    with pytest.raises(TypeError, match="lacks reference, samples, element"):

        @primitive(Kind.VIEW)
        class Incomplete(Primitive):
            def infer(self, x):
                return x
