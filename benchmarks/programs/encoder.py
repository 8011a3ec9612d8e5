"""An encoder of BERT's form, in half precision."""

import math

import numpy as np

HEAD_SIZE = 64


def layer_norm(x, gain, shift):
    centred = x - np.mean(x, axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * gain + shift


def gelu(x):
    return 0.5 * x * (1.0 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


def encode(x, layers):
    batch, tokens, width = x.shape
    for layer in layers:
        heads = (x @ layer["qkv"] + layer["qkv_bias"]).reshape(batch, tokens, 3, width // HEAD_SIZE, HEAD_SIZE)
        queries, keys, values = heads.transpose(2, 0, 3, 1, 4)
        scores = queries @ keys.swapaxes(-1, -2) / math.sqrt(HEAD_SIZE)
        powers = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
        mixed = (powers / np.sum(powers, axis=-1, keepdims=True)) @ values
        attended = mixed.swapaxes(1, 2).reshape(x.shape) @ layer["out"] + layer["out_bias"]
        x = layer_norm(x + attended, layer["gain1"], layer["shift1"])
        hidden = gelu(x @ layer["up"] + layer["up_bias"])
        x = layer_norm(x + hidden @ layer["down"] + layer["down_bias"], layer["gain2"], layer["shift2"])
    return x


def random_layers(count, width):
    generator = np.random.default_rng(0)
    matrices = {"qkv": (width, 3 * width), "out": (width, width), "up": (width, 4 * width), "down": (4 * width, width)}

    def layer():
        weights = {
            name: generator.standard_normal(shape, np.float32) / math.sqrt(shape[0]) for name, shape in matrices.items()
        }
        weights |= {f"{name}_bias": generator.normal(0, 0.1, shape[1]) for name, shape in matrices.items()}
        for number in "12":
            weights |= {
                f"gain{number}": generator.normal(1, 0.1, width),
                f"shift{number}": generator.normal(0, 0.1, width),
            }
        return {name: weight.astype(np.float16) for name, weight in weights.items()}

    return [layer() for _ in range(count)]
