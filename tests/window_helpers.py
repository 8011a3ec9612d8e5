"""Convolution and pooling by their definitions, one tap at a time, in float64."""

from typing import NamedTuple

import numpy as np


class Axis(NamedTuple):
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self):
        return (self.taps - 1) * self.dilation + 1

    def count(self, size, ceil=False):
        room = size + self.before + self.after - self.span
        count = (-(-room // self.stride) if ceil else room // self.stride) + 1
        return min(count, -(-(size + self.before) // self.stride)) if ceil else count

    def picks(self, tap, count):
        return tap * self.dilation + self.stride * np.arange(count)


def each_tap(axes, counts):
    """A tap, and the index of the padded positions that it meets."""
    for tap in np.ndindex(*(axis.taps for axis in axes)):
        yield tap, (..., *np.ix_(*map(Axis.picks, axes, tap, counts)))


def padded(x, axes, fill=0):
    return np.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], constant_values=fill)


def in_groups(x, axis, groups):
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]).astype(np.float64)


def with_bias(grouped, bias):
    batch, groups, outputs, *spatial = grouped.shape
    return grouped.reshape(batch, groups * outputs, *spatial) + np.reshape(bias, (-1, *[1] * len(spatial)))


def conv(x, weight, axes, groups=1, bias=0):
    counts = list(map(Axis.count, axes, x.shape[2:]))
    image, factors = in_groups(padded(x, axes), 1, groups), in_groups(weight, 0, groups)
    terms = (np.einsum("ngc...,goc->ngo...", image[at], factors[..., *tap]) for tap, at in each_tap(axes, counts))
    return with_bias(sum(terms), bias)


def conv_transpose(x, weight, axes, groups=1, bias=0):
    """A negative `after` lengthens the result."""
    image, factors = in_groups(x, 1, groups), in_groups(weight, 0, groups)
    ends = [(size - 1) * axis.stride + axis.span - axis.after for axis, size in zip(axes, x.shape[2:], strict=True)]
    full = np.zeros(
        [len(x), groups, weight.shape[1], *(end + abs(axis.after) for axis, end in zip(axes, ends, strict=True))]
    )
    for tap, at in each_tap(axes, x.shape[2:]):
        full[at] += np.einsum("ngc...,gco->ngo...", image, factors[..., *tap])
    return with_bias(full[..., *(slice(axis.before, end) for axis, end in zip(axes, ends, strict=True))], bias)


def taps_of(x, axes, ceil=False, fill=np.nan):
    """The elements of each window along a first axis, with NaN for those past the padding."""
    counts = [axis.count(size, ceil) for axis, size in zip(axes, x.shape[2:], strict=True)]
    image = padded(padded(x.astype(np.float64), axes, fill), [Axis(1, after=axis.stride) for axis in axes], np.nan)
    return np.stack([image[at] for _, at in each_tap(axes, counts)])
