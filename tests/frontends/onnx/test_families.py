"""Ranking, norms, signals and statistics, at symbolic sizes."""

import numpy as np
import onnx.reference
import pytest

from node_helpers import check_node, node_model, result_shapes
from onnx_helpers import load, normal
from zimt import ZimtError


def sizes(*pairs):
    return [{"n": n, "m": m} for n, m in pairs]


def onnx_reference(model):
    evaluator = onnx.reference.ReferenceEvaluator(model)
    return lambda feed: dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))


@pytest.mark.parametrize(("dtype", "largest"), [("float", 1), ("int64", 0)])
def test_top_k(dtype, largest):
    """The integers are mostly ties."""
    model = node_model(f"{dtype}[n, m] x, int64[1] k", f"y, i = TopK<largest={largest}>(x, k)")
    cases = (3, 1000, 7), (1, 33, 33), (2, 1, 1), (2, 5, 0), (0, 4, 2), (1, 300, 40)
    check_node(model, *({"n": n, "m": m, "k": [k]} for n, m, k in cases))
    with pytest.raises(ZimtError, match="k is larger than the axis"):
        result_shapes(model, n=1, m=3, k=[4])


@pytest.mark.parametrize("k", [1, 3])
def test_top_k_of_a_fixed_leading_axis(k):
    check_node(node_model("int32[2000, m] x", "y, i = TopK<axis=0>(x, k)", k=[k]), {"m": 3})


def test_top_k_ranks_nan_above_every_number():
    x = np.float32([-0.0, np.inf, -np.nan, 0, -np.inf, -1])
    assert load(node_model("float[6] x", "y, i = TopK(x, k)", k=[6]))({"x": x})["i"].tolist() == [2, 1, 0, 3, 5, 4]


@pytest.mark.parametrize("settings", ["sorted=0", "axis=1"])
def test_unique(settings):
    model = node_model("int64[n, m] x", f"y, first, inverse, counts = Unique<{settings}>(x)")
    check_node(model, *sizes((2, 40), (1, 1), (3, 5)))
    assert result_shapes(model, n=2, m=0)[1:] == [(0,)] * 3


@pytest.mark.parametrize(
    ("inputs", "node", "opset"),
    [
        ("float[n, m] x, bool[m] c", "y = Compress<axis=1>(x, c)", 21),
        ("float[n, m] x, bool[m] c", "y = Compress(x, c)", 21),
        ("float[n, m, 3] x", "y = Hardmax<axis=1>(x)", 21),
        ("float[n, m, 3] x", "y = Hardmax(x)", 11),
        ("int64[n, m] x", "y = OneHot<axis=1>(x, three, pair)", 21),
        ("float[n, m] x", "y = LpNormalization<p=1>(x)", 21),
        ("float[n, m, 3] x", "y = LpNormalization<axis=1>(x)", 21),
        ("float[n, 7, m, 2] x", "y = LRN<size=5, alpha=0.5>(x)", 21),
        ("float[n, m, 3, 2] x", "y = LRN<size=3, beta=0.4, bias=2.0>(x)", 21),
        ("float[n, 4, m, 3] x, float[4] s, float[4] b", "y = GroupNormalization<num_groups=2>(x, s, b)", 21),
        ("float[n, 4, m, 9] x", "y = MeanVarianceNormalization(x)", 21),
    ],
)
def test_one_node(inputs, node, opset):
    model = node_model(inputs, node, opset, three=3, pair=[-1.0, 5.0])
    check_node(model, *sizes((3, 37), (1, 1)))
    assert result_shapes(model, n=0, m=4)[0][0] == 0


def test_reverse_sequence():
    model = node_model("float[m, n, 2] x, int64[n] lengths", "y = ReverseSequence(x, lengths)")
    check_node(model, {"n": 3, "m": 5, "lengths": [5, 2, 1]}, {"n": 1, "m": 1, "lengths": [1]})
    with pytest.raises(ZimtError, match="longer than the time axis"):
        result_shapes(model, n=1, m=2, lengths=[3])


