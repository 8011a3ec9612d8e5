"""Winograd's form of a 3x3 convolution, which takes 2.25 or 4 times fewer multiplications.

The image is cut into overlapping tiles. One map transforms each tile, one batched product does the work for each
position in a tile, and a second map transforms the sums into a square of results and applies the epilogue.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from zimt.graph import Graph, Kind, Node, Value, emit
from zimt.ops.mixing import mix
from zimt.ops.products import Matmul, matmul
from zimt.ops.sources import constant, per_channel, repeated_constant
from zimt.ops.views import broadcast_to, reshape, strided_slice, transpose
from zimt.ops.windows import Slide, Windows, pad_image, windows, windows_under, without_zero_padding
from zimt.passes.rewrite import Rules
from zimt.shapes import Constraints, Shape, dtypes, product, surely
from zimt.shapes.dtypes import Array

MIN_CHANNELS = 32  # in and out. With fewer, the transforms cost what the product saves

# Tiles of 4x4 results quadruple the weights. Past so many channels in times out, reading them sets the pace, unless
# the image is known to have enough pixels. Then tiles are 2x2.
_MAX_PAIRS_FOR_LARGE_TILES = 256 * 256
_ENOUGH_PIXELS = 20 * 20

_TAPS = 3
# By the side of a tile's results. These round less than the usual 0, ±1 and ±2, and are exact in binary too.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


class _Transforms(NamedTuple):
    image: Array
    weight: Array
    result: Array


@cache
def _transforms(side: int) -> _Transforms:
    """Toom and Cook's: evaluation at the points and at infinity, and the transpose of interpolation."""
    points = np.array(_POINTS[side], np.float64)
    bases = [polyfromroots(np.delete(points, at)) for at in range(len(points))]

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    heights = np.array([*map(polyval, points, bases), 1])
    interpolation = np.array([*(np.append(basis, 0) for basis in bases), polyfromroots(points)])
    return _Transforms(interpolation, evaluation(_TAPS) / heights[:, None], evaluation(side).T)


def use_winograd(graph: Graph, known: Constraints | None = None, in_halves: bool = False) -> Graph:
    """Products `in_halves` take small tiles, since large ones would magnify their rounding tenfold."""
    weights = {node.output: weight for node in graph.nodes if (weight := _suitable_weight(node)) is not None}
    tiled: dict[Value, Value] = {}  # old images, as [batch, rows of tiles, side, columns of tiles, side, channels]
    # These reach memory anyway, so an op that reads them is left free to be another product's epilogue.
    stored = {value for node in graph.nodes if node.op.kind is not Kind.ELEMENTWISE for value in node.inputs}

    def replace(old: Value, new: dict[Value, Value]) -> Value | None:
        if old in weights:
            patches = windows_under(new[old.operands[0]])
            assert patches
            side = 2 if in_halves else _side_for(weights[old], old.shape)
            tiled[old] = _convolve(patches.operands[0], weights[old], side)
        elif shape := next((tiled[x].shape for x in old.operands if x in tiled and x not in stored), None):
            assert old.op
            operands = (
                tiled[x] if x in tiled and tiled[x].shape == shape else _tile(new[x], shape) for x in old.operands
            )
            tiled[old] = emit(old.op, *operands)
        else:
            return None
        return strided_slice(reshape(tiled[old], _covered(tiled[old].shape)), [0] * 4, [1] * 4, old.shape)

    return Rules("use_winograd")(graph, known, replace) if weights else graph


def _suitable_weight(node: Node) -> Array | None:
    """As [3, 3, inputs, outputs]."""
    if not isinstance(node.op, Matmul) or node.output.rank != 4 or node.output.dtype != dtypes.f32:
        return None
    patches, weight = windows_under(node.inputs[0]), repeated_constant(node.inputs[1], rank=2)
    plain = Windows(node.output.shape[1:3], (_TAPS, _TAPS), (1, 1), (1, 1))
    if patches is None or weight is None or patches.op != plain or patches.shape[:-3] != node.output.shape[:-1]:
        return None
    by_tap = weight.reshape(_TAPS, _TAPS, len(weight) // _TAPS**2, weight.shape[1])
    # Whole numbers have exact sums, which an integer convolution relies on.
    return (
        by_tap if min(by_tap.shape[2:]) >= MIN_CHANNELS and any(np.any(row != np.rint(row)) for row in weight) else None
    )


def _side_for(weight: Array, result: Shape) -> int:
    is_light = weight[0, 0].size <= _MAX_PAIRS_FOR_LARGE_TILES
    return 4 if is_light or surely(product(result[1:3]), ">=", _ENOUGH_PIXELS) else 2


def _convolve(padded: Value, weight: Array, side: int) -> Value:
    transforms, (image, widths) = _transforms(side), without_zero_padding(padded)
    slides = [Slide(side + _TAPS - 1, side, 1, before, after + side - 1) for before, after in widths[1:3]]
    tiles = mix(transpose(windows(image, slides), [3, 4, 0, 1, 2, 5]), transforms.image, (0, 1))
    factors = np.kron(transforms.weight, transforms.weight).astype(weight.dtype) @ weight.reshape(_TAPS**2, -1)
    sums = matmul(tiles, constant(factors.reshape(*tiles.shape[:2], 1, 1, *weight.shape[2:])))
    return mix(transpose(sums, [2, 3, 0, 4, 1, 5]), transforms.result, (2, 4))


def _covered(tiled: Shape) -> Shape:
    """The shape of the image that the tiles make, which may overhang the result."""
    batch, rows, height, columns, width, channels = tiled
    return batch, rows * height, columns * width, channels


def _tile(image: Value, shape: Shape) -> Value:
    """For another operand of the epilogue, such as a bias or a residual."""
    if (numbers := per_channel(image)) is not None:
        return broadcast_to(constant(numbers), shape)
    overhangs = [(0, whole - size) for whole, size in zip(_covered(shape)[1:3], image.shape[1:3], strict=True)]
    return reshape(pad_image(image, overhangs), shape)
