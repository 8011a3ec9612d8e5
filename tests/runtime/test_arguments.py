import ml_dtypes
import numpy as np
import pytest

import zimt
from tracing_helpers import assert_same, floats


@pytest.mark.parametrize("scalar_type", [np.bool_, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float64])
def test_numpy_scalars_are_read_at_each_call(scalar_type):
    def scale(x, factor):
        return x * factor

    jitted, x = zimt.jit(scale), floats(5)
    for number in 3, 0, 7:
        assert_same(jitted(x, scalar_type(number)), scale(x, scalar_type(number)))
    assert jitted.compilations == 1


def test_a_dense_array_does_not_take_the_code_for_a_strided_one():
    double, x = zimt.jit(lambda x: x * 2), floats(6, 40)
    for view in x[:, ::2], x, x[:, 1::3], x[:3]:
        assert_same(double(view), view * 2)
    assert double.compilations == 2
