"""One ONNX op at a time, at a realistic size, for each family of ops."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.suite import Row, Suite
from zimt.cli.engines import model_calls
from zimt_runtime.signature import Array

ENGINES = ("onnxruntime", "zimt")

_OPSET = 23


class Case(NamedTuple):
    """Nodes in ONNX's text syntax. The results are the last one's. The first size of each input is symbolic."""

    name: str
    nodes: str
    inputs: dict[str, Array]
    weights: dict[str, Any] = {}  # noqa: RUF012
    opset: int = _OPSET


def _normal(*shape: int, scale: float = 1.0, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * np.float32(scale)


def _integers(limit: int, *shape: int, dtype: type[np.integer[Any]] = np.int64) -> Array:
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


def _boxes(count: int, extent: float, largest: float) -> Array:
    corner, size = np.random.default_rng(count).random((2, count, 2), np.float32)
    return np.hstack([corner * (extent - largest), corner * (extent - largest) + 1 + size * largest])


def _basics() -> Iterator[Case]:
    tokens, image = {"x": _normal(8, 128, 768)}, {"x": _normal(1, 64, 112, 112)}
    yield Case("Add", "y = Add(x, b)", tokens, {"b": _normal(768)})
    yield Case("Sigmoid", "y = Sigmoid(x)", tokens)
    yield Case("Where", "c = Less(x, zero) y = Where(c, zero, x)", tokens, {"zero": np.float32(0)})
    yield Case("Cast", "y = Cast<to=10>(x)", tokens)
    yield Case("ReduceMean", "y = ReduceMean(x, axes)", tokens, {"axes": [1]})
    yield Case("ArgMax", "y = ArgMax<axis=-1>(x)", {"x": _normal(8, 50257)})
    yield Case("CumSum", "y = CumSum(x, axis)", tokens, {"axis": 2})
    yield Case("Softmax", "y = Softmax(x)", {"x": _normal(48, 128, 128)})
    yield Case("LayerNormalization", "y = LayerNormalization(x, g, g)", tokens, {"g": _normal(768)})
    yield Case("Gather", "y = Gather(table, i)", {"i": _integers(9000, 8, 128)}, {"table": _normal(9000, 768)})
    yield Case("GatherElements", "y = GatherElements<axis=2>(x, i)", tokens | {"i": _integers(768, 8, 128, 256)})
    rows = {"i": np.random.default_rng(0).permutation(4096)[:1024, None], "u": _normal(1024, 256)}
    yield Case("ScatterND", "y = ScatterND(x, i, u)", {"x": _normal(4096, 256)} | rows)
    yield Case("NonZero", "y = NonZero(x)", {"x": _normal(512, 512) > 1})
    yield Case("Slice", "y = Slice(x, s, e, a, k)", image, {"s": [0, 1], "e": [112, 112], "a": [2, 3], "k": [2, 2]})
    yield Case("Concat", "y = Concat<axis=1>(x, x)", image)
    yield Case("Pad", 'y = Pad<mode="reflect">(x, pads)', image, {"pads": [0, 0, 3, 3] * 2})
    yield Case("Transpose", "y = Transpose<perm=[0, 2, 1]>(x)", tokens)
    yield Case("Einsum", 'y = Einsum<equation="bqd,bkd->bqk">(x, x)', tokens)
    yield Case("QuantizeLinear", "y = QuantizeLinear(x, scale)", tokens, {"scale": np.float32(0.25)})
    yield Case("Conv", "y = Conv<pads=[1, 1, 1, 1]>(x, w)", image, {"w": _normal(64, 64, 3, 3, scale=0.04)})
    yield Case("MaxPool", "y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(x)", image)
    yield Case("AveragePool", "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(x)", image)


def _images() -> Iterator[Case]:
    features, photo = {"x": _normal(1, 128, 64, 64)}, {"x": _normal(1, 3, 720, 1280)}
    doubled = {"s": np.float32([1, 1, 2, 2])}
    yield Case("Resize nearest", 'y = Resize(x, "", s)', features, doubled)
    yield Case("Resize linear", 'y = Resize<mode="linear">(x, "", s)', features, doubled)
    shrink = 'y = Resize<mode="cubic", antialias=1, axes=[2, 3]>(x, "", "", s)'
    yield Case("Resize antialias", shrink, photo, {"s": [180, 320]})
    yield Case("GridSample features", "y = GridSample(x, g)", features | {"g": _normal(1, 64, 64, 2, scale=0.5)})
    yield Case("GridSample photo", "y = GridSample(x, g)", photo | {"g": _normal(1, 512, 512, 2, scale=0.1)})
    yield Case("AffineGrid", "y = AffineGrid(t, s)", {"t": _normal(4, 2, 3)}, {"s": [4, 3, 256, 256]})
    moved, weight = features | {"o": _normal(1, 18, 64, 64)}, {"w": _normal(128, 128, 3, 3, scale=0.03)}
    yield Case("DeformConv", "y = DeformConv<pads=[1, 1, 1, 1]>(x, w, o)", moved, weight)
    columns = {"x": _normal(1, 64 * 9, 64 * 64)}
    yield Case("Col2Im", "y = Col2Im<pads=[1, 1, 1, 1]>(x, s, b)", columns, {"s": [64, 64], "b": [3, 3]})
    peaks = features | {"i": np.arange(128 * 64 * 64).reshape(1, 128, 64, 64) * 4}
    yield Case("MaxUnpool", "y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(x, i)", peaks, opset=21)
    yield Case("DepthToSpace", 'y = DepthToSpace<blocksize=2, mode="CRD">(x)', features)
    yield Case("SpaceToDepth", "y = SpaceToDepth<blocksize=2>(x)", features)
    yield Case("LRN", "y = LRN<size=5>(x)", {"x": _normal(1, 96, 55, 55)})
    yield Case("GroupNormalization", "y = GroupNormalization<num_groups=32>(x, g, g)", features, {"g": _normal(128)})
    regions, images = _boxes(300, 64, 30), np.zeros(300, np.int64)
    yield Case(
        "RoiAlign",
        "y = RoiAlign<output_height=7, output_width=7>(x, r, i)",
        features | {"r": regions, "i": images},
        opset=21,
    )
    numbered = features | {"r": np.pad(regions, [(0, 0), (1, 0)])}
    yield Case("MaxRoiPool", "y = MaxRoiPool<pooled_shape=[7, 7]>(x, r)", numbered, opset=21)
    for name, classes, least in ("proposals", 1, -9), ("classes", 80, 2.5):
        found = {"b": _boxes(8400, 640, 200)[None], "s": _normal(1, classes, 8400)}
        limits = {"most": 300, "overlap": np.float32(0.5), "least": np.float32(least)}
        yield Case(f"NonMaxSuppression {name}", "y = NonMaxSuppression(b, s, most, overlap, least)", found, limits)


def _series() -> Iterator[Case]:
    yield Case("TopK vocabulary", "y, i = TopK(x, k)", {"x": _normal(8, 50257)}, {"k": [50]})
    yield Case("TopK experts", "y, i = TopK(x, k)", {"x": _normal(2048, 64)}, {"k": [4]})
    yield Case("Unique", "y, first, inverse, counts = Unique(x)", {"x": _integers(5000, 100_000)})
    yield Case("Compress", "y = Compress<axis=0>(x, c)", {"x": _normal(8400, 84), "c": _normal(8400) > 0})
    yield Case("OneHot", "y = OneHot(x, n, v)", {"x": _integers(1000, 1024)}, {"n": 1000, "v": np.float32([0, 1])})
    yield Case("Hardmax", "y = Hardmax(x)", {"x": _normal(1024, 1000)})
    yield Case("LpNormalization", "y = LpNormalization(x)", {"x": _normal(1024, 768)}, opset=21)
    yield Case(
        "ReverseSequence", "y = ReverseSequence(x, n)", {"x": _normal(128, 16, 256), "n": _integers(128, 16) + 1}
    )
    yield Case("Det", "y = Det(x)", {"x": _normal(256, 16, 16, scale=0.4)})
    yield Case("DFT", "y = DFT(x)", {"x": _normal(4, 65536, 2)})
    yield Case("STFT", "y = STFT(x, hop, w)", {"x": _normal(1, 160_000, 1)}, {"hop": 160, "w": _normal(512)})
    losses = {"x": _normal(256, 8000), "t": _integers(8000, 256)}
    yield Case("SoftmaxCrossEntropyLoss", "y = SoftmaxCrossEntropyLoss(x, t)", losses)
    for name, gates, batch in ("LSTM", 4, 1), ("LSTM", 4, 16), ("GRU", 3, 1), ("GRU", 3, 16):
        weights = {part: _normal(1, gates * 256, 256, scale=0.06, seed=seed) for seed, part in enumerate("wr")}
        yield Case(
            f"{name} batch {batch}", f"y = {name}<hidden_size=256>(x, w, r)", {"x": _normal(100, batch, 256)}, weights
        )
    body = "step (int64 i, bool c, float[n, 256] h) => (bool c, float[n, 256] next) { p = MatMul(h, w) next = Tanh(p) }"
    weights = {"trips": 100, "go": True, "w": _normal(256, 256, scale=0.05)}
    yield Case("Loop", f"y = Loop(trips, go, x) <body = {body}>", {"x": _normal(4, 256)}, weights)


def _transformers() -> Iterator[Case]:
    def heads(tokens: int) -> dict[str, Array]:
        return {name: _normal(1, tokens, count * 64, seed=ord(name)) for name, count in (("q", 16), ("k", 4), ("v", 4))}

    def lengths(total: int) -> dict[str, Array]:
        return {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}

    past = {"pk": _normal(1, 4, 1023, 64), "pv": _normal(1, 4, 1023, 64, seed=1)}
    tables = {"cos": np.cos(_normal(1024, 32)), "sin": np.sin(_normal(1024, 32))}
    attention = "Attention<q_num_heads=16, kv_num_heads=4, is_causal=1>"
    yield Case("Attention prompt", f"y = {attention}(q, k, v)", heads(512))
    yield Case("Attention step", f'y, ak, av = {attention}(q, k, v, "", pk, pv)', heads(1) | past)
    grouped = "y, ak, av = com.microsoft.GroupQueryAttention<num_heads=16, kv_num_heads=4, do_rotary=1>"
    for name, cache, inputs in (
        ("prompt", '"", ""', heads(512) | lengths(512)),
        ("step", "pk, pv", heads(1) | past | lengths(1024)),
    ):
        yield Case(f"GroupQueryAttention {name}", f"{grouped}(q, k, v, {cache}, last, total, cos, sin)", inputs, tables)
    tokens = {"x": _normal(8, 128, 768)}
    yield Case("MultiHeadAttention", "y = com.microsoft.MultiHeadAttention<num_heads=12>(x, x, x)", tokens)
    places = tokens | {"i": _integers(1024, 8, 128)}
    yield Case("RotaryEmbedding", "y = RotaryEmbedding<num_heads=12>(x, cos, sin, i)", places, tables)
    written = {"cache": past["pk"], "new": _normal(1, 4, 1, 64), "at": np.array([500])}
    yield Case("TensorScatter", "y = TensorScatter(cache, new, at)", written, opset=24)
    yield Case(
        "SkipLayerNormalization", "y = com.microsoft.SkipLayerNormalization(x, x, g, g)", tokens, {"g": _normal(768)}
    )
    yield Case("BiasGelu", "y = com.microsoft.BiasGelu(x, b)", tokens, {"b": _normal(768)})
    nibbles = {"w": _integers(256, 4096, 64, 16, dtype=np.uint8), "s": _normal(4096, 64, scale=0.01)}
    for rows in 1, 8, 128:
        product = "y = com.microsoft.MatMulNBits<K=2048, N=4096, bits=4, block_size=32>(x, w, s)"
        yield Case(f"MatMulNBits {rows} rows", product, {"x": _normal(rows, 2048)}, nibbles)


FAMILIES = {"Basic ops": _basics, "Images": _images, "Rows and series": _series, "Transformers": _transformers}


def run(suite: Suite) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for title, cases in FAMILIES.items():
            suite.show(title, [_race(suite, case, Path(folder)) for case in cases() if suite.wants(case.name)])


def _race(suite: Suite, case: Case, folder: Path) -> Row:
    path = folder / f"{case.name}.onnx"
    path.write_bytes(model_of(case).SerializeToString())
    return suite.race(case.name, partial(model_calls, str(path), suite.threads, case.inputs))


def model_of(case: Case) -> Any:
    import onnx.parser

    imports = f'<ir_version: 10, opset_import: ["": {case.opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{imports} case () => () {{ {case.nodes} }}")
    graph = model.graph
    for name, array in case.inputs.items():
        sizes = [f"{name}_size", *array.shape[1:]][: array.ndim]
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), sizes)
        )
    graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in case.weights.items())
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output)
    return model
