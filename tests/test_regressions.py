"""Programs that once crashed, failed or gave a wrong result."""

import numpy as np
import pytest

import zimt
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
