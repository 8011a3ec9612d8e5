"""A stale result is a wrong result: what a function reaches is read or guarded at each call."""

import abc
import collections
import contextlib
import copy
import enum
import functools
import heapq
import os
import random
import time
import types
from math import sqrt

import numpy as np
import pytest
from numpy import exp, zeros

from tracing_helpers import assert_same, check, execute, floats
from zimt.errors import UnsupportedError
from zimt.frontends.numpy import trace_call

W = floats(5, 3)
SCALE = 2.0
CONFIG = {"eps": 0.5, "step": 0, "sizes": [1, 2], "bias": floats(3)}
COUNT = 0
x = floats(3)


def helper(v):
    return exp(v) * SCALE + zeros(v.shape, np.float32) / sqrt(v.shape[-1])


def uses_globals(v, ids):
    return helper(W[ids] * 2 + CONFIG["bias"]) + v * CONFIG["eps"] + CONFIG.get("extra", 0) + sum(CONFIG["sizes"])


class Mode(enum.Enum):
    PLAIN, NEGATED = 1, 2


class Base(abc.ABC):
    gain = 3

    def __init__(self, w):
        self.w = w

    def forward(self, v):
        return self.w @ v * self.gain + W[0, 0]

    @abc.abstractmethod
    def __call__(self, v): ...


class Layer(Base):
    def __init__(self, w, mode=Mode.PLAIN):
        super().__init__(w)
        self.mode, self.calls, self.owner = mode, 0, self

    @property
    def offset(self):
        return np.zeros(self.owner.w.shape[0], np.float32) + self.half(1) + self.default_gain()

    @staticmethod
    def half(n):
        return n / 2

    @classmethod
    def default_gain(cls):
        return cls.gain

    def forward(self, v):
        assert isinstance(self, Base) and type(self) is Layer and not hasattr(self, "missing")
        y = super().forward(v) + self.offset
        return -y if self.mode is Mode.NEGATED else y

    def __call__(self, v):
        return self.forward(v)


def is_stale(traced, *args):
    return traced.gather_inputs(args, {}) is None


def test_arrays_are_read_at_each_call(monkeypatch):
    ids = np.array([4, 0])
    traced = trace_call(uses_globals, (x, ids), {})
    assert [value.name for value in traced.graph.inputs] == ["v", "ids", "W", "CONFIG['bias']"]
    monkeypatch.setitem(globals(), "W", floats(9, 3))
    monkeypatch.setitem(CONFIG, "bias", floats(3, seed=1))
    monkeypatch.setitem(CONFIG, "step", 1)
    assert_same(execute(traced, x, ids), uses_globals(x, ids))


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(globals(), "SCALE", 3.0),
        lambda patch: patch.setitem(globals(), "SCALE", 2),
        lambda patch: patch.setitem(globals(), "helper", lambda v: v),
        lambda patch: patch.setitem(globals(), "exp", np.tanh),
        lambda patch: patch.setitem(globals(), "sum", max),
        lambda patch: patch.delitem(globals(), "W"),
        lambda patch: patch.setattr(helper, "__code__", (lambda v: v).__code__),
        lambda patch: patch.setitem(CONFIG, "eps", 0.25),
        lambda patch: patch.setitem(CONFIG, "extra", 1),
        lambda patch: patch.setitem(CONFIG, "sizes", [1, 3]),
    ],
)
def test_changed_values_retrace(change, monkeypatch):
    args = x, np.array([1])
    traced = trace_call(uses_globals, args, {})
    assert not is_stale(traced, *args)
    change(monkeypatch)
    assert is_stale(traced, *args)


def test_cells_defaults_and_modules():
    settings = types.ModuleType("settings")
    settings.shift, settings.table = 1.0, floats(3)
    weight, power, default = floats(3), 2, floats(3, seed=2)

    def f(v, bias=default, *, gain=2):
        import numpy
        from numpy import tanh

        def inner(depth):
            return tanh(weight) ** power if depth == 0 else inner(depth - 1)

        return inner(2) * v + bias * gain + settings.shift + settings.table + numpy.zeros(v.shape[0])

    traced = trace_call(f, (x,), {})
    weight, settings.table = floats(3, seed=3), floats(3, seed=4)
    default += 1
    assert_same(execute(traced, x), f(x))
    power = 3
    assert is_stale(traced, x)
    power, settings.shift = 2, -1.0
    assert is_stale(traced, x)


def test_a_new_lambda_with_the_same_code_is_the_same_function():
    def scaled_by(w):
        return lambda v: v * w

    traced = trace_call(lambda f, v: f(v), (scaled_by(x), x), {})
    assert_same(execute(traced, scaled_by(x + 1), x), x * (x + 1))
    assert is_stale(traced, lambda v: v, x)


