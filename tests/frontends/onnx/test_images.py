"""Resizing, sampling, patches and regions, at symbolic sizes."""

import numpy as np
import pytest

from node_helpers import check_node, node_model, result_shapes
from onnx_helpers import load, normal
from zimt import ZimtError

IMAGE = "float[n, 3, h, w] x"
SIZES = [{"n": 2, "h": 7, "w": 19}, {"n": 1, "h": 10, "w": 4}]
PIXEL = {"n": 1, "h": 1, "w": 1}


@pytest.mark.parametrize(
    ("settings", "scales"),
    [
        ('mode="nearest"', (2, 3)),
        ('nearest_mode="floor", coordinate_transformation_mode="asymmetric"', (0.7, 2)),
        ('nearest_mode="round_prefer_ceil", coordinate_transformation_mode="align_corners"', (1.5, 0.5)),
        ('mode="linear"', (2, 0.6)),
        ('mode="linear", coordinate_transformation_mode="half_pixel_symmetric"', (2.3, 1.7)),
        ('mode="linear", antialias=1', (0.3, 0.6)),
        ('mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5', (1.5, 0.8)),
        ('mode="cubic", antialias=1, coordinate_transformation_mode="pytorch_half_pixel"', (0.5, 0.5)),
    ],
)
def test_resize_by_scales(settings, scales):
    model = node_model(IMAGE, f'y = Resize<{settings}>(x, "", s)', s=[1.0, 1.0, *scales])
    check_node(model, *SIZES, {**SIZES[0], "n": 0}, *[PIXEL] * (min(scales) > 1))


@pytest.mark.parametrize("settings", ['mode="linear", antialias=1', 'keep_aspect_ratio_policy="not_larger"'])
def test_resize_to_sizes_of_the_call(settings):
    model = node_model(f"{IMAGE}, int64[2] s", f'y = Resize<axes=[2, 3], {settings}>(x, "", "", s)')
    check_node(model, *({**sizes, "s": to} for sizes in (*SIZES, PIXEL) for to in ([5, 9], [14, 3])))


def test_resize_by_scales_of_the_call():
    model = node_model(f"{IMAGE}, float[4] s", 'y = Resize<mode="linear">(x, "", s)')
    check_node(model, {**SIZES[0], "s": [1, 1, 1.5, 0.7]}, {**SIZES[1], "s": [1, 1, 0.7, 2]})
    for scale, complaint in (0, "must be positive"), (np.nan, "must be positive"), (1e30, "could not allocate"):
        with pytest.raises(ZimtError, match=complaint):
            result_shapes(model, **SIZES[0], s=[1, 1, scale, scale])


def test_crop_and_resize():
    settings = (
        'mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0, axes=[2, 3]'
    )
    model = node_model(f"{IMAGE}, float[4] roi", f'y = Resize<{settings}>(x, roi, "", s)', s=[4, 5])
    check_node(model, *({**sizes, "roi": [0.1, -0.3, 0.9, 1.2]} for sizes in SIZES))


@pytest.mark.parametrize(
    ("opset", "node", "scales"),
    [
        (7, 'y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x)', ()),
        (9, "y = Upsample(x, s)", (2, 2.5)),
        (10, "y = Resize(x, s)", (0.6, 1.5)),
    ],
)
def test_older_resizing(opset, node, scales):
    check_node(node_model(IMAGE, node, opset, s=[1.0, 1.0, *scales]), *SIZES)


@pytest.mark.parametrize(
    ("mode", "padding", "corners", "rank"),
    [
        ("bilinear", "zeros", 0, 2),
        ("bilinear", "reflection", 1, 2),
        ("bilinear", "border", 0, 3),
        ("nearest", "reflection", 0, 2),
        ("bicubic", "border", 1, 2),
    ],
)
def test_grid_sample(mode, padding, corners, rank):
    more = "2, " * (rank - 2)
    settings = f'mode="{mode.removeprefix("bi")}", padding_mode="{padding}", align_corners={corners}'
    model = node_model(
        f"float[n, 3, {more}h, w] x, float[n, {more}p, 5, {rank}] g", f"y = GridSample<{settings}>(x, g)"
    )

    def reference(feed):
        torch = pytest.importorskip("torch")
        tensors = map(torch.from_numpy, feed.values())
        return {"y": torch.nn.functional.grid_sample(*tensors, mode, padding, bool(corners)).numpy()}

    cases = {**SIZES[0], "p": 6}, {**PIXEL, "p": 1}, {**SIZES[1], "p": 0}
    check_node(model, *cases, reference=reference, atol=2e-5)


