"""Each op against ONNX Runtime, on symbolic sizes."""

import itertools
import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_helpers import assert_close, assert_matches_onnxruntime, load, normal, parse
from zimt.errors import InputError

INT64 = np.iinfo(np.int64)
WEIGHTS = {
    "zero": 0,
    "one": 1,
    "first": [0],
    "second": [1],
    "last": [-1],
    "outer": [0, 2],
    "half": np.float32(0.5),
    "row": normal(4),
    "channels": np.float32([0.5, 1, 2]),
    "matrix": normal(4, 5),
    "picks": [[2, -1], [0, 0]],
    "pairs": [[0, 2], [-1, 1]],
    "parts": [1, 3],
    "counts": [2, 1, 3],
    "widths": [0, 1, 2, 0, 2, -1],
    "bytes": np.int8([3, -2, 1]),
    "byte_matrix": np.arange(20, dtype=np.uint8).reshape(4, 5),
    "blocks": np.float32([[[0.1, 0.2]] * 3]),
}

UNARY = """Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsNaN LeakyRelu Log LogSoftmax Mish
    Neg Reciprocal Relu Round Selu Shape Shrink Sigmoid Sign Sin Size Softmax Softplus Softsign Sqrt Tan Tanh
    ThresholdedRelu Transpose Flatten Trilu Dropout ArgMax ArgMin Asin Acos Atan Sinh Cosh Asinh Acosh Atanh"""
BINARY = "Add Sub Mul Div Pow Max Min Sum Mean PRelu Equal Less LessOrEqual Greater GreaterOrEqual"
REDUCTIONS = "Sum Prod Max Min Mean SumSquare L1 L2 LogSum LogSumExp"
INTEGERS = "s = Mul(x, row) t = Exp(s) a = Cast<to=12>(t) u = Abs(x) b = Cast<to=12>(u)"
TRUTHS = "a = Less(x, half) b = Less(x, row)"

