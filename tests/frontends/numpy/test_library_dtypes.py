"""Every ufunc, and the functions whose result dtype has rules of its own, on every dtype."""

import numpy as np
import pytest

from library_helpers import DTYPES, function_of, lines
from tracing_helpers import assert_same, check, run
from zimt.frontends.numpy.library.ufuncs import OPS
from zimt.shapes import dtypes

UFUNCS = [*OPS, np.divmod, np.modf]
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 1e-4, 7, np.inf, -np.inf, np.nan]
COMPOSITES = [np.asin, np.acos, np.atan, np.sinh, np.cosh, np.asinh, np.acosh, np.atanh, np.cbrt, np.hypot]
GROUPS = [UFUNCS[start::6] for start in range(6)]


def samples(dtype):
    if dtype in dtypes.FLOATS:
        return np.array(SPECIAL).astype(dtype)
    least, greatest = dtypes.extremes(dtype)
    return np.append(np.array([0, 1, 2, 3, 7, -1, -6]).astype(dtype), np.array([least, greatest], dtype))


def operands_of(ufunc, x, y):
    if ufunc is np.power and y.dtype.kind == "i":
        y = y & 7
    return (x, y)[: ufunc.nin]


def has_loop(ufunc, x, y):
    try:
        ufunc.resolve_dtypes((x.dtype, y.dtype)[: ufunc.nin] + (None,) * ufunc.nout)
    except TypeError:
        return False
    return True


def check_ufuncs(ufuncs, x, y):
    """On all pairs of elements. Zeros must have NumPy's sign too."""
    x, y = (array.flatten() for array in np.meshgrid(x, y))
    ufuncs = [ufunc for ufunc in ufuncs if has_loop(ufunc, x, y)]

    def apply(x, y):
        return [ufunc(*operands_of(ufunc, x, y)) for ufunc in ufuncs]

    with np.errstate(all="ignore"):
        wanted = apply(x, y)
    for ufunc, actual, expected in zip(ufuncs, run(apply, x, y), wanted, strict=True):
        actual, expected = np.asarray(actual), np.asarray(expected)
        if ufunc is np.reciprocal and expected.dtype in dtypes.INTEGERS:  # NumPy's 1 / 0 depends on the processor
            actual, expected = actual[x != 0], expected[x != 0]
        try:
            assert_same(actual, expected)
            if expected.dtype in dtypes.FLOATS and ufunc not in (
                np.maximum,
                np.minimum,
                np.fmax,
                np.fmin,
                np.nextafter,
            ):
                assert_same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
        except AssertionError as error:
            raise AssertionError(f"{ufunc.__name__}: {error}") from None


@pytest.mark.parametrize("group", range(len(GROUPS)))
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs(dtype, group):
    check_ufuncs(GROUPS[group], samples(dtype), samples(dtype))


@pytest.mark.parametrize("pair", ["i8 u8", "u8 i8", "i1 u1", "f2 i2", "f4 i4", "f8 i8", "? f4", "f4 f8"])
def test_mixed_dtypes(pair):
    ufuncs = [np.add, np.floor_divide, np.maximum, np.less, np.greater_equal, np.equal, np.logical_and, np.ldexp]
    check_ufuncs(ufuncs, *(samples(np.dtype(code)) for code in pair.split()))


RULES = """
    x.sum(0), x.prod(1), x.max(), x.cumsum(1), x.argmin(1), x.any(0), x.mean(1), x.var(0), x.std(), np.trace(x)
    np.sort(x), np.median(x, 1), np.nanmean(x), np.nanmax(x, 0), np.average(x, 0, x + x.any()), np.linalg.norm(x)
    x @ x.T, np.dot(x, x.T), np.outer(x, x), np.vecdot(x, x), np.kron(x, x), np.convolve(x[0], x[1]), np.diff(x)
    np.clip(x, 1, 2), np.where(x, x, 1), np.round(x), np.isclose(x, 1), np.nan_to_num(x), np.tril(x), np.pad(x, 1)
"""


@pytest.mark.parametrize("line", lines(RULES))
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_result_dtypes(dtype, line):
    check(function_of(line)[0], np.array([[0, 1, 3, 2], [2, 2, 0, 1]]).astype(dtype))


def wide_sweep(dtype, seed):
    """Every binade, and densely where the formulas change."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    everywhere = np.ldexp(rng.uniform(0.5, 1, 4000), rng.integers(info.minexp - info.nmant, info.maxexp, 4000))
    near_one = 1 + rng.uniform(-1, 1, 2000) * 2.0 ** rng.integers(-info.nmant, 0, 2000)
    near_overflow = np.log(info.max) + rng.uniform(-2, 1, 1000)
    sizes = np.concatenate([everywhere, near_one, near_overflow, rng.uniform(0, 4, 3000), [info.max]])
    return (rng.permutation(sizes) * rng.choice([-1, 1], sizes.size)).astype(dtype)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the reference needs more digits than float64 has")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("ufunc", COMPOSITES, ids=lambda ufunc: ufunc.__name__)
def test_composites_are_within_4_ulp(ufunc, dtype):
    operands = [wide_sweep(dtype, seed) for seed in range(ufunc.nin)]
    actual = run(lambda *operands: ufunc(*operands), *operands)
    with np.errstate(all="ignore"):
        exact = ufunc(*(x.astype(np.longdouble) for x in operands))
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded)
        assert np.max(abs(actual - exact)[finite] / np.spacing(abs(rounded[finite]))) <= 4
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_functions_are_exact(dtype):
    def exact(x, y, n):
        return np.nextafter(x, y), np.nextafter(x * 0, y), np.ldexp(x, n)

    x, y = wide_sweep(dtype, 0), wide_sweep(dtype, 1)
    n = np.random.default_rng(0).integers(-3, 3, x.size) * np.finfo(dtype).maxexp // 2 + 1
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(exact, x, y, n), exact(x, y, n))


def test_one_exponent_of_a_half_is_a_square_root():
    x = np.float32([-np.inf, -0.0, 4])
    for result in check(lambda x, p: (x**0.5, x**p), x, 0.5):
        assert np.isnan(result[0]) and np.signbit(result[1])
