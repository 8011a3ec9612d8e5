"""Says how a result differs from the reference's, unless rounding explains it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from zimt.errors import InputError
from zimt.graph import Graph, Kind, Node, interpret
from zimt.shapes import SymDim, TensorType, dtypes, evaluate, symbols_of
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import Array, DType

Tolerance: TypeAlias = float | Mapping[DType, float] | None

_USUAL = {dtypes.f64: 1e-11, dtypes.f32: 1e-4, dtypes.f16: 4e-3, dtypes.bf16: 3e-2}
_SAMPLE = 4096
_DROPPED_BITS = (2, 4, 6)
_DROPPED_BY_PRECISION = {"tf32": [13], "f16": [13], "bf16": [16]}
_NOISE_MARGIN = 2


def shape_fault(inferred: TensorType, real: Sequence[int], sizes: dict[str, int]) -> str | None:
    """A size that depends on data is added to `sizes` where it is first met."""
    for dim, actual in zip(inferred.shape, real, strict=False):
        rest = evaluate(dim, sizes)
        if len(unknown := symbols_of(rest)) == 1 and isinstance(rate := slope(rest, leaf := unknown.pop()), int):
            sizes[leaf.name] = (actual - rest + rate * leaf.dim) // rate * leaf.divisor  # type: ignore[assignment]
    expected = [evaluate(dim, sizes) for dim in inferred.shape]
    if len(real) == inferred.rank and all(isinstance(a, SymDim) or a == b for a, b in zip(expected, real, strict=True)):
        return None
    return f"has the shape {list(real)}, but {inferred} was inferred, which is {expected} here"


def difference(actual: Array, expected: Array, tolerance: Tolerance) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        ours, theirs = (TensorType(x.dtype, x.shape) for x in (actual, expected))
        return f"is {ours}, but the reference gives {theirs}"
    if np.array_equal(actual, expected):
        return None
    wrong = _wrong_elements(actual, expected, tolerance)
    if not wrong.any():
        return None
    at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    count = f"{np.count_nonzero(wrong)} of {wrong.size} elements"
    return f"differs in {count}; the first, at {list(at)}, is {actual[at]!s}, but the reference gives {expected[at]!s}"


def _wrong_elements(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    if expected.dtype not in dtypes.FLOATS:
        return np.asarray(actual != expected)
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    given = tolerance.get(expected.dtype) if isinstance(tolerance, Mapping) else tolerance
    relative, scale = (_USUAL[expected.dtype], _typical_magnitude(theirs)) if given is None else (given, 1.0)
    return np.asarray(~np.isclose(ours, theirs, relative, relative * scale, equal_nan=True))


def _typical_magnitude(array: Array) -> float:
    """The median, since a mask's huge numbers would swamp a mean."""
    sample = np.abs(array.ravel()[:: array.size // _SAMPLE | 1])
    telling = sample[np.isfinite(sample) & (sample != 0)]
    return float(np.median(telling)) if telling.size else 1.0


class Noise:
    """How far rounding alone moves a graph's results: the interpreter runs it again with a few bits less.

    So a sum that cancels, a near tie and a quantizer's steps raise no alarm, and the tolerance can stay tight.
    """

    def __init__(self, graph: Graph, arguments: Sequence[Array], precision: str | None) -> None:
        self._graph, self._arguments = graph, arguments
        self._levels = (*_DROPPED_BY_PRECISION.get(precision or "", ()), *_DROPPED_BITS)
        self._runs: dict[int, list[Array] | None] = {}

    def explains(self, position: int, actual: Array, expected: Array) -> bool:
        error, exact = _distances(actual, expected), self._run(0)
        coarse_runs = (run for bits in self._levels if (run := self._run(bits)) is not None)
        if error is None or exact is None:
            return False
        noises = (_distances(coarse[position], exact[position]) for coarse in coarse_runs)
        return any(noise is not None and (error <= _NOISE_MARGIN * noise).all() for noise in noises)

    def _run(self, bits: int) -> list[Array] | None:
        def visit(node: Node, results: Sequence[Array]) -> Sequence[Array]:
            is_exact = not bits or node.op.kind in (Kind.SOURCE, Kind.VIEW, Kind.WRITE)
            return results if is_exact else [_coarser(result, bits) for result in results]

        if bits not in self._runs:
            self._runs[bits] = None
            with suppress(InputError, ValueError):  # other numbers may make other sizes
                arguments = [_coarser(x, bits) for x in self._arguments]
                self._runs[bits] = [*interpret(self._graph, arguments, visit), *arguments]
        return self._runs[bits]


def _coarser(array: Array, bits: int) -> Array:
    """A copy that is rounded to fewer bits. Equal numbers stay equal, and small integers stay as they are."""
    if array.dtype not in dtypes.FLOATS or not bits:
        return array.copy()
    bits = min(bits, 2) if array.dtype in dtypes.HALVES else bits
    words = array.view(f"u{array.itemsize}")
    with np.errstate(all="ignore"):
        rounded = np.asarray((words + (1 << bits - 1)) >> bits << bits).view(array.dtype)
        return np.where(np.isfinite(rounded) & np.isfinite(array), rounded, array)


def _distances(a: Array, b: Array) -> Array | None:
    """The largest difference and the norm of all. None if they differ in more than their finite elements."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return None
    with np.errstate(all="ignore"):
        first, second = a.astype(np.float64).ravel(), b.astype(np.float64).ravel()
        gaps = np.abs(first - second)[(first != second) & ~(np.isnan(first) & np.isnan(second))]
        return np.array([gaps.max(), np.linalg.norm(gaps)]) if gaps.size and np.isfinite(gaps).all() else None
