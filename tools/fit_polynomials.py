"""Derives the constants of zimt.kernel.math. Needs mpmath.

    python tools/fit_polynomials.py > compiler/zimt/kernel/math/coefficients.py

The error of each fit goes to stderr, in units of half the machine epsilon.
"""

import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

mp.mp.prec = 256
Real = Any
Curve = Callable[[Real], Real]
DTYPES = {"f32": np.float32, "f64": np.float64}
POINTS = 256


class Fit(NamedTuple):
    """The polynomial p that minimises the largest |p(x) - curve(x)| * weight(x) on [low, high]."""

    curve: Curve
    low: Real
    high: Real
    degrees: dict[str, int]
    weight: Curve | None = None  # relative error if None

    def solve(self, name: str, dtype: str) -> list[float]:
        middle, radius = mp.mpf(self.low + self.high) / 2, mp.mpf(self.high - self.low) / 2
        xs = [middle + radius * mp.cospi((k + mp.mpf(0.5)) / POINTS) for k in range(POINTS)]
        weights = [self.weight(x) if self.weight else 1 / self.curve(x) for x in xs]
        goal = np.array([w * self.curve(x) for x, w in zip(xs, weights, strict=True)])
        powers = np.array(
            [[w * x**k for x, w in zip(xs, weights, strict=True)] for k in range(self.degrees[dtype] + 1)]
        )
        coefficients = minimax(powers, goal, dtype)
        error = max(abs(np.array(coefficients, dtype=object) @ powers - goal))
        print(f"{name} {dtype}: {float(error) / np.finfo(DTYPES[dtype]).epsneg:.2f}", file=sys.stderr)
        return coefficients


def rounded(value: Real, dtype: str) -> float:
    return float(DTYPES[dtype](float(value)))


def minimax(powers: np.ndarray, goal: np.ndarray, dtype: str) -> list[float]:
    """Lawson's reweighted least squares, in an orthonormal basis so that float64 is enough for the iteration."""
    axes = []
    for row in powers[::-1]:
        for axis in axes:
            row = row - axis * mp.fdot(axis, row)
        axes.append(row / mp.sqrt(mp.fdot(row, row)))
    basis = np.array(axes[::-1])
    projection = basis @ goal
    design, residual = basis.T.astype(float), (goal - projection @ basis).astype(float)
    emphasis = np.ones(len(goal))
    for _ in range(200):
        root = np.sqrt(emphasis)
        correction = np.linalg.lstsq(design * root[:, None], residual * root)[0]
        emphasis *= abs(design @ correction - residual)
        emphasis = emphasis / emphasis.max() + 1e-12
    # Rounding from the lowest power up lets the higher ones make up for each rounding error.
    remaining, coefficients = (projection + correction) @ basis, []
    for axis, row in zip(basis, powers, strict=True):
        coefficients.append(rounded(mp.fdot(axis, remaining) / mp.fdot(axis, row), dtype))
        remaining = remaining - row * coefficients[-1]
    return coefficients


def odd_tail(function: Curve, reach: Real, degrees: dict[str, int], head: Sequence[Real] = (1,)) -> Fit:
    """With z = x**2, function(x) / x is the series `head` in z, continued by p(z)."""

    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    def tail(z: Real) -> Real:
        return (ratio(z) - mp.polyval(head[::-1], z)) / z ** len(head)

    return Fit(tail, 0, reach**2, degrees, lambda z: z ** len(head) / ratio(z))


def exp_fit(reach: Real, degrees: dict[str, int]) -> Fit:
    return Fit(lambda r: mp.expm1(r) / r, -reach, reach, degrees, lambda r: r / mp.exp(r))


def log_fit(low: Real, high: Real, degrees: dict[str, int]) -> Fit:
    return Fit(lambda f: (mp.log1p(f) - f) / f**2, low, high, degrees, lambda f: f**2 / mp.log1p(f))


