"""Convolution and pooling with random attributes, against NumPy and ONNX Runtime. A model is compiled once."""

import functools
import itertools
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import window_helpers as oracle
import zimt
from compile_helpers import assert_near
from onnx_helpers import assert_close, assert_matches_onnxruntime, graph_of, load, normal, onnxruntime_of, parse
from window_helpers import Axis
from zimt.errors import InputError, ZimtError

# (groups, inputs of a group, outputs of a group)
CHANNELS = [(1, 3, 5), (1, 17, 70), (1, 1, 6), (2, 9, 7), (19, 1, 1), (3, 1, 2), (1, 12, 2), (3, 2, 1)]


def random_axes(rng, rank):
    def axis():
        taps = int(rng.integers(1, 6 - rank + 1))
        return Axis(taps, *map(int, (rng.integers(1, 4), rng.choice([1, 1, 2]), *rng.integers(0, taps, 2))))

    return [axis() for _ in range(rank)]


def attributes(axes, **more):
    taps, strides, dilations, before, after = map(list, zip(*axes, strict=True))
    settings = {"kernel_shape": taps, "strides": strides, "dilations": dilations, "pads": before + after} | more
    return ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in settings.items() if value is not None)


def image_model(nodes, channels, rank, outputs="y", dtype="float", **weights):
    return parse(f"({dtype}[n, {channels}, {', '.join('dhw'[-rank:])}] x) => ({outputs}) {{ {nodes} }}", **weights)


