"""Attention and its neighbours, in ONNX's own domain and in ONNX Runtime's, at symbolic sizes."""

import numpy as np
import onnx
import pytest

from node_helpers import check_node, feed_of, node_model, result_shapes
from onnx_helpers import graph_of, load, normal
from zimt import ZimtError
from zimt.ops.products import Attention
from zimt.ops.sources import constant_array
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify

GROUPED = "float[n, s, 64] q, float[n, s, 32] k, float[n, s, 32] v, float[n, 2, p, 16] pk, float[n, 2, p, 16] pv"
STEPS = [{"n": n, "s": s, "p": p, "t": s + p} for n, s, p in ((2, 19, 0), (2, 1, 37), (1, 3, 5), (1, 1, 0))]
TOKENS = [{"n": 2, "s": 19}, {"n": 1, "s": 1}]
TABLES = {"cos": np.cos(normal(64, 8)), "sin": np.sin(normal(64, 8))}
PROJECTION = {"w": normal(10, 48) / 3, "b": normal(48)}


def with_mask(step):
    return {**step, "mask": np.tile(np.arange(step["t"]) % 3 < 2, (step["n"], 1))}


def assert_fused(model):
    graph = recognize_attention(simplify(graph_of(model)))
    assert sum(isinstance(node.op, Attention) for node in graph.nodes) == 1


@pytest.mark.parametrize(("mask", "settings"), [("bool[n, 1, s, t]", "softcap=2.0"), ("float[s, t]", "is_causal=1")])
def test_grouped_attention(mask, settings):
    node = f"y, ak, av = Attention<q_num_heads=4, kv_num_heads=2, {settings}>(q, k, v, mask, pk, pv)"
    model = node_model(f"{GROUPED}, {mask} mask", node, 23)
    check_node(model, *STEPS[:3])
    assert result_shapes(model, n=1, s=0, p=3, t=3)[0] == (1, 0, 64)
    assert_fused(model)


def test_only_a_query_that_sees_nothing_gives_zeros():
    model = node_model("float[1, 1, 2, 4] q, float[1, 1, 3, 4] k, bool[2, 3] mask", "y = Attention(q, k, k, mask)", 23)
    feed = feed_of(model, q=np.full((1, 1, 2, 4), np.nan), mask=[[0, 0, 0], [0, 1, 0]])
    np.testing.assert_array_equal(load(model)(feed)["y"][0, 0], [[0] * 4, [np.nan] * 4])


@pytest.mark.parametrize(
    "node",
    [
        "RotaryEmbedding<num_heads=2, rotary_embedding_dim=16, interleaved=1>(x, cos, sin, i)",
        "com.microsoft.RotaryEmbedding(x, i, cos, sin)",
        "com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=16>(x, start, cos, sin)",
    ],
)
def test_rotary_embedding(node):
    check_node(node_model("float[n, s, 48] x, int64[n, s] i", f"y = {node}", 23, start=[5], **TABLES), *TOKENS)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [4, 0]), ("circular", [6, 15])])
def test_tensor_scatter(mode, starts):
    inputs = "float[n, 2, t, 5] cache, float[n, 2, s, 5] x, int64[n] at"
    model = node_model(inputs, f'y = TensorScatter<mode="{mode}">(cache, x, at)', 24)
    check_node(model, {"n": 2, "t": 7, "s": 3, "at": starts}, {"n": 1, "t": 1, "s": 1, "at": [0]})
    for start, complaint in [(5, "out of range"), (-1, "before its first")] if mode == "linear" else []:
        with pytest.raises(ZimtError, match=complaint):
            result_shapes(model, n=1, t=7, s=3, at=[start])


@pytest.mark.parametrize(
    "node",
    [
        "y = com.microsoft.Gelu(x)",
        "y = com.microsoft.BiasGelu(x, b)",
        "y = com.microsoft.FastGelu(x, b)",
        "y = com.microsoft.QuickGelu<alpha=1.5>(x)",
        "y = SimplifiedLayerNormalization<epsilon=0.01>(x, g)",
        'y, "", "", total = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, z, g, b, g)',
        'y, "", "", total = com.microsoft.SkipSimplifiedLayerNormalization(x, z, g, b)',
        "y = com.microsoft.FusedMatMul<transB=1, alpha=0.25>(x, z)",
        "y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, z)",
    ],
)
def test_fused_layers(node):
    model = node_model("float[n, s, 24] x, float[n, s, 24] z", node, g=normal(24), b=normal(24, seed=1))
    check_node(model, *TOKENS)


def test_embedding_and_norm():
    node = "y, lengths, total = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, words, g, g, mask)"
    weights = {"words": normal(4, 24), "places": normal(20, 24), "g": normal(24)}
    model = node_model("int32[n, s] ids, int32[n, s] kinds, int32[n, s] mask", node, **weights)
    check_node(model, {**TOKENS[0], "mask": np.arange(19) < [[19], [4]]}, {**TOKENS[1], "mask": [[1]]})
    with pytest.raises(ZimtError, match="at most 20"):
        result_shapes(model, n=1, s=21)


