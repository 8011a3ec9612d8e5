"""A program's weights as one block of bytes, which is how the cache, an export and a GPU hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from zimt.frontends.mapping import is_mapped
from zimt_runtime.signature import Array

_ALIGNMENT = 256  # what cuBLAS prefers, and whole cache lines


@dataclass(frozen=True)
class Weights:
    """The block is made of pieces that stay where they are until it is written, unless that is in a model's file."""

    pieces: list[tuple[int, Array]]  # where each starts in the block, and its bytes
    offsets: list[int]  # of each weight's first element
    addresses: list[int]  # the same, in the pieces
    size: int

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> Self:
        """Views that overlap, such as a table and its transpose, share a piece. Pieces come in the order of use."""
        spans: list[list[int]] = []  # start, end, and the number of the array that starts there
        span_of = {}
        for start, end, number in sorted((*byte_bounds(array), number) for number, array in enumerate(arrays)):
            if not spans or start >= spans[-1][1]:
                spans.append([start, end, number])
            spans[-1][1] = max(spans[-1][1], end)
            span_of[number] = len(spans) - 1
        pieces, places, size = [], {}, 0
        for span in dict.fromkeys(span_of[number] for number in range(len(arrays))):
            start, end, number = spans[span]
            piece = _bytes_from_lowest(arrays[number], end - start)
            if is_mapped(piece) or not arrays[number].flags.aligned:
                piece = piece.copy()
            pieces.append((size, piece))
            places[span] = size - start, piece.ctypes.data - start
            size += -(-(end - start) // _ALIGNMENT) * _ALIGNMENT
        offsets, addresses = (
            [array.ctypes.data + places[span_of[number]][side] for number, array in enumerate(arrays)]
            for side in range(2)
        )
        return cls(pieces, offsets, addresses, size)

    @classmethod
    def in_block(cls, block: Array, offsets: list[int]) -> Self:
        return cls([(0, block)], offsets, [block.ctypes.data + offset for offset in offsets], block.size)

    def chunks(self) -> Iterator[memoryview]:
        ends = [*(start for start, _ in self.pieces[1:]), self.size]
        for (start, piece), end in zip(self.pieces, ends, strict=False):
            yield piece.data
            yield memoryview(bytes(end - start - piece.size))


def _bytes_from_lowest(array: Array, count: int) -> Array:
    ascending = array[np.newaxis]
    ascending = np.flip(ascending, tuple(axis for axis, stride in enumerate(ascending.strides) if stride < 0))
    bits = ascending.view(f"u{array.itemsize}")
    return as_strided(bits, (-(-count // array.itemsize),), (array.itemsize,)).view(np.uint8)
