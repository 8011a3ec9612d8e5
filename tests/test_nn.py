"""zimt.nn against its definitions, written in float64 NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

import window_helpers as oracle
import zimt
from compile_helpers import assert_near
from library_helpers import arguments, function_of
from tracing_helpers import assert_same, floats, run
from window_helpers import Axis
from zimt import nn
from zimt.errors import ShapeError
from zimt.frontends.numpy import trace_call
from zimt.ops.products import Attention
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify


def standardized(x, axis=-1, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def grouped(x, groups):
    return standardized(x.reshape(len(x), groups, -1)).reshape(x.shape)


def attend(q, k, v, bias=0, visible=True, scale=None):
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5) + bias
    return special.softmax(np.where(visible, scores, -np.inf), -1) @ v


# Each call, and its definition.
LINES = {
    "nn.relu(x)": "np.maximum(x, 0)",
    "nn.relu(i)": "np.maximum(i, 0)",
    "nn.leaky_relu(x)": "np.where(x > 0, x, 0.01 * x)",
    "nn.leaky_relu(x, lr)": "np.where(x > 0, x, lr * x)",
    "nn.elu(x)": "np.where(x > 0, x, np.expm1(x))",
    "nn.elu(d, lr)": "np.where(d > 0, d, lr * np.expm1(d))",
    "nn.gelu(x)": "x * special.ndtr(x)",
    "nn.gelu(x, approximate=True)": "x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))",
    "nn.silu(x * 128)": "x * 128 * special.expit(x * 128)",
    "nn.sigmoid(x * 128)": "special.expit(x * 128)",
    "nn.softplus(x * 128)": "np.logaddexp(0, x * 128)",
    "nn.erf(x)": "special.erf(x)",
    "nn.erf(i)": "special.erf(i)",
    "nn.softmax(x * 128)": "special.softmax(x * 128, -1)",
    "nn.softmax(h, 0)": "special.softmax(h, 0)",
    "nn.log_softmax(t, axis=1)": "special.log_softmax(t, 1)",
    "nn.logsumexp(x * 128)": "special.logsumexp(x * 128)",
    "nn.logsumexp(t, 1, True)": "special.logsumexp(t, 1, keepdims=True)",
    "nn.layer_norm(x, v, v * 2, lr)": "standardized(x, eps=lr) * v + v * 2",
    "nn.layer_norm(t, w, axis=(1, 2))": "standardized(t, (1, 2)) * w",
    "nn.layer_norm(h)": "standardized(h)",
    "nn.rms_norm(x, v)": "x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * v",
    "nn.group_norm(t, 2, v, -v)": "grouped(t, 2) * v[:, None] - v[:, None]",
    "nn.group_norm(d, 3)": "grouped(d, 3)",
    "nn.attention(t, t * 2, -t)": "attend(t, t * 2, -t)",
    "nn.attention(t, t, t, causal=True, scale=lr)": "attend(t, t, t, visible=np.tri(6), scale=lr)",
    "nn.attention(t, t, t, sq)": "attend(t, t, t, sq)",
    "nn.attention(t, w, w, v > 0)": "attend(t, w, w, visible=v > 0)",
    "nn.attention(t[:, -2:], t, t, causal=True)": "attend(t, t, t, visible=np.tri(6))[:, -2:]",
}


@pytest.mark.parametrize("line", LINES)
def test_against_the_definition(line):
    ours, names = function_of(line, nn=nn)
    theirs, _ = function_of(LINES[line], special=special, standardized=standardized, grouped=grouped, attend=attend)
    given = arguments(names)
    exact = theirs(*(np.float64(x) if np.result_type(x).kind == "f" else x for x in given))
    assert_same(run(ours, *given), exact.astype(given[0].dtype) if given[0].dtype.kind == "f" else exact)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("positions", [None, np.array([[3, 4, 5], [9, 0, 1]])])
def test_rotary_embedding_multiplies_complex_pairs(positions, interleaved):
    x = floats(2, 3, 8)
    real, imaginary = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :4], np.s_[..., 4:])
    angles = np.multiply.outer(np.arange(3) if positions is None else positions, 100.0 ** (-np.arange(4) / 4))
    turned, expected = (x[real] + 1j * x[imaginary]) * np.exp(1j * angles), np.empty_like(x)
    expected[real], expected[imaginary] = turned.real, turned.imag
    assert_same(run(lambda x, at: nn.rotary_embedding(x, at, 100.0, interleaved), x, positions), expected)


# A function of an image and a weight, its definition, and the shapes of two calls.
WINDOWED = {
    "conv": (
        lambda x, w: nn.conv(x, w, w[:, 0, 0, 0], stride=(2, 1), padding=1, dilation=(1, 2)),
        lambda x, w: oracle.conv(x, w, [Axis(3, 2, 1, 1, 1), Axis(2, 1, 2, 1, 1)], bias=w[:, 0, 0, 0]),
        [((2, 5, 9, 8), (7, 5, 3, 2)), ((3, 200, 6, 11), (70, 200, 3, 2))],
    ),
    "depthwise": (
        lambda x, w: nn.conv(x, w, padding="same", groups=6),
        lambda x, w: oracle.conv(x, w, [Axis(4, before=1, after=2)], 6),
        [((2, 6, 9), (12, 1, 4)), ((3, 6, 40), (12, 1, 4))],
    ),
    "conv_transpose": (
        lambda x, w: nn.conv_transpose(x, w, stride=2, padding=1, output_padding=(0, 1), groups=2),
        lambda x, w: oracle.conv_transpose(x, w, [Axis(4, 2, 1, 1, 1), Axis(2, 2, 1, 1, 0)], 2),
        [((2, 6, 5, 7), (6, 5, 4, 2)), ((3, 20, 8, 9), (20, 17, 4, 2))],
    ),
    "max_pool": (
        lambda x: nn.max_pool(x, (3, 2), padding=1, ceil_mode=True),
        lambda x: np.nanmax(oracle.taps_of(x, [Axis(3, 3, 1, 1, 1), Axis(2, 2, 1, 1, 1)], ceil=True), 0),
        [((2, 5, 9, 8),), ((3, 2, 6, 41),)],
    ),
    "avg_pool": (
        lambda x: nn.avg_pool(x, 7, 2, 3),
        lambda x: oracle.taps_of(x, [Axis(7, 2, 1, 3, 3)] * 2, fill=0).mean(0),
        [((2, 5, 9, 8),), ((3, 2, 6, 41),)],
    ),
}


@pytest.mark.parametrize(("function", "definition", "calls"), WINDOWED.values(), ids=WINDOWED)
def test_one_compilation_serves_other_images_and_channels(function, definition, calls):
    compiled = zimt.jit(function)
    for shapes in calls:
        arrays = [floats(*shape) for shape in shapes]
        assert_near(compiled(*arrays), definition(*arrays).astype(np.float32))
    assert compiled.compilations == 1


def test_a_convolution_in_half_precision_rounds_once():
    x, w = floats(2, 30, 9, dtype=np.float16), floats(4, 30, 3, dtype=np.float16)
    assert_same(nn.conv(x, w), oracle.conv(x, w, [Axis(3)]).astype(np.float16))


def test_an_unknown_padding_is_refused():
    with pytest.raises(ShapeError, match="padding is 'full'"):
        nn.conv(floats(2, 3, 9), floats(4, 3, 3), padding="full")


def test_outside_a_trace_it_compiles_itself():
    x = floats(3, 20)
    assert_same(nn.softmax(x), special.softmax(np.float64(x), -1).astype(np.float32))


def test_errors_name_the_function():
    with pytest.raises(ShapeError, match=r"(?s)group_norm\(.*test_nn.py.*divide the channels"):
        run(lambda x: nn.group_norm(x, 4), floats(2, 6))


def with_einsum(scores, mixing):
    return lambda q, k, v: np.einsum(mixing, nn.softmax(np.einsum(scores, q, k) * 0.3), v)


@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v: nn.attention(q, k, v, causal=True),
        with_einsum("bhqd,bhkd->bhqk", "bhqk,bhkd->bhqd"),
        with_einsum("bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd"),
        with_einsum("...qd,...kd->...qk", "...qk,...kd->...qd"),
        lambda q, k, v: with_einsum("bhqd,bkd->bhqk", "bhqk,bkd->bhqd")(q, k[:, 0], v[:, 0]),
    ],
)
def test_attention_is_recognised(attend):
    graph = trace_call(attend, [floats(2, 3, 5, 8, seed=seed) for seed in range(3)], {}).graph
    assert any(isinstance(node.op, Attention) for node in recognize_attention(simplify(graph)).nodes)