@pytest.mark.parametrize("size", ["m", 3])
def test_determinant(size):
    model = node_model(f"double[n, {size}, {size}] x", "y = Det(x)")
    singular = {"x": [[[0, 1, 2], [0, 3, 4], [0, 5, 6]]]}
    cases = *sizes((3, 9), (1, 1), (0, 2), (2, 0)), singular
    check_node(model, *cases, reference=lambda feed: {"y": np.linalg.det(feed["x"])}, atol=1e-12)


def as_pairs(spectrum):
    return {"y": np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)}


@pytest.mark.parametrize(("size", "lengths"), [(12, [12]), (600, [600]), ("m", [1, 2, 100, 521])])
def test_fourier_transform(size, lengths):
    model = node_model(f"float[n, {size}, 2] x", "y = DFT<inverse=1>(x)")
    cases = sizes(*((2, m) for m in lengths), (0, lengths[0]))
    check_node(model, *cases, reference=lambda feed: as_pairs(np.fft.ifft(feed["x"] @ [1, 1j])), atol=1e-6)


@pytest.mark.parametrize("length", [9, 16])
def test_real_signal_from_half_a_spectrum(length):
    def reference(feed):
        return {"y": np.fft.irfft(feed["x"] @ [1, 1j], length)[..., None].astype(np.float32)}

    model = node_model("float[n, m, 2] x", "y = DFT<inverse=1, onesided=1>(x, l)", l=length)
    check_node(model, *sizes((2, 3), (1, 12)), reference=reference)


def test_short_time_fourier_transform():
    window = np.hanning(20).astype(np.float32)

    def reference(feed):
        frames = np.lib.stride_tricks.sliding_window_view(feed["x"][..., 0], 20, 1)[:, ::7]
        return as_pairs(np.fft.rfft(frames * window))

    model = node_model("float[n, m, 1] x", "y = STFT(x, step, w)", step=7, w=window)
    check_node(model, *sizes((2, 100), (1, 20)), reference=reference)
    with pytest.raises(ZimtError, match="at least 20"):
        result_shapes(model, n=1, m=19)


def test_mel_filters():
    model = node_model(
        "int64 bands, int64 length", "y = MelWeightMatrix(bands, length, r, lo, hi)", r=16000, lo=20.0, hi=7600.0
    )
    check_node(model, {"bands": 80, "length": 400}, {"bands": 1, "length": 16})


def test_multinomial_follows_its_distribution():
    chances = np.float32([[0.5, 0, 0.2, 0.3], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        draws = load(node_model("float[n, m] x", "y = Multinomial<sample_size=4000, seed=1.0>(x)"))(
            {"x": np.log(chances)}
        )
    shares = np.array([np.bincount(row, minlength=4) for row in draws["y"]]) / 4000
    np.testing.assert_allclose(shares, chances, atol=0.03)
    assert not shares[chances == 0].any()


def test_ngram_counts():
    pool = "pool_int64s=[1, 3, 0, 1, 2, 2, 0, 1, 2], ngram_counts=[0, 2, 6], ngram_indexes=[0, 1, 2, 3, 4]"
    lengths = "min_gram_length=1, max_gram_length=3, max_skip_count=1"
    node = f'y = TfIdfVectorizer<mode="TFIDF", weights=[1.0, 2.0, 3.0, 4.0, 5.0], {pool}, {lengths}>(x)'
    check_node(node_model("int64[n, m] x", node), *sizes((3, 90), (1, 1), (2, 3)))


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs an onnx package with opset 29")
@pytest.mark.parametrize(("name", "size"), [("q4_1", 20), ("q5_0", 22), ("q8_0", 34), ("q8_1", 36), ("mxfp4", 17)])
def test_gguf_blocks(name, size):
    model = node_model(f"uint8[{2 * size}] x", f'y = DequantizePacked<format="gguf:{name}", shape=[2, 32]>(x)', 29)
    blocks = normal(size).astype(np.float16).view(np.uint8)
    check_node(model, {"x": blocks}, reference=onnx_reference(model), atol=0)
