"""What goes into a traced function, and what comes out."""

import dataclasses
import functools
import math
from collections import OrderedDict
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from tracing_helpers import assert_same, check, execute, floats
from zimt.errors import ShapeError, UnsupportedError, ZimtError
from zimt.frontends.numpy import as_array, call_traced, trace_call, trace_types
from zimt.graph import Layout
from zimt.shapes import Constraints
from zimt.shapes.parsing import parse_type


def rms_norm(x, w, eps=1e-6):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * w


class Point(NamedTuple):
    x: np.ndarray
    y: float

    def norm(self):
        return np.sqrt(self.x * self.x + self.y * self.y) + np.zeros(self.x.shape, np.float32)


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    position: np.ndarray
    steps: int = 0
    tags: list = dataclasses.field(default_factory=list)

    @property
    def twice(self):
        return self.position * 2


def test_one_trace_serves_every_size():
    traced = trace_call(rms_norm, (floats(1, 4), floats(4)), {})
    assert [(value.name, str(value.type)) for value in traced.graph.inputs] == [
        ("x", "f32[x_0, x_1]"),
        ("w", "f32[x_1]"),
    ]
    for rows, columns in (0, 3), (1, 1), (5, 17):
        x, w = floats(rows, columns), floats(columns)
        assert_same(execute(traced, x, w), rms_norm(x, w))


def test_numbers_are_run_time_values():
    def step(x, rate, n):
        return x * (1 - rate) ** 2 / math.sqrt(n) + float(n) + int(rate * 10) + abs(n - 9) + max(n, 4), n // 2, rate / n

    traced = trace_call(step, (floats(3), 0.5, 3), {})
    for n in 1, 4, 7, 9, 10, 2**40:
        assert_same(execute(traced, floats(5), 0.25, n), step(floats(5), 0.25, n))
    assert traced.gather_inputs((floats(3), np.float64(0.5), 3), {}) is None
    assert traced.gather_inputs((floats(3), 0.5, True), {}) is None


def test_a_branch_on_a_float_is_guarded():
    traced = trace_call(lambda x, p: x / (1 - p) if 2 * p > 0 else x, (floats(3), 0.5), {})
    assert_same(execute(traced, floats(3), 0.75), floats(3) * 4)
    assert traced.gather_inputs((floats(3), 0.0), {}) is None


def test_python_guards_the_sizes_it_needs():
    def f(x, axis):
        total = sum(x[i] for i in range(x.shape[0])) / len(x[0])
        return total.sum(axis=axis) if x.shape[1] > 2 else total

    check(f, floats(3, 4), 0)
    imposed = trace_call(f, (floats(3, 4), 0), {}).graph.constraints.imposed
    assert {"x_0 == 3", "x_1 > 2", "axis == 0"} <= set(map(str, imposed))
    assert "x_1 == 4" not in set(map(str, imposed))


def test_static_values_are_guarded():
    def f(x, mode, n, causal=False):
        return x * n if causal and mode == "a" else x

    traced = trace_call(f, (floats(2), "a", 2), {"causal": True}, static_argnames=["n"])
    assert len(traced.graph.inputs) == 1
    assert_same(execute(traced, floats(2), "a", 2, causal=True), floats(2) * 2)
    for args, kwargs in [
        (("b", 2), {"causal": True}),
        (("a", 2.0), {"causal": True}),
        (("a", 2), {"causal": False}),
        (("a", 2), {}),
        (("a",), {"causal": True}),
        ((floats(3), 2), {"causal": True}),
    ]:
        assert traced.gather_inputs((floats(2), *args), kwargs) is None
    with pytest.raises(ZimtError, match="'m', which is not a parameter"):
        trace_call(f, (floats(2), "a", 2), {}, static_argnames=["m"])


def test_nested_arguments_and_results():
    def f(params, point, state, *rest, scale):
        layers = [w @ b for w, b in params["layers"]]
        moved = dataclasses.replace(state, position=state.twice * scale, steps=state.steps + 1)
        return {
            "layers": layers,
            "point": point._replace(x=point.norm()),
            3: (moved, State(moved.twice), None, "s", rest),
        }

    params = {"layers": [(floats(2, 3), floats(3)), (floats(4, 2), floats(2))], "unused": "text"}
    check(f, params, Point(floats(3), 2.0), State(floats(2), 4), floats(1), 7, scale=0.5)
    check(lambda tree: tree, OrderedDict(b=floats(2), a=[1.5, np.float32(2)]))


def test_a_change_of_structure_fails_the_guards():
    traced = trace_call(lambda tree: sum(tree["a"]) + len(tree), ({"a": [floats(2), floats(2)]},), {})
    for other in {"a": [floats(2)]}, {"a": (floats(2), floats(2))}, {"a": [floats(2)] * 2, "b": []}, None:
        assert traced.gather_inputs((other,), {}) is None


def test_users_text_is_never_source():
    key = "'] or 1/0 #\n{x}"
    check(lambda tree: {key: tree[key] * 2}, {key: floats(2)})