def erf_fit(dtype: str) -> Fit:
    def stretch(z: Real) -> Real:
        return mp.tan(mp.asin(mp.erf(mp.sqrt(z)))) / mp.sqrt(z)

    def weight(z: Real) -> Real:
        return (1 - mp.erf(mp.sqrt(z)) ** 2) / stretch(z)

    return Fit(lambda z: stretch(z) - 1, 0, {"f32": 4, "f64": 6}[dtype] ** 2, {"f32": 8, "f64": 27}, weight)


def erf_pieces() -> list[list[float]]:
    """One row for each power. Piece k is a polynomial in x - k/4."""
    first = Fit(lambda r: mp.erf(r) / r, 0, 1 / 8, {"f32": 4})
    middle = [Fit(lambda r, k=k: mp.erf(k / 4 + r), -1 / 8, 1 / 8, {"f32": 5}) for k in range(1, 15)]
    # Tilted by half an ulp, so that it ends at exactly 1.
    last = Fit(lambda r: mp.erf(15 / 4 + r) + r / 2**22, -1 / 8, 1 / 8, {"f32": 5})
    pieces = [fit.solve("ERF_PIECES", "f32") for fit in (first, *middle, last)]
    pieces[0].insert(0, 0.0)
    return [list(row) for row in zip(*pieces, strict=True)]


def log_table(dtype: str, size: int) -> list[list[float]]:
    """Reciprocals of points across [1, 2), and minus their logarithms.

    Each reciprocal is nudged until its logarithm is almost a float. The upper half is measured from the rounded ln 2,
    so that adding -1 * ln 2 for an argument just below 1 cancels that rounding.
    """
    ln2 = rounded(mp.ln2, dtype)
    entries = [(1.0, 0.0)]
    for k in range(1, size - 1):
        centre, shift = rounded(1 / (1 + (k + 0.5) / size), dtype), (ln2 - mp.ln2) * (2 * k >= size)
        nearby = (centre + step * float(np.finfo(DTYPES[dtype]).epsneg) for step in range(-1000, 1000))
        logs = {reciprocal: shift - mp.log(reciprocal) for reciprocal in nearby}
        reciprocal, log = min(logs.items(), key=lambda entry: abs(entry[1] - rounded(entry[1], dtype)))
        entries.append((reciprocal, rounded(log, dtype)))
    return [list(row) for row in zip(*entries, (0.5, ln2), strict=True)]


def words(value: Real, count: int, dtype: str) -> list[float]:
    """Floats of falling size whose sum is the value."""
    head = rounded(value, dtype)
    return [head, *words(value - head, count - 1, dtype)] if count > 1 else [head]


def spell(values: Sequence[Any], dtype: str, indent: str) -> str:
    inner = indent + "    "
    if isinstance(values[0], list):
        return "(\n" + "".join(f"{inner}{spell(row, dtype, inner)},\n" for row in values) + indent + ")"
    text = ", ".join(str(DTYPES[dtype](value)) for value in values)
    if len(text) < 100:
        return f"({text})"
    return f"(\n{textwrap.fill(text + ',', 120, initial_indent=inner, subsequent_indent=inner)}\n{indent})"


def emit(name: str, meaning: str, derive: Callable[[str], Sequence[Any]]) -> None:
    rows = "".join(f"    {dtype}: {spell(derive(dtype), dtype, '    ')},\n" for dtype in DTYPES)
    print(f"\n# {meaning}\n{name} = {{\n{rows}}}")


def emit_fit(name: str, meaning: str, fit: Callable[[str], Fit] | Fit) -> None:
    emit(name, meaning, lambda dtype: (fit if isinstance(fit, Fit) else fit(dtype)).solve(name, dtype))