def test_attention_with_its_projection():
    node = 'y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[8, 8, 32]>(x, w, b, ends, "", bias)'
    model = node_model("float[n, s, 10] x, int32[n] ends, float[1, 2, s, s] bias", node, **PROJECTION)
    check_node(model, {**TOKENS[0], "ends": [19, 4]}, {**TOKENS[1], "ends": [0]})
    assert_fused(model)


def test_attention_with_its_projection_and_a_past():
    node = "y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b, mask, past)"
    model = node_model("float[n, s, 10] x, int32[n, t] mask, float[2, n, 2, p, 8] past", node, **PROJECTION)
    check_node(model, *map(with_mask, STEPS))


def test_multi_head_attention_with_a_past():
    node = 'y, ak, av = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(k, v, k, b, "", "", pk, pv)'
    check_node(node_model(GROUPED, node, b=normal(96)), *STEPS)


def test_multi_head_attention_across_sequences():
    inputs = "float[n, s, 32] q, float[n, t, 32] k, float[n, t, 16] v, int32[n, t] mask"
    model = node_model(
        inputs, "y = com.microsoft.MultiHeadAttention<num_heads=2, scale=0.3>(q, k, v, b, mask)", b=normal(80)
    )
    check_node(model, *map(with_mask, STEPS))


@pytest.mark.parametrize(
    "settings", ["do_rotary=1", "do_rotary=1, rotary_interleaved=1, local_window_size=4, softcap=3.0"]
)
def test_group_query_attention(settings):
    node = f"y, ak, av = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {settings}>"
    model = node_model(
        f"{GROUPED}, int32[n] last, int32 total", f"{node}(q, k, v, pk, pv, last, total, cos, sin)", **TABLES
    )
    even = [{**step, "last": [step["t"] - 1] * step["n"], "total": step["t"]} for step in STEPS]
    ragged, with_room = {**even[1], "last": [37, 9]}, {**even[1], "last": [20, 9], "total": 21}
    check_node(model, *even, ragged, with_room)
    assert_fused(model)


def test_group_query_attention_packed_and_without_a_past():
    node = 'y, ak, av = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(x, "", "", "", "", last, total)'
    model = node_model("float[n, s, 128] x, int32[n] last, int32 total", node)
    check_node(model, {"n": 2, "s": 5, "last": [4, 4], "total": 5})


@pytest.mark.parametrize(
    ("bits", "depth", "zeros"), [(4, 96, "packed"), (4, 40, "float"), (8, 64, None), (2, 64, None)]
)
def test_low_bit_weights(bits, depth, zeros):
    rng, blocks = np.random.default_rng(0), -(-depth // 32)
    weights = {
        "w": rng.integers(0, 256, (21, blocks, 4 * bits), np.uint8),
        "s": normal(21, blocks) / 2**bits,
        "b": normal(21),
    }
    if zeros:
        weights["z"] = normal(21, blocks) + 8 if zeros == "float" else rng.integers(0, 256, (21, 2), np.uint8)
    node = f"y = com.microsoft.MatMulNBits<K={depth}, N=21, bits={bits}, block_size=32>"
    model = node_model(f"float[n, m, {depth}] x", node + ('(x, w, s, z, "", b)' if zeros else "(x, w, s)"), **weights)
    check_node(model, *({"n": n, "m": m} for n, m in ((1, 1), (2, 2), (2, 9), (0, 3))))


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        ("MultiHeadAttention(x, x, x)", "'num_heads' is missing"),
        ("MultiHeadAttention<num_heads=5>(x, x, x)", "heads must divide"),
        ("MultiHeadAttention<num_heads=2>(x)", "packed query, key and value is not supported"),
        ("Attention<num_heads=2, do_rotary=1>(x, x)", "do_rotary is not supported"),
        ("QuickGelu<alpha=1>(i)", "must be of type float"),
        ("Gelu(i)", "cannot be i64"),
    ],
)
def test_refusals(node, complaint):
    with pytest.raises(ZimtError, match=complaint):
        graph_of(node_model("float[n, s, 24] x, int64[2] i", f"y = com.microsoft.{node}"))


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs an onnx package with opset 29")
def test_mixture_of_experts():
    weights, bias = normal(4, 5, 7), normal(4, 5)
    model = node_model("float[n, 7] x, int64[n, s] i", "y = GroupedMatMul<transB=1>(x, w, i, b)", 29, w=weights, b=bias)

    def reference(feed):
        return {"y": np.einsum("nk,nsck->nsc", feed["x"], weights[feed["i"]]) + bias[feed["i"]]}

    check_node(model, *TOKENS, {"n": 0, "s": 2}, reference=reference)
    with pytest.raises(ZimtError, match="group index is out of range"):
        result_shapes(model, n=1, i=[[-1]])


def test_low_bit_weights_stay_packed():
    packed, scales = np.ones((256, 8, 32), np.uint8), normal(256, 8)
    node = "y = com.microsoft.MatMulNBits<K=256, N=256, bits=8, block_size=32>(x, w, s)"
    graph = simplify(graph_of(node_model("float[8, 256] x", node, w=packed, s=scales)))
    arrays = [constant_array(node.output) for node in graph.nodes]
    assert sum(array.nbytes for array in arrays if array is not None) < 1.01 * (packed.nbytes + scales.nbytes)