def test_results_have_numpys_kinds():
    def f(x, s, z):
        return x.sum(), x[0], x[0, ...], s, z, z + 1, x.shape, x.size, x.sum().item(), float(x[1])

    assert [type(part) for part in check(f, floats(3), np.int8(3), np.array(2.0))] == [
        *(np.float32, np.float32, np.ndarray, np.int8, np.ndarray, np.float64, tuple, int, float, float)
    ]


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.uint8, np.int32, np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
)
def test_promotion(dtype):
    def f(x, n, r, s):
        return x + n, x * r, x * 2, 1.5 - x, x * s, x / n, x < 300, x >= -n, np.where(x > 0, x, r), np.float32(n) * x

    check(f, np.arange(4).astype(dtype), 3, 0.5, np.int16(2))


def test_a_python_int_must_fit():
    for f in lambda x, n: x + n, lambda x, n: x + 300:
        with pytest.raises(ShapeError, match="int8"):
            trace_call(f, (np.ones(2, np.int8), 300), {})


def test_types_look_real():
    def f(x, n, r):
        assert isinstance(x, np.ndarray) and type(x) is np.ndarray and not isinstance(x, float)
        assert isinstance(n, int) and isinstance(r, int | float) and type(r) is float and not isinstance(r, int)
        assert isinstance(x.sum(), np.floating) and x.dtype == np.float32 and np.issubdtype(x.dtype, np.floating)
        return x.astype(float) + np.finfo(np.float32).eps + np.zeros(n, dtype=int) + x.dtype.type(2)

    check(f, floats(3), 3, 0.5)


def test_decorators_and_partials():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs) * 2

        return wrapper

    check(doubled(functools.partial(rms_norm, w=floats(4))), floats(2, 4), eps=0.5)
    check(np.tanh, floats(3))


def test_a_jitted_function_is_traced_through():
    @functools.wraps(rms_norm)
    def jitted(*args):
        raise AssertionError("the compiled entry is called while tracing")

    jitted.__zimt_function__ = rms_norm

    @functools.wraps(jitted)
    def negated(*args):
        return -jitted(*args)

    x = floats(3)
    assert_same(execute(trace_call(lambda x: negated(x, x), (x,), {}), x), -rms_norm(x, x))


def test_a_call_within_a_trace():
    traced = trace_call(lambda x: call_traced(rms_norm, (x, x), {"eps": 1.0}), (floats(3),), {})
    assert_same(execute(traced, floats(4)), rms_norm(floats(4), floats(4), 1.0))


def test_declared_types():
    known, bias = Constraints(), floats(8)
    types = [parse_type(text, known.declare) for text in ("f32[batch, 8]", "f32[8]")]
    traced = trace_types(lambda x, w: rms_norm(x, w) + bias, types, known)
    assert [f"{value.name}: {value.type}" for value in traced.graph.inputs] == [
        *("x: f32[batch, 8]", "w: f32[8]", "bias: f32[8]")
    ]
    bias = bias + 1
    assert_same(execute(traced, floats(5, 8), floats(8)), rms_norm(floats(5, 8), floats(8)) + bias)


@pytest.mark.parametrize(
    ("view", "layout"),
    [
        (lambda x: x, None),
        (lambda x: x[:1, :1], None),
        (lambda x: x[:0, ::2], None),
        (lambda x: x.transpose(2, 0, 1), Layout((1, 2, 0), 3)),
        (lambda x: x[::2], Layout((0, 1, 2), 2)),
        (lambda x: x[:, :, :2], Layout((0, 1, 2), 1)),
        (lambda x: x[:, :, ::-1], Layout((0, 1, 2), 0)),
        (lambda x: np.broadcast_to(x[0, 0], (4, 5)), Layout((0, 1), 1)),
    ],
)
def test_layouts(view, layout):
    assert trace_call(lambda x: x, (view(floats(3, 4, 5)),), {}).graph.layouts.get(0) == layout


def test_as_array(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(3,))
    assert type(as_array(mapped)) is np.ndarray and np.shares_memory(as_array(mapped), mapped)
    swapped = as_array(np.arange(3, dtype=">i4"))
    assert swapped.dtype.isnative and swapped.tolist() == [0, 1, 2] and not swapped.flags.writeable
    assert as_array(np.zeros(13, np.uint8)[1:].view(np.float32)).flags.aligned
    for refused, name in (
        (np.ma.ones(2), "MaskedArray"),
        (np.ones((1, 1)).view(np.matrix), "matrix"),
        (np.ones(2) * 1j, "complex"),
    ):
        with pytest.raises(UnsupportedError, match=f"x: .*{name}"):
            trace_call(lambda x: x, (refused,), {})


def test_dlpack_tensors_are_not_copied():
    torch = pytest.importorskip("torch")
    for dtype in torch.float32, torch.bfloat16:
        tensor = torch.ones(2, 3, dtype=dtype).T
        as_array(tensor)[2, 1] = 5
        assert tensor[2, 1] == 5


def test_errors_name_the_users_line():
    def mismatched(x, w):
        return x @ w

    def branching(x):
        return x if x.sum() > 0 else -x

    def unsupported(x):
        return np.linalg.eig(x)

    for f, args, error, message in [
        (mismatched, (floats(2, 3), floats(4, 5)), ShapeError, "contracted sizes differ: 3 and 4"),
        (branching, (floats(2),), UnsupportedError, "np.where or zimt.cond"),
        (unsupported, (floats(2, 2),), UnsupportedError, "linalg.eig is not supported"),
    ]:
        with pytest.raises(error, match=f"test_arguments.py:{f.__code__.co_firstlineno + 1}\n.*{message}"):
            trace_call(f, args, {})