def main() -> None:
    print('"""Written by tools/fit_polynomials.py. Each polynomial p lists its coefficients from the constant up."""')
    print("\nfrom zimt.shapes.dtypes import f32, f64\n\n# fmt: off")
    for name, value, count in ("LN2", mp.ln2, 2), ("PI", mp.pi, 3), ("TWO_THIRDS", mp.mpf(2) / 3, 2):
        emit(name, "As a sum of floats.", lambda dtype, value=value, count=count: words(value, count, dtype))

    entries = {"f32": 32, "f64": 16}  # two AVX-512 registers
    half_ln2, root2 = mp.ln2 / 2 * 1.001, mp.sqrt(2)
    emit_fit("EXP", "exp(r) = 1 + r p(r) for |r| <= ln(2) / 2.", exp_fit(half_ln2, {"f32": 4, "f64": 10}))
    emit(
        "EXP_TABLE",
        "2**(k / size).",
        lambda dtype: [rounded(2 ** (mp.mpf(k) / entries[dtype]), dtype) for k in range(entries[dtype])],
    )
    emit_fit(
        "EXP_STEP",
        "exp(r) = 1 + r p(r) between the entries of EXP_TABLE.",
        lambda dtype: exp_fit(half_ln2 / entries[dtype], {"f32": 1, "f64": 5}),
    )
    emit_fit(
        "EXPM1",
        "expm1(r) = r + r**2 p(r) for |r| <= ln(2) / 2.",
        Fit(
            lambda r: (mp.expm1(r) - r) / r**2, -half_ln2, half_ln2, {"f32": 4, "f64": 9}, lambda r: r**2 / mp.expm1(r)
        ),
    )
    emit_fit(
        "LOG",
        "log(1 + f) = f + f**2 p(f) for 1 + f between sqrt(1/2) and sqrt(2).",
        log_fit(1 / root2 - 1, root2 - 1, {"f32": 7, "f64": 18}),
    )
    emit("LOG_TABLE", "Reciprocals c across [1, 2), then -log(c).", lambda dtype: log_table(dtype, entries[dtype]))
    emit_fit(
        "LOG_STEP",
        "log(1 + f) = f + f**2 p(f) between the entries of LOG_TABLE.",
        lambda dtype: log_fit(-0.5 / entries[dtype], 1 / entries[dtype], {"f32": 2, "f64": 8}),
    )
    emit_fit(
        "ATANH",
        "2 atanh(s) = 2 s + 2/3 s**3 + s**5 p(s**2) for |s| <= 3 - sqrt(8).",
        odd_tail(lambda s: 2 * mp.atanh(s), 3 - 2 * root2, {"f32": 2, "f64": 6}, head=(2, mp.mpf(2) / 3)),
    )
    for name, reach, spelled, degrees in (
        ("tanh", half_ln2 / 2, "ln(2) / 4", {"f32": 1, "f64": 5}),
        ("sin", mp.pi / 2 * 1.002, "pi / 2", {"f32": 3, "f64": 7}),
        ("tan", mp.pi / 4 * 1.004, "pi / 4", {"f32": 5, "f64": 13}),
        ("atan", 1, "1", {"f32": 7, "f64": 18}),
    ):
        meaning = f"{name}(r) = r + r**3 p(r**2) for |r| <= {spelled}."
        emit_fit(name.upper(), meaning, odd_tail(getattr(mp, name), reach, degrees))
    emit_fit("ERF", "erf(x) = w / sqrt(1 + w**2) with w = x + x p(x**2), until erf rounds to 1.", erf_fit)
    print("\n# For float32: row j, column k is the coefficient of (a - k/4)**j in erf(a) near k/4.")
    print(f"ERF_PIECES = {spell(erf_pieces(), 'f32', '')}")

    with mp.workprec(1400):
        digits = f"{int(mp.ldexp(1 / (2 * mp.pi), 1280)):0320x}"
    lines = "".join(f'    "{line}"\n' for line in textwrap.wrap(digits, 80))
    print(f"\n# The hexadecimal digits of 1 / (2 pi) after the point.\nTURNS_PER_RADIAN = (\n{lines})")


if __name__ == "__main__":
    main()
