"""zimt.nn against torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from library_helpers import arguments, function_of
from tracing_helpers import assert_same, floats, run
from zimt import nn
from zimt.errors import ShapeError
from zimt.frontends.numpy import trace_call
from zimt.ops.products import Attention
from zimt.passes.attention import recognize_attention
from zimt.passes.simplify import simplify

# Ours: torch's
LINES = {
    "nn.relu(x)": "F.relu(x)",
    "nn.relu(i)": "F.relu(i)",
    "nn.leaky_relu(x), nn.leaky_relu(x, lr)": "F.leaky_relu(x), F.leaky_relu(x, lr)",
    "nn.elu(x), nn.elu(d, lr)": "F.elu(x), F.elu(d, lr)",
    "nn.gelu(x), nn.gelu(x, approximate=True)": "F.gelu(x), F.gelu(x, approximate='tanh')",
    "nn.silu(x * 99), nn.sigmoid(x * 99)": "F.silu(x * 99), F.sigmoid(x * 99)",
    "nn.softplus(x * 99), nn.erf(x), nn.erf(i)": "F.softplus(x * 99), x.erf(), i.double().erf()",
    "nn.softmax(x * 99), nn.softmax(h, 0)": "F.softmax(x * 99, -1), F.softmax(h, 0)",
    "nn.log_softmax(t, axis=1)": "F.log_softmax(t, 1)",
    "nn.logsumexp(x * 99), nn.logsumexp(t, 1, True)": "(x * 99).logsumexp((0, 1)), t.logsumexp(1, True)",
    "nn.layer_norm(x, v, v * 2, lr)": "F.layer_norm(x, [6], v, v * 2, lr)",
    "nn.layer_norm(t, w, axis=(1, 2)), nn.layer_norm(h)": "F.layer_norm(t, [6, 3], w), F.layer_norm(h, [6])",
    "nn.rms_norm(x, v)": "F.rms_norm(x, [6], v, 1e-6)",
    "nn.group_norm(t, 2, v, -v), nn.group_norm(d, 3)": "F.group_norm(t, 2, v, -v), F.group_norm(d, 3)",
    "nn.attention(t, t * 2, -t)": "attend(t, t * 2, -t)",
    "nn.attention(t, t, t, causal=True, scale=lr)": "attend(t, t, t, is_causal=True, scale=lr)",
    "nn.attention(t, t, t, sq), nn.attention(t, w, w, v > 0)": "attend(t, t, t, sq), attend(t, w, w, v[None] > 0)",
    "nn.attention(t[:, -2:], t, t, causal=True)": "attend(t, t, t, is_causal=True)[:, -2:]",
}


@pytest.mark.parametrize("line", LINES)
def test_against_torch(line):
    ours, names = function_of(f"[{line}]", nn=nn)
    theirs, _ = function_of(f"[{LINES[line]}]", F=functional, attend=functional.scaled_dot_product_attention)
    tensors = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments(names)]
    assert_same(run(ours, *arguments(names)), [result.numpy() for result in theirs(*tensors)])


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("positions", [None, np.array([[3, 4, 5], [9, 0, 1]])])
def test_rotary_embedding_multiplies_complex_pairs(positions, interleaved):
    x = floats(2, 3, 8)
    real, imaginary = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :4], np.s_[..., 4:])
    angles = np.multiply.outer(np.arange(3) if positions is None else positions, 100.0 ** (-np.arange(4) / 4))
    turned, expected = (x[real] + 1j * x[imaginary]) * np.exp(1j * angles), np.empty_like(x)
    expected[real], expected[imaginary] = turned.real, turned.imag
    assert_same(run(lambda x, at: nn.rotary_embedding(x, at, 100.0, interleaved), x, positions), expected)


def test_outside_a_trace_it_compiles_itself():
    x = floats(3, 20)
    assert_same(nn.softmax(x), torch.softmax(torch.from_numpy(x), -1).numpy())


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
