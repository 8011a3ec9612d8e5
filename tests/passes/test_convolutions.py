"""What the passes make of convolutional networks: the layout, folded scales, Winograd's form, and the kernels."""

import numpy as np
import pytest

import window_helpers as oracle
import zimt
from compile_helpers import assert_near, compile_graph, on_each_machine
from graph_helpers import op_names
from onnx_helpers import graph_of, normal, onnxruntime_of, parse
from window_helpers import Axis
from zimt.driver.pipeline import partition, plan
from zimt.graph import interpret, verify
from zimt.kernel.target import cpu_target
from zimt.passes import winograd
from zimt.passes.convolutions import optimize_convolutions
from zimt.passes.simplify import simplify
from zimt.shapes.dim import slope


def filters(*shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def optimized(model, *shapes):
    """The graph after the passes, which must give what it gave before."""
    before = graph_of(model)
    after = optimize_convolutions(simplify(before))
    verify(after)
    inputs = [normal(*shape) for shape in shapes]
    for actual, expected in zip(interpret(after, inputs), interpret(before, inputs), strict=True):
        assert_near(actual, expected)
    return after


def between_convolutions(nodes, rank=2, outputs="y"):
    """The nodes make b from a."""
    weights = {
        "k": filters(4, 4, *[1] * rank),
        "row": normal(4),
        "positive": normal(4) ** 2,
        "gain": normal(4, *[1] * rank),
        "endless": np.float32([1, np.inf, 1, 1]).reshape(4, *[1] * rank),
        "across": normal(5),
        "half": np.float32(0.5),
        "zero": [0],
        "one": [1],
        "two": [2],
        "widths": [0, 0, *[1] * rank, 0, 0, *[2] * rank],
    }
    text = f"(float[n, 4, {'h, ' * (rank - 1)} 5] x) => ({outputs}) {{ a = Conv(x, k, row) {nodes} y = Conv(b, k) }}"
    return optimized(parse(text, **weights), (2, 4, *[5] * rank))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "nodes",
    [
        "b = PRelu(a, gain)",
        "b = Add(a, x)",
        "b = Pad(a, widths)",
        "p, q = Split<axis=1, num_outputs=2>(a) b = Concat<axis=1>(q, p)",
        "b = Slice(a, one, two, two)",
        "b = Softmax<axis=1>(a)",
        "p = GlobalAveragePool(a) q = Conv(p, k) b = Mul(a, q)",
        "b = InstanceNormalization(a, row, row)",
    ],
)
def test_only_the_ends_are_transposed(nodes, rank):
    assert op_names(between_convolutions(nodes, rank)).count("transpose") == 2


@pytest.mark.parametrize(
    ("nodes", "outputs", "arithmetic"),
    [
        ("b = BatchNormalization(a, row, row, row, positive)", "y", ["add"]),
        ("p = Mul(half, a) b = Div(p, gain)", "y", ["add"]),
        ("b = Mul(a, gain)", "y, a", ["add", "mul"]),
        ("b = Mul(a, across)", "y", ["add", "mul"]),
        ("b = Div(gain, a)", "y", ["add", "div"]),
        ("p = Sub(gain, a) b = Mul(p, gain)", "y", ["add", "sub", "mul"]),
        ("p = Mul(a, endless) b = Tanh(p)", "y", ["add", "mul"]),
    ],
)
def test_scales_fold_only_where_they_commute(nodes, outputs, arithmetic):
    names = op_names(between_convolutions(nodes, outputs=outputs))
    assert [name for name in names if name in ("add", "sub", "mul", "div")] == arithmetic


@pytest.mark.parametrize(
    ("attributes", "weight", "is_rewritten"),
    [
        ("pads=[1, 1, 1, 1]", filters(32, 32, 3, 3), True),
        ("pads=[0, 0, 0, 0]", filters(32, 32, 3, 3), True),
        ("strides=[1, 2]", filters(32, 32, 3, 3), False),
        ("dilations=[2, 1]", filters(32, 32, 3, 3), False),
        ("group=1", filters(31, 32, 3, 3), False),
        ("group=1", filters(32, 32, 3, 2), False),
        ("group=1", normal(32, 32, 3, 3).round(), False),
    ],
)
def test_winograd_takes_only_plain_wide_convolutions(attributes, weight, is_rewritten):
    model = parse(f"(float[n, 32, h, w] x) => (y) {{ y = Conv<{attributes}>(x, k) }}", k=weight)
    assert ("mix" in op_names(optimized(model, (2, 32, 7, 9)))) == is_rewritten