# (opset, nodes that compute y from x: float[n, 3, 4])
PROGRAMS = [
    *((21, f"y = {op}(x)") for op in UNARY.split()),
    (21, 'y = Einsum<equation="...ij,jk->k...i">(x, matrix)'),
    (21, 'y = Einsum<equation="bij,j">(x, row)'),
    (21, "r = Relu(x) y = NonZero(r)"),
    *((21, f"y = {op}(x, row)") for op in BINARY.split()),
    *((21, f"{TRUTHS} y = {op}(a, b)") for op in ("And", "Or", "Xor")),
    *((21, f"{INTEGERS} y = Bitwise{op}(a, b)") for op in ("And", "Or", "Xor")),
    *((21, f"y = Reduce{op}<keepdims=0>(x, outer)") for op in REDUCTIONS.split()),
    *((11, f"y = Reduce{op}<axes=[-2]>(x)") for op in REDUCTIONS.split()),
    *((21, f'y = Pad<mode="{mode}">(x, widths, half)') for mode in ("constant", "edge", "reflect", "wrap")),
    *((21, f"y = CumSum<exclusive={a}, reverse={b}>(x, zero)") for a in (0, 1) for b in (0, 1)),
    (21, f"{INTEGERS} y = BitwiseNot(a)"),
    (21, f'{INTEGERS} y = BitShift<direction="LEFT">(a, b)'),
    (21, f"{TRUTHS} c = Not(a) y = Where(c, x, row)"),
    (21, "y = Mod<fmod=1>(x, row)"),
    (21, "y = Pow(x, last)"),
    (21, "a = Relu(x) b = Div(row, a) y = IsInf<detect_negative=0>(b)"),
    (21, "y = CastLike(x, one)"),
    (21, 'y = Gelu<approximate="tanh">(x)'),
    (7, "y = Clip<min=-0.5>(x)"),
    (21, 'y = Clip(x, "", half)'),
    (21, "y = ReduceSum(x)"),
    (21, "y = ReduceSum<noop_with_empty_axes=1>(x)"),
    (21, "a = Round(x) y = ArgMax<axis=-1, keepdims=0, select_last_index=1>(a)"),
    (11, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=0>(x)"),
    (21, "a = Round(x) y = LogSoftmax<axis=1>(a)"),
    (21, "y = LayerNormalization(x, row, row)"),
    (21, "a, b, c = LayerNormalization<epsilon=0.1>(x, row) y = Concat<axis=2>(a, b, c)"),
    (23, "y = RMSNormalization(x, row)"),
    (21, "y = InstanceNormalization(x, channels, channels)"),
    (21, "y = BatchNormalization(x, channels, channels, channels, channels)"),
    (21, "a, y = Dropout(x, half)"),
    (21, "y = MatMul(x, matrix)"),
    (21, "a = Flatten<axis=2>(x) y = Gemm<transB=1, alpha=0.5, beta=2.0>(a, a, half)"),
    (21, "a = Flatten<axis=-1>(x) y = Gemm<transA=1>(a, a)"),
    (21, "y = Flatten<axis=3>(x)"),
    (11, "a = Unsqueeze<axes=[4, 0]>(x) y = Squeeze<axes=[-1]>(a)"),
    (21, "a = Unsqueeze(x, outer) y = Squeeze(a, first)"),
    (21, "y = Tile(x, counts)"),
    (21, "s = Shape<start=-2>(x) y = Expand(row, s)"),
    (21, "s = Shape<end=1>(x) y = ConstantOfShape<value=int32[1] {7}>(s)"),
    (21, "a = Flatten(x) y = EyeLike<k=1>(a)"),
    (21, "n = Size(x) m = Neg(one) y = Range(n, one, m)"),
    (21, "n = Size(x) f = Cast<to=1>(n) y = Range(half, f, half)"),
    (21, "a = Constant<value_floats=[1.0, 2.0, 3.0, 4.0]>() y = Add(x, a)"),
    (9, "y = Slice<starts=[1, -3], ends=[1000, -1], axes=[0, 2]>(x)"),
    (11, "a, y = Split<axis=2, split=[3, 1]>(x)"),
    (13, "a, y = Split<axis=-1>(x)"),
    (21, "a, y = Split<axis=2>(x, parts)"),
    (21, "a, y = Split<axis=1, num_outputs=2>(x)"),
    (10, "y = Pad<pads=[1, 0, 0, 2, 0, -1], value=3.0>(x)"),
    (21, 'y = Pad(x, parts, "", last)'),
    (21, "y = Trilu<upper=0>(x, one)"),
    (21, "y = Gather<axis=1>(x, picks)"),
    (21, "y = GatherND(x, pairs)"),
    (21, "i = ArgMax<axis=2>(x) y = GatherND<batch_dims=2>(x, i)"),
    (21, "i = ArgMax<axis=1>(x) y = GatherElements<axis=1>(x, i)"),
    (9, "i = ArgMax<axis=1>(x) u = ReduceMin<axes=[1]>(x) y = Scatter<axis=1>(x, i, u)"),
    (21, 'i = ArgMax<axis=1>(x) u = ReduceMin(x, second) y = ScatterElements<axis=1, reduction="mul">(x, i, u)'),
    (21, 'u = GatherND(x, pairs) y = ScatterND<reduction="add">(x, pairs, u)'),
    (21, "y = QuantizeLinear(x, half)"),
    (21, "q = QuantizeLinear(x, channels, bytes) y = DequantizeLinear(q, channels, bytes)"),
    (21, "a = ReduceSum(x, first) y = QuantizeLinear<axis=2, block_size=2, output_dtype=3>(a, blocks)"),
    (21, "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
    (21, "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, byte_matrix, z, z)"),
]


def program(nodes, opset):
    used = {name: weight for name, weight in WEIGHTS.items() if re.search(rf"\b{name}\b", nodes)}
    return parse(f"(float[n, 3, 4] x) => (y) {{ {nodes} }}", opset, **used)


@pytest.mark.parametrize(("opset", "nodes"), PROGRAMS)
def test_op(opset, nodes):
    assert_matches_onnxruntime(program(nodes, opset), {"x": normal(1, 3, 4)}, {"x": normal(5, 3, 4)})


NEWEST = [
    ("y = Expm1(x)", np.expm1),
    ("a = Abs(x) y = Log1p(a)", lambda x: np.log1p(abs(x))),
    ("y = Swish<alpha=2.0>(x)", lambda x: x / (1 + np.exp(-2 * x))),
    ("y = CumProd(x, one)", lambda x: np.cumprod(x, 1)),
    ("y = Gemm(x, matrix)", lambda x: x @ WEIGHTS["matrix"]),
]


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs an onnx package with opset 29")
@pytest.mark.parametrize(("nodes", "function"), NEWEST)
def test_op_newer_than_onnxruntime(nodes, function):
    x = normal(2, 3, 4)
    assert_close(load(program(nodes, 29))({"x": x}), {"y": function(x)})


def test_the_op_table_is_current():
    tool = runpy.run_path(Path(__file__).parents[3] / "tools" / "op_table.py")
    page = tool["PAGE"].read_text()
    if f"Support in onnx {onnx.__version__} " not in page:
        pytest.skip("the table is for another release of onnx")
    assert tool["table"]() in page, "run python tools/op_table.py"


def test_the_mean_of_a_scatter_does_not_overflow():
    model = parse(
        '(int64[2] x, int64[n] at, int64[n] u) => (y) { y = ScatterElements<reduction="mean">(x, at, u) }', 29
    )
    x, u = [2**63 - 1, -(2**63)], [2**63 - 2, -(2**63) + 3, 2**63 - 9]
    expected = [(x[0] + u[0] + u[2]) // 3, (x[1] + u[1]) // 2]
    assert load(model)({"x": x, "at": [0, -1, 0], "u": u})["y"].tolist() == expected


def test_log_softmax_keeps_the_digits_of_a_likely_class():
    run = load(parse("(float[2] x) => (y) { y = LogSoftmax(x) }"))
    assert_close(run({"x": np.float32([0, -20])}), {"y": np.float32([-np.exp(-20), -20])}, atol=0)


def test_dynamic_quantization_of_zeros():
    model = parse("(float[n] x) => (q, s, z) { q, s, z = DynamicQuantizeLinear(x) }")
    assert_matches_onnxruntime(model, {"x": np.zeros(3, np.float32)})


def test_clip_defaults_are_finite():
    model = parse("(float[n] x) => (y) { y = Clip(x) }")
    assert_matches_onnxruntime(model, {"x": np.float32([np.inf, -np.inf, 1])})


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_clamps_every_bound(step):
    # With a negative step, ONNX Runtime reads an end of INT64_MAX as "to the start", which the spec does not.
    bounds = [INT64.min, -7, -2, 0, 1, 4, *[INT64.max] * (step > 0)]
    pairs = list(itertools.product([*bounds, INT64.max], bounds))
    nodes = " ".join(f"y{k} = Slice(x, start{k}, end{k}, axes, steps)" for k in range(len(pairs)))
    weights = {
        f"{name}{k}": [bound]
        for k, pair in enumerate(pairs)
        for name, bound in zip(("start", "end"), pair, strict=True)
    }
    outputs = ", ".join(f"y{k}" for k in range(len(pairs)))
    model = parse(f"(float[n] x) => ({outputs}) {{ {nodes} }}", axes=[0], steps=[step], **weights)
    assert_matches_onnxruntime(model, *({"x": normal(size)} for size in (0, 1, 3, 8)))


@pytest.mark.parametrize(
    ("nodes", "arguments"),
    [
        ("y = Reshape(x, s)", [[4, 3], [0, -1], [-1, 1], [1, 12]]),
        ("y = Expand(x, s)", [[1, 1], [2, 6], [2, 1]]),
        ("a = ReduceSum(x, last) y = Expand(a, s)", [[1, 5], [2, 0], [1, 1]]),
        ("y = Tile(x, s)", [[2, 3], [1, 0]]),
        ("y = ConstantOfShape(s)", [[2, 3], [0, 1]]),
        ("y = Slice(x, s, ends)", [[0, 0], [-1, 2], [INT64.min, INT64.max]]),
        ('y = Pad(x, s, "", last)', [[1, 2], [-2, 1], [0, -6]]),
        ("a, y = Split<axis=1>(x, s)", [[1, 5], [6, 0]]),
        ("a = Gather(s, zero) b = Gather(s, one) y = Range(a, one, b)", [[-6, 3], [9, -2], [5, 1]]),
    ],
)
def test_sizes_from_run_time_tensors(nodes, arguments):
    model = parse(f"(float[n, 6] x, int64[2] s) => (y) {{ {nodes} }}", last=[-1], ends=[2, 5], zero=0, one=1)
    assert_matches_onnxruntime(model, *({"x": normal(2, 6), "s": np.array(sizes)} for sizes in arguments))


def test_computed_zero_that_would_copy_a_size_is_refused():
    text = "(float[3, n] x) => (y) { s = Shape<start=1>(x) t = Concat<axis=0>(s, rest) y = Reshape(x, t) }"
    model = parse(text, rest=[-1])
    assert_matches_onnxruntime(model, {"x": normal(3, 2)})
    with pytest.raises(InputError):
        load(model)({"x": normal(3, 0)})


def test_squeeze_without_axes_refuses_a_symbol_that_is_one():
    model = parse("(float[n, 1, 3] x) => (y) { y = Squeeze(x) }")
    assert_matches_onnxruntime(model, {"x": normal(2, 1, 3)})
    with pytest.raises(InputError):
        load(model)({"x": normal(1, 1, 3)})


def test_if_reads_the_enclosing_graphs():
    model = parse(
        """(float[n] x, bool a, bool b) => (y) {
            doubled = Add(x, x)
            y = If(a) <
                then_branch = outer () => (float[n] p) {
                    p = If(b) <
                        then_branch = inner () => (float[n] q) { q = Mul(doubled, w) },
                        else_branch = other () => (float[n] r) { r = Neg(x) }
                    >
                },
                else_branch = plain () => (float[n] s) <float k = {3.0}> { s = Sub(x, k) }
            >
        }""",
        w=np.float32(5),
    )
    truths = itertools.product(map(np.array, (False, True)), repeat=2)
    assert_matches_onnxruntime(model, *({"x": normal(4), "a": a, "b": b} for a, b in truths))


@pytest.mark.parametrize("depth", [0, 1, 256, 257, 1101])
def test_integer_products_are_exact_beyond_float32(depth):
    rng = np.random.default_rng(depth)
    a, b = (rng.integers(250, 256, shape, np.uint8) for shape in ((2, 7, depth), (depth, 19)))
    zero_points = rng.integers(0, 2, 19, np.uint8)
    text = f"(uint8[2, n, {depth}] a) => (int32[2, n, 19] y) {{ y = MatMulInteger(a, b, one, zero_points) }}"
    run = load(parse(text, b=b, one=np.uint8(1), zero_points=zero_points))
    assert_close(run({"a": a}), {"y": (a.astype(np.int32) - 1) @ (b.astype(np.int32) - zero_points)})
