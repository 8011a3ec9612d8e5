"""Programs that once crashed, failed or gave a wrong result."""

import numpy as np
import pytest

import zimt
from onnx_helpers import parse
from process_helpers import in_fresh_process


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def assert_agrees(function, *calls):
    jitted = zimt.jit(function)
    for args in calls:
        np.testing.assert_array_equal(jitted(*args), function(*args), strict=True)
    return jitted


@in_fresh_process
def test_nothing_is_computed_from_sizes_that_failed_their_checks():
    import numpy as np
    import pytest

    import zimt

    def pooled(x, k):
        return x[: x.shape[0] // k * k].reshape(-1, k).sum(1)

    def in_loop(x, k):
        return zimt.while_loop(lambda total: total < 9, lambda total: total + np.exp(np.arange(k)).max(), x[0])

    x = np.arange(12.0)
    for function in pooled, in_loop:
        jitted = zimt.jit(function)
        np.testing.assert_allclose(jitted(x, 3), function(x, 3))
        for k in range(-70, 1):
            with pytest.raises((zimt.ZimtError, ZeroDivisionError)):
                jitted(x, k)


@pytest.mark.parametrize("part", [np.s_[1:], np.s_[::2], np.s_[:1], np.s_[-1:]], ids=str)
def test_a_slice_of_one_row_broadcasts(part):
    assert_agrees(lambda x, y: x[part] + y, *((whole_numbers(2, 3), whole_numbers(n, 3)) for n in (5, 1, 0)))
    assert_agrees(lambda x, y: x[part] @ y, (whole_numbers(2, 3, 4), whole_numbers(5, 4, 2)))


def test_a_reversed_run_is_regrouped():
    def twice(x):
        for _ in range(2):
            x = x.reshape(-1)[::-1].reshape(x.shape).T
        return x + 1

    assert_agrees(twice, (whole_numbers(6, 6),), (whole_numbers(4, 9),))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x / (k * (k * k - 1)),
        lambda x, k: x * k**4,
        lambda x, k: x * (k << 45),
        lambda x, k: x + (k * 6364136223846793005 + 1) % 1000,
        lambda x, k: x + k % 2**64 // 2**60,
        lambda x, k: x + len(x) * k * k * k / 2,
    ],
)
def test_python_ints_grow_past_64_bits(function):
    assert_agrees(function, *((np.arange(5.0), k) for k in (2, -3, 3_000_000, -(2**40), 7)))


def test_products_of_ints_that_fit_share_a_compilation():
    calls = [(np.ones((n, 3)), k) for n, k in [(2, 3), (100_000, -70_000), (0, 0), (5, 1)]]
    assert assert_agrees(lambda x, k: x + len(x) * k * k * 2 + k**3, *calls).compilations == 1


def test_sizes_that_turn_out_equal_late_are_replaced_everywhere():
    def while_simplifying(sizes, x):
        pair = np.stack([x, x + 1], 1)
        square = pair.reshape(len(sizes), 2, len(sizes)).copy()
        square[:, :, ::2] += pair[:, :, ::2]
        return square

    def with_nothing_to_simplify(x, y):
        return np.arange(y.shape[0]), np.pad(y, 1), y.shape[0], x @ y

    assert_agrees(while_simplifying, *((np.ones(n), whole_numbers(n, n)) for n in (7, 12)))
    args = whole_numbers(5, 6), whole_numbers(6, 7)
    for ours, theirs in zip(zimt.jit(with_nothing_to_simplify)(*args), with_nothing_to_simplify(*args), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("part", [np.s_[: 2**64], np.s_[2**64 :], np.s_[2**70 : -(2**64) : -1]], ids=str)
def test_slice_bounds_past_64_bits(part):
    assert_agrees(lambda x: x[part] + 1, (whole_numbers(5),))


def test_sums_of_ints_past_64_bits_are_pythons():
    jitted = assert_agrees(lambda x, k: x * ((k + k) % 7), *((np.ones(3), k) for k in (5, -9, 2**63 - 1, -(2**62) - 9)))
    assert jitted.compilations == 3


def test_a_bool_array_squared_is_int8():
    assert_agrees(lambda x: x**2, (np.array([True, False]),))


def test_a_shift_past_64_bits_is_refused():
    with pytest.raises(zimt.ZimtError, match="does not fit 64 bits"):
        zimt.jit(np.roll)(np.arange(5), 2**64)


@pytest.mark.parametrize("shape", [(3, 10), (1, 300_000), (300_000, 3)])
def test_an_index_from_a_reduction_is_checked_only_once_it_is_complete(shape):
    """Spare threads, and the early phases of a long reduction, hold totals that are no index."""

    def below_peak(x):
        return (x - np.take_along_axis(x, x.argmax(axis, keepdims=True), axis)).sum(axis)

    axis, x = int(np.argmax(shape)), np.random.default_rng(0).integers(0, 99, shape)
    np.testing.assert_array_equal(zimt.jit(below_peak)(x), below_peak(x))


def test_an_empty_constant_is_not_read():
    """Its load was lifted out of the empty loop, and on a GPU its address was null."""
    text = "(int64[0] x) => (y) { wide = Expand(two, none) less = Less(x, wide) ones = Cast<to=7>(less) "
    model = parse(text + "y = ReduceSum(ones) }", two=np.array([2]), none=np.array([0]))
    assert zimt.compile(model)(np.zeros(0, np.int64)).tolist() == [0]