@pytest.mark.parametrize("side", [2, 4])
def test_winograd_tiles_overhang_any_size(side, monkeypatch):
    """The second layer adds a residual that is in tiles already, and one that is not."""
    monkeypatch.setattr(winograd, "_MAX_PAIRS_FOR_LARGE_TILES", 33 * 33 * (side == 4))
    nodes = "p = Conv<pads=[2, 1, 0, 1]>(x, k, b) a = Relu(p) q = Conv<pads=[1, 1, 1, 1]>(a, k) y = Sum(q, a, x)"
    weight, bias = filters(33, 33, 3, 3), normal(33)
    run = compile_graph(graph_of(parse(f"(float[n, 33, h, w] x) => (y) {{ {nodes} }}", k=weight, b=bias)))
    same = Axis(3, before=1, after=1)
    for batch, height, width in (1, 1, 1), (0, 3, 3), (2, 0, 5), (2, 4, 8), (1, 5, 7), (3, 14, 11):
        x = normal(batch, 33, height, width)
        hidden = np.maximum(oracle.conv(x, weight, [Axis(3, before=2), same], bias=bias), 0)
        assert_near(run(x)[0], np.float32(oracle.conv(hidden, weight, [same, same]) + hidden + x))


@on_each_machine
def test_runs_cross_the_blocks_of_a_deep_product(options):
    """The columns also end in a panel that is part full."""
    weight = filters(96, 150, 2, 3)
    model = parse("(float[n, 150, h, w] x) => (y) { y = Conv<pads=[1, 1, 0, 1]>(x, k) }", k=weight)
    run = compile_graph(graph_of(model), options)
    for x in normal(1, 150, 1, 1), normal(2, 150, 13, 11):
        assert_near(run(x)[0], np.float32(oracle.conv(x, weight, [Axis(2, before=1), Axis(3, before=1, after=1)])))


@pytest.mark.parametrize("weight", ["given", "k_depthwise"])
def test_a_depthwise_layer_reads_whole_vectors_of_channels(weight):
    text = f"""(float[n, 32, h, w] x, float[32, 1, 3, 3] given) => (y) {{
        a = Conv(x, k) b = Conv<group=32, pads=[1, 1, 1, 1]>(a, {weight}) y = Conv(b, k)
    }}"""
    graph = graph_of(parse(text, k=filters(32, 32, 1, 1), k_depthwise=filters(32, 1, 3, 3)))
    (kernel,) = (kernel for kernel in plan(partition(graph), cpu_target()).kernels if len(kernel.loads) == 18)
    assert {slope(access.dims[0], kernel.axes[-1]) for access in kernel.accesses} == {1}


RESIDUAL_NETWORK = """(float[n, 3, h, w] x) => (y) {
    stem = Conv<strides=[2, 2], pads=[3, 3, 3, 3]>(x, k_stem)
    normal = BatchNormalization(stem, row, row, row, positive)
    active = Relu(normal)
    pooled = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(active)
    a = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(pooled, k, row)
    b = Relu(a)
    c = Conv<pads=[1, 1, 1, 1]>(b, k, row)
    shortcut = Conv<strides=[2, 2]>(pooled, k_point)
    d = Add(c, shortcut)
    e = Relu(d)
    f = Conv<group=32, pads=[1, 1, 1, 1]>(e, k_depthwise, row)
    g = Relu(f)
    i = Conv(g, k_point, row)
    j = Add(i, e)
    mean = GlobalAveragePool(j)
    flat = Flatten(mean)
    y = Gemm(flat, k_head)
}"""


def test_a_residual_network_has_a_kernel_for_each_layer():
    model = parse(
        RESIDUAL_NETWORK,
        k_stem=filters(32, 3, 7, 7),
        k=filters(32, 32, 3, 3),
        k_point=filters(32, 32, 1, 1),
        k_depthwise=filters(32, 1, 3, 3),
        k_head=filters(32, 10),
        row=normal(32),
        positive=normal(32) ** 2 + 1,
    )
    compiled, reference = zimt.compile(model), onnxruntime_of(model)
    # The padded input, stem, pool, a, c in three steps with the shortcut before the last, f, i, the mean, the head.
    assert [kernel.schedule for kernel in compiled.kernels for _ in range(kernel.launches)] == (
        ["map", "matmul", "map", "matmul", "map", "matmul", "matmul", "map", "map", "matmul", "reduce", "matmul"]
    )
    for shape in (1, 3, 1, 1), (2, 3, 64, 64), (3, 3, 45, 71):
        assert_near(compiled(normal(*shape)), reference({"x": normal(*shape)})["y"])
    assert compiled.compilations == 1