def images(rng, channels, least):
    """The smallest, an empty batch, and some of odd sizes."""
    yield normal(1, channels, *least)
    for batch in 0, 1, 2, 3:
        yield normal(batch, channels, *(size + int(rng.integers(0, 30 // len(least) ** 2 + 2)) for size in least))


def least_sizes(axes):
    return [max(axis.span - axis.before - axis.after, 1) for axis in axes]


def assert_matches_both(model, inputs, definition):
    compiled, reference = zimt.compile(model), onnxruntime_of(model)
    for x in inputs:
        actual = compiled.run({"x": x})["y"]
        assert_near(actual, definition(x).astype(np.float32))
        if x.size:
            assert_near(actual, reference({"x": x})["y"])
    assert compiled.compilations == 1


@pytest.mark.parametrize("seed", range(16))
def test_conv(seed):
    rng, rank, (groups, inputs, outputs) = np.random.default_rng(seed), 1 + seed % 3, CHANNELS[seed % len(CHANNELS)]
    axes = random_axes(rng, rank)
    weight, bias = normal(groups * outputs, inputs, *(axis.taps for axis in axes)), normal(groups * outputs)
    model = image_model(f"y = Conv<{attributes(axes, group=groups)}>(x, k, b)", groups * inputs, rank, k=weight, b=bias)
    feeds = images(rng, groups * inputs, least_sizes(axes))
    assert_matches_both(model, feeds, lambda x: oracle.conv(x, weight, axes, groups, bias))


@pytest.mark.parametrize("seed", range(12))
def test_conv_transpose(seed):
    rng, rank, (groups, inputs, outputs) = np.random.default_rng(seed), 1 + seed % 3, CHANNELS[seed % len(CHANNELS)]
    axes = random_axes(rng, rank)
    if seed // 6 % 2:  # every phase has the same number of taps
        axes = [a._replace(taps=a.stride * (1 + a.taps % 2), dilation=1) if a.stride > 1 else a for a in axes]
    extra = [int(rng.integers(axis.stride)) for axis in axes]
    weight, bias = normal(groups * inputs, outputs, *(axis.taps for axis in axes)), normal(groups * outputs)
    node = f"y = ConvTranspose<{attributes(axes, group=groups, output_padding=extra)}>(x, k, b)"
    longer = [axis._replace(after=axis.after - more) for axis, more in zip(axes, extra, strict=True)]
    least = [1 + max(-((axis.span - axis.before - axis.after - 1) // axis.stride), 0) for axis in axes]
    assert_matches_both(
        image_model(node, groups * inputs, rank, k=weight, b=bias),
        images(rng, groups * inputs, least),
        lambda x: oracle.conv_transpose(x, weight, longer, groups, bias),
    )


POOLS = [
    ("MaxPool", {}, np.nan, np.nanmax),
    ("AveragePool", {}, np.nan, np.nanmean),
    ("AveragePool", {"count_include_pad": 1}, 0, np.nanmean),
    ("LpPool", {"p": 3}, 0, lambda taps, axis: np.cbrt(np.nansum(abs(taps) ** 3, axis))),
]


@pytest.mark.parametrize("seed", range(12))
def test_pool(seed):
    rng, rank, (op, settings, fill, combine) = np.random.default_rng(seed), 1 + seed % 3, POOLS[seed % len(POOLS)]
    axes, ceil, channels = random_axes(rng, rank), seed // 4 % 2 == 0, int(rng.choice([1, 3, 20]))
    model = image_model(f"y = {op}<{attributes(axes, ceil_mode=int(ceil), **settings)}>(x)", channels, rank)
    feeds = images(
        rng, channels, [max(size, axis.dilation) for size, axis in zip(least_sizes(axes), axes, strict=True)]
    )
    assert_matches_both(model, feeds, lambda x: combine(oracle.taps_of(x, axes, ceil, fill), 0))


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding_follows_the_size(mode):
    window = attributes([Axis(4, 3), Axis(3, 2)], pads=None, auto_pad=mode)
    nodes = f"a = Conv<{window}>(x, k) b = ConvTranspose<{window}>(x, k) c = MaxPool<{window}>(x) "
    model = image_model(f"{nodes} d = AveragePool<{window}>(x)", 9, 2, "a, b, c, d", k=normal(9, 9, 4, 3) / 16)
    assert_matches_onnxruntime(model, *({"x": normal(2, 9, size, size + 3)} for size in range(4, 8)))


@pytest.mark.parametrize("seed", range(3))
def test_max_pool_finds_the_first_of_equal_maxima(seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    axes = [axis._replace(dilation=1) for axis in random_axes(rng, rank)]
    nodes = f"y, i = MaxPool<{attributes(axes)}>(x) z, j = MaxPool<{attributes(axes, storage_order=1, ceil_mode=1)}>(x)"
    feeds = ({"x": x.round()} for x in images(rng, 3, least_sizes(axes)) if x.size)
    assert_matches_onnxruntime(image_model(nodes, 3, rank, "y, i, z, j"), *feeds)


def test_max_pool_keeps_nan_and_never_points_into_the_padding():
    run = load(image_model("y, i = MaxPool<kernel_shape=[2], pads=[1, 1]>(x)", 1, 1, "y, i"))
    expected = {"y": np.float32([[[-np.inf, 1, np.nan, np.nan]]]), "i": np.int64([[[0, 1, 2, 2]]])}
    assert_close(run({"x": np.float32([[[-np.inf, 1, np.nan]]])}), expected)


def test_global_pools():
    model = image_model("a = GlobalMaxPool(x) b = GlobalAveragePool(x) c = GlobalLpPool<p=3>(x)", 5, 2, "a, b, c")
    assert_matches_onnxruntime(model, {"x": normal(2, 5, 7, 3)}, {"x": normal(1, 5, 1, 1)})


def test_images_without_pixels():
    nodes = "a = Conv<pads=[1, 1, 2, 1]>(x, k, b) c = ConvTranspose<strides=[2, 2]>(x, k, b)"
    weight, bias = normal(9, 9, 3, 3), normal(9)
    run = load(image_model(nodes, 9, 2, "a, c", k=weight, b=bias))
    for x in normal(2, 9, 0, 4), normal(2, 9, 4, 0):
        a = oracle.conv(x, weight, [Axis(3, before=1, after=2), Axis(3, before=1, after=1)], bias=bias)
        c = oracle.conv_transpose(x, weight, [Axis(3, 2)] * 2, bias=bias)
        assert_close(run({"x": x}), {"a": np.float32(a), "c": np.float32(c)})


@pytest.mark.parametrize(("groups", "inputs"), [(1, 5), (1, 70), (6, 1)])
def test_integer_convolutions_are_exact(groups, inputs):
    rng, axes = np.random.default_rng(inputs), [Axis(3, 2, 1, 1, 0), Axis(3, 1, 2, 2, 2)]
    weights = {
        "k": rng.integers(235, 256, (6, inputs, 3, 3), np.uint8),
        "k_zero": np.arange(6, dtype=np.uint8),
        "k_scale": rng.uniform(0.5, 1, 6).astype(np.float32) / np.float32(2000 * inputs),
        "zero": np.uint8(3),
        "scale": np.float32(0.3),
        "b": rng.integers(-9999, 9999, 6, np.int32),
    }
    window = attributes(axes, group=groups)
    nodes = f"""y = ConvInteger<{window}>(x, k, zero, k_zero)
        z = QLinearConv<{window}>(x, scale, zero, k, k_scale, k_zero, scale, zero, b)"""
    x = rng.integers(200, 256, (2, groups * inputs, 7, 5), np.uint8)
    sums = oracle.conv(x - 3.0, weights["k"] - np.arange(6).reshape(6, 1, 1, 1), axes, groups)
    factors = (weights["scale"] * weights["k_scale"] / weights["scale"]).reshape(6, 1, 1)
    steps = np.rint(np.float32(sums + weights["b"].reshape(6, 1, 1)) * factors) + 3
    actual = load(image_model(nodes, groups * inputs, 2, "y, z", "uint8", **weights))({"x": x})
    assert_close(actual, {"y": np.int32(sums), "z": np.uint8(steps.clip(0, 255))})


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Conv<group=2>(x, k)", "the input's channels do not suit the weight: 4 and 8"),
        ("y = Conv<group=4>(x, k)", "the groups must divide the outputs"),
        ("y = Conv<group=0>(x, k)", "there must be a group"),
        ("y = Conv(x, k, k)", "the bias must be a vector"),
        ("y = Conv<kernel_shape=[3, 2]>(x, k)", "does not have the kernel_shape: 3 and 2"),
        ("y = Conv<strides=[1]>(x, k)", "the number of strides is 1, but the window has 2 axes"),
        ("y = Conv<dilations=[1, 0]>(x, k)", "must be at least 1"),
        ("y = Conv<pads=[0, 0, -1, 0]>(x, k)", "a padding is negative"),
        ('y = Conv<auto_pad="SAME">(x, k)', "auto_pad='SAME' is not supported"),
        ("y = ConvTranspose(x, k)", "the input's channels do not suit the weight: 4 and 6"),
        ("y = ConvTranspose<output_padding=[1]>(x, k)", "the output padding must be 2 sizes"),
        ("y = MaxPool<kernel_shape=[2]>(x)", "a window of 1 axes does not suit"),
        ("y = AveragePool<kernel_shape=[0, 1]>(x)", "a window is empty"),
        ("y = LpPool<kernel_shape=[1, 1], p=0>(x)", "p is 0"),
    ],
)
def test_faulty_nodes_are_refused(node, message):
    with pytest.raises(ZimtError, match=message):
        graph_of(image_model(node, 4, 2, k=normal(6, 4, 3, 3)))


def test_an_image_that_is_too_small_is_refused():
    run = load(image_model("y = MaxPool<kernel_shape=[5]>(x)", 1, 1))
    with pytest.raises(InputError, match=r"w is 3, but this model takes at least 4 \(because of MaxPool"):
        run({"x": normal(1, 1, 3)})


# It counts what overhangs the padding, which neither ONNX Runtime nor torch does.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@functools.cache
def node_cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]


@pytest.mark.parametrize(
    "op",
    [
        "Conv",
        "ConvTranspose",
        "ConvInteger",
        "QLinearConv",
        "MaxPool",
        "AveragePool",
        "LpPool",
        "GlobalMaxPool",
        "GlobalAveragePool",
    ],
)
def test_the_node_cases_of_onnx(op):
    """Side by side in one model."""
    cases = [case for case in node_cases() if case.model.graph.node[0].op_type == op and case.name != DISPUTED]
    assert cases
    graphs = [onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}.") for case in cases]
    nodes, inputs, outputs = ([x for graph in graphs for x in getattr(graph, f)] for f in ("node", "input", "output"))
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, op, inputs, outputs))
    given, expected = (
        {value.name: np.asarray(x) for value, x in zip(values, itertools.chain(*arrays), strict=True)}
        for values, arrays in zip(
            (inputs, outputs), zip(*(case.data_sets[0] for case in cases), strict=True), strict=True
        )
    )
    assert_close(load(model)(given), expected, min(case.rtol for case in cases), min(case.atol for case in cases))
