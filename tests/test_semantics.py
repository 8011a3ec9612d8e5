"""What zimt promises about numbers, through its public interface."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import zimt
from compile_helpers import assert_near
from onnx_helpers import parse
from tracing_helpers import assert_same, floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about the edge cases

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 3e38, -3e38, 1e-40, 1.0, 1e9], np.float32)


def assert_exact(function, *calls):
    jitted = zimt.jit(function)
    for args in calls:
        for ours, theirs in zip(jitted(*args), function(*args), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    assert jitted.compilations == 1


def test_promotion_is_numpys():
    def mixed(f, i, u):
        return f * 2.5, f + i, i + u, u + 1, u * 0.5, i / i, f * np.float64(2), u.sum(), i > f

    assert_exact(mixed, (floats(9), np.arange(1, 10, dtype=np.int32), np.arange(9, dtype=np.uint8)))


def test_the_source_decides_how_integers_divide():
    a, b = np.array([-7, 7]), np.array([2, -2])
    assert zimt.jit(lambda a, b: a // b)(a, b).tolist() == [-4, -4]
    assert zimt.compile(parse("(int64[n] a, int64[n] b) => (int64[n] c) { c = Div(a, b) }"))(a, b).tolist() == [-3, -3]


def test_float32_keeps_every_bit_and_its_subnormals():
    assert_exact(lambda x, y: (x * 0.5, x + x, y / 3, np.sqrt(y)), (floats(37) * np.float32(1e-39), abs(floats(37))))
    assert_exact(lambda a, b: (a @ b,), (floats(37, 40), np.eye(40, dtype=np.float32)))


def test_rewrites_keep_nan_overflow_and_rounding():
    def tempting(x):
        rounded = x.astype(np.float16).astype(np.float32)
        return x * 0, x - x, x / x, x == x, (x * 4) / 4, (x + 1e8) - 1e8, rounded, np.signbit(x[1:] + 0.0)

    assert_exact(tempting, (np.concatenate([SPECIAL, floats(30)]),))


@pytest.mark.parametrize("function", [np.exp, np.log, np.tanh, np.sin, np.cos, special.erf])
def test_math_is_within_4_ulp_and_right_at_the_edges(function):
    x = np.concatenate([SPECIAL, floats(500) * 10])
    ours, exact = zimt.jit(lambda x: function(x))(x), function(np.float64(x)).astype(np.float32)
    edge = ~np.isfinite(exact)
    np.testing.assert_array_equal(ours[edge], exact[edge])
    np.testing.assert_array_max_ulp(ours[~edge], exact[~edge], 4)
    np.testing.assert_array_equal(np.signbit(ours[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_nan_passes_through_extremes_from_every_position(dtype, axis):
    def extremes(x):
        elementwise = np.maximum(x, 0), np.minimum(0, x), np.clip(x, -1, 1), np.clip(0.5, x, 2)
        return x.max(axis), x.min(axis), x.argmax(axis), x.argmin(axis), *elementwise

    calls = []
    for n in (3, 16, 149):
        diagonal, last = floats(n + 1, n, dtype=dtype), floats(n, n, dtype=dtype)
        np.fill_diagonal(diagonal, np.nan)
        last[-1, -1] = np.nan
        calls += [(diagonal,), (last,), (np.where(floats(n, n) > 1, np.nan, last),)]
    assert_exact(extremes, *calls)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_8_bit_arithmetic_wraps_inside_a_fusion(dtype):
    x = np.arange(259).astype(dtype)
    assert_exact(lambda a, b: ((a + b) // 2, (a * b) >> 1, (a - b).astype(np.float32), (a * a).sum()), (x, x * 7 + 3))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64])
def test_integer_division_never_traps(dtype):
    edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(edges, np.array([0, -1, 1, 2, -3]).astype(dtype)))
    assert_exact(lambda a, b: (a // b, a % b, np.fmod(a, b), a // 0, a % 0, a // ~dtype(0)), (a, b))


@pytest.mark.parametrize(
    ("shape", "axis"), [((3_000_001,), 0), ((2, 2_000_001), 1), ((2_000_001, 3), 0), ((2, 200_001, 19), 1)]
)
def test_long_sums_are_blocked_on_every_axis(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(zimt.jit(lambda x: x.sum(axis))(x), x.sum(axis, np.float64), rtol=1e-5)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_variance_survives_a_large_mean(axis):
    x = floats(301, 203) + 1e4
    np.testing.assert_allclose(zimt.jit(lambda x: x.var(axis))(x), np.float64(x).var(axis), rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_accumulates_in_float32(dtype):
    sums = zimt.jit(lambda x, y: (x.sum(0), y.sum(1), y @ x))(np.ones((8192, 3), dtype), np.ones((3, 8192), dtype))
    assert all((np.float32(total) == 8192).all() for total in sums)


THREADED = {
    "rows": (lambda x: x.sum(1), [(301, 2003)]),
    "columns": (lambda x: x.sum(0), [(2003, 301)]),
    "narrow columns": (lambda x: x.sum(0), [(200_003, 3)]),
    "middle": (lambda x: x.var(1), [(5, 3001, 37)]),
    "everything": (lambda x: x.sum(), [(701, 1003)]),
    "one huge row": (lambda x: x / np.sqrt((x * x).sum(1, keepdims=True)), [(1, 1_000_003)]),
    "running sum": (lambda x: x.cumsum(), [(300_007,)]),
    "map": (lambda x: np.tanh(x) * x + 1, [(300_007,)]),
    "matmul": (lambda a, b: a @ b, [(131, 1100), (1100, 197)]),
    "few rows": (lambda a, b: a @ b.T, [(2, 1500), (777, 1500)]),
    "attention": (lambda q, k, v: zimt.nn.attention(q, k, v, causal=True), [(3, 211, 32)] * 3),
}


@pytest.mark.parametrize("case", THREADED)
def test_the_bits_do_not_depend_on_the_thread_count(case):
    function, shapes = THREADED[case]
    args = [floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert len({zimt.jit(function, threads=threads)(*args).tobytes() for threads in (1, 2, 3, 7)}) == 1


def test_sizes_0_and_1_are_ordinary():
    def function(x, w):
        return np.maximum(x @ w, 0), x.sum(0), x.sum(1), (x - x.sum(1, keepdims=True)).T

    jitted = zimt.jit(function)
    for n, m, k in [(5, 7, 3), (1, 1, 1), (0, 7, 3), (5, 0, 3), (5, 7, 0), (1, 70, 1), (0, 0, 0), (33, 17, 65)]:
        assert_same(jitted(floats(n, m), floats(m, k)), function(floats(n, m), floats(m, k)))
    assert jitted.compilations == 1


@pytest.mark.too_large_to_emulate
def test_more_than_2_to_the_31_elements_after_compiling_on_few():
    total = zimt.jit(lambda x: x.sum())
    tail = zimt.jit(lambda x: x[-2:, 1::3] + 1)
    transposed = zimt.jit(lambda x: x.T.copy())
    small = np.arange(64, dtype=np.uint8).reshape(8, 8)
    assert_same([total(small), tail(small), transposed(small)], [small.sum(), small[-2:, 1::3] + 1, small.T])
    x = np.zeros((46_403, 46_349), np.uint8)  # pages that are never written take no memory
    rows = [0, 20_000, 46_340, 46_401, 46_402]
    x[rows] = np.random.default_rng(0).integers(1, 256, (len(rows), x.shape[1]))
    assert rows[2] * x.shape[1] > 2**31
    assert total(x) == x[rows].sum()
    assert_same(tail(x), x[-2:, 1::3] + 1)
    result = transposed(x)
    assert_same(result[:, rows], x[rows].T)
    assert_same(result[-9:], x[:, -9:].T)
    assert np.count_nonzero(result) == x[rows].size
    assert total.compilations == tail.compilations == transposed.compilations == 1


def test_a_branch_that_is_not_taken_may_be_invalid():
    pick = zimt.jit(lambda x, i: zimt.cond(i < x.shape[0], lambda: x[i], lambda: np.float32(-1)))
    x = floats(4)
    assert [pick(x, np.int64(i)) for i in (2, 99)] == [x[2], -1]
    with pytest.raises(zimt.ZimtError, match="-99"):
        pick(x, np.int64(-99))
    assert pick.compilations == 1


def test_a_branch_that_is_not_taken_may_need_other_sizes():
    largest = zimt.jit(lambda x: zimt.cond((x > 0).any(), lambda: x.max(), lambda: np.float32(0)))
    assert [largest(np.arange(n, dtype=np.float32)) for n in (5, 0)] == [4, 0]


def test_a_scan_of_length_0_needs_no_new_compilation():
    running = zimt.jit(lambda start, xs: zimt.scan(lambda total, x: (total + x, total + x), start, xs))
    for length in (5, 0, 1):
        start, xs = floats(3), floats(length, 3)
        total, steps = running(start, xs)
        assert_near(total, start + xs.sum(0))
        assert_near(steps, start + xs.cumsum(0))
        assert not np.shares_memory(total, start)
    assert running.compilations == 1