def test_grid_sample_far_outside_is_zero_beside_a_nan():
    run = load(node_model("float[1, 1, 2, 2] x, float[1, 1, 4, 2] g", "y = GridSample(x, g)"))
    grid = np.float32([[[[5, 0], [np.inf, 0], [0, -1e30], [np.nan, 0]]]])
    result = run({"x": np.full((1, 1, 2, 2), np.nan, np.float32), "g": grid})["y"]
    np.testing.assert_array_equal(result.ravel(), [0, 0, 0, np.nan])


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(corners):
    model = node_model("float[n, 2, 3] t, int64[4] s", f"y = AffineGrid<align_corners={corners}>(t, s)")
    check_node(model, {"n": 2, "s": [2, 3, 5, 17]}, {"n": 1, "s": [1, 1, 2, 3]})


def test_deformable_convolution():
    inputs = "float[n, 4, h, w] x, float[n, 24, p, q] o, float[n, 12, p, q] m"
    node = "y = DeformConv<group=2, offset_group=2, pads=[1, 0, 1, 1], strides=[2, 1], dilations=[1, 2]>(x, k, o, b, m)"
    model = node_model(inputs, node, k=normal(6, 2, 3, 2), b=normal(6))
    check_node(model, {"n": 2, "h": 7, "w": 9, "p": 4, "q": 8}, {"n": 1, "h": 1, "w": 2, "p": 1, "q": 1})


def test_columns_to_image():
    node = "y = Col2Im<strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1]>(x, s, b)"
    model = node_model("float[n, 12, l] x, int64[2] s", node, b=[3, 2])
    check_node(model, {"n": 2, "l": 18, "s": [7, 7]}, {"n": 1, "l": 1, "s": [2, 2]})
    with pytest.raises(ZimtError, match="as many as the image has windows"):
        result_shapes(model, n=1, l=5, s=[7, 7])


def test_max_unpool():
    model = node_model(f"{IMAGE}, int64[n, 3, h, w] i", "y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(x, i)")
    check_node(
        model, {**SIZES[1], "i": np.arange(120).reshape(1, 3, 10, 4) * 4}, {**PIXEL, "i": [[[[1]], [[4]], [[11]]]]}
    )
    with pytest.raises(ZimtError, match="out of range"):
        result_shapes(model, **PIXEL, i=[[[[1]], [[4]], [[12]]]])


@pytest.mark.parametrize(
    "node", ['DepthToSpace<blocksize=2, mode="CRD">', "DepthToSpace<blocksize=2>", "SpaceToDepth<blocksize=2>"]
)
def test_depth_and_space(node):
    model = node_model("float[n, 8, h, w] x", f"y = {node}(x)")
    check_node(model, {"n": 2, "h": 6, "w": 18}, {"n": 0, "h": 2, "w": 2})


def boxes(count, size):
    corners = np.random.default_rng(count).uniform(-2, size, (count, 2, 2))
    return np.sort(corners, 1).reshape(count, 4)


@pytest.mark.parametrize(("opset", "settings"), [(16, "sampling_ratio=0"), (10, 'sampling_ratio=2, mode="max"')])
def test_roi_align(opset, settings):
    node = f"y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {settings}>(x, r, i)"
    model = node_model(f"{IMAGE}, float[k, 4] r, int64[k] i", node, opset)
    cases = ((SIZES[0], 9), (PIXEL, 1), (PIXEL, 0))
    check_node(model, *({**sizes, "r": boxes(k, 30), "i": np.arange(k) % sizes["n"]} for sizes, k in cases))
    if opset == 16:
        with pytest.raises(ZimtError, match="far larger than its image"):
            result_shapes(model, **PIXEL, r=[[0, 0, 1e30, 1e9]], i=[0])


def test_roi_max_pool():
    model = node_model(f"{IMAGE}, float[k, 5] r", "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)", 21)
    check_node(model, {**SIZES[0], "r": np.c_[np.arange(9) % 2, boxes(9, 30)]}, {**PIXEL, "r": [[0, 0, 0, 1, 1]]})
    assert result_shapes(model, **PIXEL, k=0) == [(0, 3, 2, 3)]


def test_non_max_suppression():
    inputs = "float[n, k, 4] b, float[n, c, k] s, int64 limit, float overlap, float least"
    model = node_model(inputs, "y = NonMaxSuppression(b, s, limit, overlap, least)")
    cases = [
        (2, 3, 150, 1000, 0),
        (1, 2, 70, 4, -9),
        (1, 1, 1, 1, -9),
        (1, 2, 9, 5, 9),
        (1, 2, 9, 0, 0),
        (1, 2, 0, 5, 0),
    ]

    def case(n, c, k, limit, least):
        corners, tied = np.abs(boxes(n * k, 20)).reshape(n, k, 4), normal(n, c, k).round(1)
        return {"b": corners, "s": tied, "limit": limit, "overlap": 0.3, "least": least}

    check_node(model, *(case(*settings) for settings in cases))
