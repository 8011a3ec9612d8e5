"""The memory-bound parts of neural networks."""

import numpy as np


def rms_norm(x, weight):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weight


def residual_layer_norm(x, residual, bias, gain, shift):
    total = x + residual + bias
    centred = total - np.mean(total, axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * gain + shift


def masked_softmax(x, keep):
    scores = np.where(keep, x * 0.125, -1e9)
    powers = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return powers / np.sum(powers, axis=-1, keepdims=True)


def bias_gelu(x, bias):
    x = x + bias
    return 0.5 * x * (1.0 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


def swiglu(gate, up):
    return gate / (1.0 + np.exp(-gate)) * up


def rotary(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + np.concatenate([-x[:, half:], x[:, :half]], axis=-1) * sin


def cross_entropy(logits, labels):
    shifted = logits - np.max(logits, axis=-1, keepdims=True)
    chosen = np.take_along_axis(shifted, labels[:, None], axis=-1)[:, 0]
    return np.log(np.sum(np.exp(shifted), axis=-1)) - chosen


def adam(parameter, gradient, first, second):
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient * gradient
    return parameter - 1e-3 * first / (np.sqrt(second) + 1e-8), first, second


def normalise_columns(x):
    centred = x - np.mean(x, axis=0, keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=0, keepdims=True) + 1e-5)


def max_transposed(x, y):
    return np.maximum(x, y.T) * 2.0 + x


def warm_up(x):
    return np.sum(np.abs(x) + 1.0, axis=1)


def multiply_add(x, y):
    return x * y + 1.0
