"""The demo's program: a transformer block in plain NumPy, with nothing of zimt in it."""

# NumPy types much of its arithmetic as Any.
# mypy: no-warn-return-any

import math

import numpy as np

from zimt_runtime.signature import Array

WIDTH, HEADS, HIDDEN = 384, 6, 1536
HEAD_SIZE = WIDTH // HEADS


def block(x: Array, mask: Array, weights: dict[str, Array]) -> Array:
    x = x + attention(layer_norm(x, weights["gain1"], weights["shift1"]), mask, weights)
    hidden = gelu(layer_norm(x, weights["gain2"], weights["shift2"]) @ weights["up"] + weights["up_bias"])
    return x + hidden @ weights["down"] + weights["down_bias"]


def layer_norm(x: Array, gain: Array, shift: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + shift


def attention(x: Array, mask: Array, weights: dict[str, Array]) -> Array:
    batch, tokens, _ = x.shape

    def heads(name: str) -> Array:
        return (x @ weights[name]).reshape(batch, tokens, HEADS, HEAD_SIZE).transpose(0, 2, 1, 3)

    scores = heads("query") @ heads("key").transpose(0, 1, 3, 2) / math.sqrt(HEAD_SIZE)
    mixed = softmax(np.where(mask[:, None, None, :], scores, -1e9)) @ heads("value")
    return mixed.transpose(0, 2, 1, 3).reshape(batch, tokens, WIDTH) @ weights["out"]


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1.0 + np.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x * x * x)))


def random_arguments(batch: int, tokens: int) -> tuple[Array, Array, dict[str, Array]]:
    """Each row of the batch is padded from a random length on."""
    generator = np.random.default_rng(0)
    matrices = dict.fromkeys(("query", "key", "value", "out"), (WIDTH, WIDTH))
    matrices |= {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    vectors = dict.fromkeys(("gain1", "shift1", "gain2", "shift2", "down_bias"), WIDTH) | {"up_bias": HIDDEN}
    weights = {name: generator.standard_normal(size, np.float32) for name, size in vectors.items()}
    for name, shape in matrices.items():
        weights[name] = generator.standard_normal(shape, np.float32) / math.sqrt(shape[0])
    mask = np.arange(tokens) < generator.integers(tokens // 2, tokens, (batch, 1), endpoint=True)
    return generator.standard_normal((batch, tokens, WIDTH), np.float32), mask, weights