def test_methods(monkeypatch):
    layer = Layer(floats(2, 3))
    check(layer, x)
    check(layer.forward, x)
    traced = trace_call(Layer.forward, (layer, x), {})
    other = Layer(floats(7, 3))
    assert_same(execute(traced, other, x), other(x))
    for target, name, value in [
        (other, "mode", Mode.NEGATED),
        (other, "gain", 4),
        (other, "owner", layer),
        (other, "missing", 1),
        (Base, "gain", 4),
        (Base, "forward", lambda self, v: v),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(target, name, value, raising=False)
            assert is_stale(traced, other, x), name


def test_objects_made_while_tracing(monkeypatch):
    def f(w, v):
        layer = Layer(w, Mode.NEGATED)
        layer.w = layer.w * 2
        return copy.copy(layer)(v), types.SimpleNamespace(w=layer.w).w

    traced = trace_call(f, (floats(2, 3), x), {})
    monkeypatch.setitem(globals(), "W", W + 1)
    assert_same(execute(traced, floats(2, 3), x), f(floats(2, 3), x))


def test_cached_helpers_are_traced():
    @functools.lru_cache
    def table(n):
        return np.zeros(n, np.float32) + W[0]

    check(lambda v: v + table(v.shape[0]), x)


def test_decorators_from_libraries(monkeypatch):
    @functools.singledispatch
    def scaled(v):
        return v

    @scaled.register(np.ndarray)
    def _(v):
        return v * SCALE

    @contextlib.contextmanager
    def first_row():
        yield W[0]

    @np.errstate(all="ignore")
    def f(v):
        with first_row() as row, np.errstate(divide="ignore"):
            return scaled(v) + scaled(1.0) + row + copy.deepcopy(CONFIG)["bias"]

    traced = trace_call(f, (x,), {})
    monkeypatch.setitem(globals(), "W", W + 1)
    assert_same(execute(traced, x), f(x))


def test_captured_arrays_can_be_written():
    layer, total = Layer(floats(3)), np.zeros(3, np.float32)
    params = {"w": [floats(3)]}

    def step(v):
        nonlocal total
        layer.w -= v
        total += v
        params["w"][0] *= 2

    traced = trace_call(step, (x,), {})
    assert not total.any()
    execute(traced, x)
    execute(traced, x)
    assert_same([layer.w, total, params["w"][0]], [-floats(3), 2 * x, 4 * floats(3)])


def assigns_global(v):
    global COUNT; COUNT += 1  # noqa: E702  # fmt: skip


def assigns_cell():
    count = 0

    def f(v):
        nonlocal count; count += 1  # noqa: E702  # fmt: skip

    return f


def assigns_attribute(v, layer=Layer(x)):  # noqa: B008
    layer.calls += 1


def assigns_class_attribute(v):
    Base.gain = 5


def assigns_function_attribute(v):
    helper.last = v


def assigns_entry(v):
    CONFIG["bias"] = v


def appends(v):
    CONFIG["sizes"].append(v)


def adds_to_set(v, seen={1}):  # noqa: B006
    seen.add(2)


def makes_default(v, groups=collections.defaultdict(list)):  # noqa: B006
    groups["a"].append(1)


@pytest.mark.parametrize(
    "f",
    [
        *(assigns_global, assigns_cell(), assigns_attribute, assigns_class_attribute, assigns_function_attribute),
        *(assigns_entry, appends, adds_to_set, makes_default),
    ],
)
def test_side_effects_are_refused_by_line(f):
    with pytest.raises(UnsupportedError, match=f"changing .* at test_capture.py:{f.__code__.co_firstlineno + 1}\n"):
        trace_call(f, (x,), {})
    assert (COUNT, Base.gain, CONFIG["sizes"], vars(helper)) == (0, 3, [1, 2], {})


def test_a_change_by_c_code_is_refused():
    heap = [2]
    with pytest.raises(UnsupportedError, match="changing heap"):
        trace_call(lambda v: heapq.heappush(heap, 1), (x,), {})


RNG, PYTHON_RNG, TICKETS, QUEUE, NORMAL = (
    np.random.default_rng(0),
    random.Random(0),
    iter(range(9)),
    collections.deque([1]),
    np.random.normal,
)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: v + np.random.rand(3),
        lambda v: v + np.random.default_rng().normal(),
        lambda v: v + RNG.normal(size=3),
        lambda v: v + NORMAL(),
        lambda v: v + random.random(),
        lambda v: v + random.gauss(0, 1),
        lambda v: v + PYTHON_RNG.uniform(0, 1),
        lambda v: v + time.time(),
        lambda v: v + __import__("datetime").datetime.now().second,
        lambda v: v + len(os.getenv("HOME")),
        lambda v: v + next(TICKETS),
        lambda v: v + QUEUE.pop(),
        lambda v: v + np.load("table.npy"),
    ],
)
def test_what_cannot_be_tracked_is_refused_by_line(f):
    with pytest.raises(UnsupportedError, match=f"test_capture.py:{f.__code__.co_firstlineno}\n.*from call to call"):
        trace_call(f, (x,), {})


def test_an_array_from_untraced_code_is_refused():
    class Tables(dict):
        def first(self):
            return W

    with pytest.raises(UnsupportedError, match="does not trace"):
        trace_call(lambda v: v + Tables().first(), (x,), {})


def test_functions_outside_the_library_fold_on_constants():
    check(lambda v: v * np.kaiser(v.shape[0], 2.0) + np.sqrt(2 / np.pi) + np.r_[1, 2:4], x)
