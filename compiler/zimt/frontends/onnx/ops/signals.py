"""Fourier transforms and mel filters. A last axis of 2 holds a complex number."""

from functools import partial

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import dims, fixed, scalar
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import fourier
from zimt.ops.fourier import Complex
from zimt.ops.heads import require_rank
from zimt.ops.indexing import take, unstack
from zimt.ops.sources import iota
from zimt.ops.splices import stack
from zimt.ops.views import expand_dims, move_axes, narrow, normalize_axis
from zimt.shapes import Dim, dtypes

_MEL_KNEE = 700  # in hertz


def _size(number: Value, what: str) -> Dim:
    (size,) = dims(scalar(number), low=1)
    constraints().require(size, ">=", 1, f"the {what} must be positive")
    return size


def _complex(x: Value) -> Complex:
    if x.shape[-1] not in (1, 2):
        raise ShapeError(f"the last size is {x.shape[-1]}, but must be 1 for real numbers or 2 for complex ones")
    return Complex(*unstack(e.widen(x), -1))


def _spectrum(signal: Complex, onesided: int) -> list[Value]:
    if onesided and signal.imaginary:
        raise ProgramError("only a real signal has a one-sided spectrum")
    parts = fourier.dft(signal).parts()
    return [narrow(part, -1, 0, part.shape[-1] // 2 + 1) if onesided else part for part in parts]


@op("DFT", since=20)
def dft(
    x: Value, dft_length: Value | None = None, axis: Value | int | None = None, inverse: int = 0, onesided: int = 0
) -> Value:
    (along,) = fixed(scalar(axis), "axis") if isinstance(axis, Value) else [-2 if axis is None else axis]
    along = normalize_axis(along, x.rank)
    if along == x.rank - 1:
        raise ShapeError("the last axis holds the parts of a number, and cannot be transformed")
    signal, size = _complex(move_axes(x, [along], [-2])), x.shape[along]
    length = _size(dft_length, "length") if dft_length else 2 * (size - 1) if inverse and onesided else size
    if not inverse:
        parts = _spectrum(fourier.with_length(signal, length), onesided)
    elif onesided:
        parts = [fourier.inverse_dft(fourier.whole_spectrum(signal, length)).real]
    else:
        parts = list(fourier.inverse_dft(fourier.with_length(signal, length)).parts())
    return e.cast(move_axes(stack(parts, -1), [-2], [along]), x.dtype)


op("DFT")(partial(dft, axis=1))


@op("STFT")
def stft(
    x: Value, frame_step: Value, window: Value | None = None, frame_length: Value | None = None, onesided: int = 1
) -> Value:
    require_rank("the signal", x, 3)
    size, step = x.shape[1], _size(frame_step, "frame step")
    if window:
        require_rank("the window", window, 1)
    length = window.shape[0] if window else size
    if frame_length:
        stated = _size(frame_length, "frame length")
        if window:
            constraints().require(stated, "==", length, "the window must be as long as a frame")
        length = constraints().resolve(stated)
    constraints().require(length, "<=", size, "a frame is longer than the signal")
    places = e.add(expand_dims(e.mul(iota((size - length) // step + 1), step), [1]), iota(length))
    frames = _complex(x).map(lambda part: take(part, places, 1))
    frames = frames.map(lambda part: e.mul(part, e.widen(window))) if window else frames
    return e.cast(stack(_spectrum(frames, onesided), -1), x.dtype)


@op("MelWeightMatrix")
def mel_weights(
    bands: Value, dft_length: Value, sample_rate: Value, lowest: Value, highest: Value, output_datatype: int = 1
) -> Value:
    """Triangles whose corners are evenly spaced in mels, and then moved down to a bin."""
    count, length = _size(bands, "number of bands"), _size(dft_length, "length")
    rate, *edges = (e.cast(scalar(number), dtypes.f64) for number in (sample_rate, lowest, highest))
    low, high = (e.log1p(e.div(hertz, _MEL_KNEE)) for hertz in edges)
    pitches = e.add(e.mul(e.cast(iota(count + 2), dtypes.f64), e.div(e.sub(high, low), count + 2)), low)
    corners = e.floor(e.div(e.mul(e.mul(e.expm1(pitches), _MEL_KNEE), length + 1), rate))
    left, peak, right = (narrow(corners, 0, start, count) for start in range(3))
    bins = expand_dims(e.cast(iota(length // 2 + 1), dtypes.f64), [1])
    foot = e.select(e.less(bins, peak), left, right)
    heights = e.select(e.equal(foot, peak), 0, e.maximum(e.div(e.sub(bins, foot), e.sub(peak, foot)), 0))
    return e.cast(e.select(e.equal(bins, peak), 1, heights), dtype_of(output_datatype))
