"""Functions from fields other than the neural networks that the schedules were first written for."""

import math

import numpy as np

# Finance


def normal_cdf(x):
    """Abramowitz and Stegun, 26.2.17."""
    t = 1.0 / (1.0 + 0.2316419 * np.abs(x))
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = np.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi) * series
    return np.where(x > 0.0, 1.0 - tail, tail)


def black_scholes(spot, strike, years):
    rate, volatility = 0.02, 0.3
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def annual_volatility(prices):
    return np.std(np.log(prices[1:] / prices[:-1]), axis=0) * math.sqrt(252.0)


def bond_duration(payments, yields, times):
    present = payments * np.exp(-yields[:, None] * times)
    price = present.sum(axis=1)
    return price, (present * times).sum(axis=1) / price


# Geometry


def unit_vectors(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def triangle_normals(a, b, c):
    u, v = b - a, c - a
    x = u[:, 1] * v[:, 2] - u[:, 2] * v[:, 1]
    y = u[:, 2] * v[:, 0] - u[:, 0] * v[:, 2]
    z = u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]
    return np.stack([x, y, z], axis=1) / np.sqrt(x * x + y * y + z * z)[:, None]


def haversine(latitude1, longitude1, latitude2, longitude2):
    along = np.sin((latitude2 - latitude1) / 2.0) ** 2
    across = np.cos(latitude1) * np.cos(latitude2) * np.sin((longitude2 - longitude1) / 2.0) ** 2
    return 2.0 * 6371.0 * np.arcsin(np.sqrt(along + across))


def nearest_centre(points, centres):
    return np.argmin(((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1), axis=1)


def gravity(positions, masses):
    offsets = positions[None, :, :] - positions[:, None, :]
    squared = (offsets * offsets).sum(axis=-1) + 0.01
    return (offsets * (masses / (squared * np.sqrt(squared)))[:, :, None]).sum(axis=1)


# Stencils


def heat_step(u):
    centre = u[1:-1, 1:-1]
    return centre + 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * centre)


def periodic_wave_step(u, previous):
    neighbours = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    return 2.0 * u - previous + 0.1 * (neighbours - 6.0 * u)


# Losses


def huber_loss(predicted, target):
    error = np.abs(predicted - target)
    return np.mean(np.where(error < 1.0, 0.5 * error**2, error - 0.5))


def logistic_loss(logits, target):
    return np.mean(np.maximum(logits, 0.0) - logits * target + np.log1p(np.exp(-np.abs(logits))), axis=-1)


# Recurrent cells


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def lstm_gates(gates, cell):
    enter, forget, candidate, leave = np.split(gates, 4, axis=1)
    cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(candidate)
    return sigmoid(leave) * np.tanh(cell), cell


def gru_cell(x, state, input_weights, state_weights):
    x_reset, x_update, x_new = np.split(x @ input_weights, 3, axis=1)
    state_reset, state_update, state_new = np.split(state @ state_weights, 3, axis=1)
    update = sigmoid(x_update + state_update)
    return (1.0 - update) * np.tanh(x_new + sigmoid(x_reset + state_reset) * state_new) + update * state


# Gradients of normalisations


def layer_norm_backward(upstream, x, gain):
    centred = x - x.mean(axis=1, keepdims=True)
    scale = 1.0 / np.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5)
    normalised, scaled = centred * scale, upstream * gain
    along = (scaled * normalised).mean(axis=1, keepdims=True)
    x_gradient = scale * (scaled - scaled.mean(axis=1, keepdims=True) - normalised * along)
    return x_gradient, (upstream * normalised).sum(axis=0), upstream.sum(axis=0)


def batch_norm_backward(upstream, normalised, scale):
    count = upstream.shape[0] * upstream.shape[2] * upstream.shape[3]
    shift_gradient = upstream.sum(axis=(0, 2, 3), keepdims=True)
    gain_gradient = (upstream * normalised).sum(axis=(0, 2, 3), keepdims=True)
    x_gradient = scale[:, None, None] * (upstream - (shift_gradient + normalised * gain_gradient) / count)
    return x_gradient, gain_gradient, shift_gradient


# Statistics


def skew_and_kurtosis(samples):
    z = (samples - samples.mean(axis=0)) / np.std(samples, axis=0)
    squared = z * z
    return (squared * z).mean(axis=0), (squared * squared).mean(axis=0) - 3.0


def importance_weights(log_weights):
    weights = np.exp(log_weights - np.max(log_weights, axis=-1, keepdims=True))
    weights = weights / weights.sum(axis=-1, keepdims=True)
    return weights, 1.0 / (weights**2).sum(axis=-1)


# Images


def luminance(image):
    linear = np.where(image <= 0.04045, image / 12.92, ((image + 0.055) / 1.055) ** 2.4)
    return 0.2126 * linear[..., 0] + 0.7152 * linear[..., 1] + 0.0722 * linear[..., 2]


def sobel_edges(image):
    down = image[:-2] + 2.0 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2.0 * image[:, 1:-1] + image[:, 2:]
    return np.clip(np.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2), 0.0, 1.0)
