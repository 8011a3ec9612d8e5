"""What zimt promises about arguments, results and captured values, through its public interface."""

import itertools
import time

import numpy as np
import pytest

import zimt
from tracing_helpers import assert_same, floats

GLOBAL = np.ones(3, np.float32)


@pytest.fixture(params=["jit", "compile"])
def compiled(request):
    """Both ways to compile a function."""
    return lambda f, *inputs: zimt.jit(f) if request.param == "jit" else zimt.compile(f, inputs=inputs)


class Exported:
    """A tensor of another library, which speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def unaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", np.uint8)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "strided": lambda x: x.repeat(2, 1)[:, ::2],
    "padded rows": lambda x: np.pad(x, 3)[3:-3, 3:-3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "column-major": np.asfortranarray,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "odd strides": field_of_records,
    "big-endian": lambda x: x.astype(">f4"),
    "dlpack": Exported,
    "strided dlpack": lambda x: Exported(np.asfortranarray(x)),
}


def test_every_layout_gives_the_same_answer(compiled):
    def function(x):
        return x * 2 + 1, x.max(0), x.max(1), x.reshape(-1)

    ours, x = compiled(function, "f32[n, m]"), floats(19, 37)
    for layout in LAYOUTS.values():
        assert_same(ours(x), function(x))
        assert_same(ours(layout(x)), function(x))
    stretched = np.broadcast_to(x[0], x.shape)
    assert_same(ours(stretched), function(stretched))


def increment(x):
    x[:, 1:] += 1
    return x.max()


@pytest.mark.parametrize("layout", ["strided", "padded rows", "reversed", "column-major", "dlpack"])
def test_writes_reach_the_callers_memory(compiled, layout):
    given, expected = LAYOUTS[layout](floats(5, 19)), floats(5, 19)
    assert compiled(increment, "f32[n, m]")(given) == increment(expected)
    assert_same(np.from_dlpack(given), expected)


def test_a_read_only_argument_is_never_written(compiled):
    ours, x = compiled(increment, "f32[n, m]"), LAYOUTS["read-only"](floats(5, 19))
    ours(floats(5, 19))
    with pytest.raises(zimt.ZimtError, match=r"read-only|writable"):
        ours(x)
    assert_same(x, floats(5, 19))


def test_a_model_accepts_what_casts_without_loss():
    model = zimt.compile(lambda x, i: x + i, inputs=["f64[n]", "i64[n]"])
    assert_same(model(np.float32([0.5, 1]), np.uint8([1, 2])), np.array([1.5, 3]))
    assert_same(model([0.5, 1], [1, 2]), np.array([1.5, 3]))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("convert", "name"), [(np.ma.masked_array, "MaskedArray"), (np.matrix, "matrix"), (np.complex64, "complex64")]
)
def test_other_kinds_of_array_are_refused_by_name(compiled, convert, name):
    double = compiled(lambda x: x * 2, "f32[n, m]")
    double(floats(2, 2))
    with pytest.raises(zimt.ZimtError, match=name):
        double(convert(floats(2, 2)))


@pytest.mark.parametrize("bad", [5, -6, 2**32, 2**62, -(2**63)])
def test_a_bad_index_fails_the_call_and_writes_nothing(compiled, bad):
    def update(counter, table, read, write):
        counter += 1
        table[write] = 7
        return table[read]

    ours = compiled(update, "f32[1]", "f32[n]", "i64[k]", "i64[k]")
    good = np.arange(41) % 5 - 2
    faulty = np.append(good[:-1], bad)
    for indices in [(good, faulty), (faulty, good)]:
        ours(floats(1), floats(5), good, good)
        counter, table = floats(1), floats(5)
        with pytest.raises(zimt.ZimtError, match=str(bad)):
            ours(counter, table, *indices)
        assert_same([counter, table], [floats(1), floats(5)])


@pytest.mark.parametrize("size", [5, 50_000])
def test_results_are_writable_share_nothing_and_survive(compiled, size):
    weight = floats(4)

    def function(x):
        y = x + 1
        return x, x[1:], y, y, y[::-1], weight, np.ones(3)

    ours, x = compiled(function, "f32[n]"), floats(size)
    results = [*ours(x), *ours(x)]
    assert all(type(result) is np.ndarray and result.flags.writeable for result in results)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([x, weight, *results], 2))
    for spoiled in ours(-x):
        spoiled.fill(9)
    assert_same(results, [*function(floats(size))] * 2)
    assert_same(ours(x), function(x))


def write_then_read(target, source):
    target += 1
    return source * 2


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x, x[::-1]),
        lambda x: (x[::2], x[::2]),
        lambda x: (x[::2], x),
        lambda x: (x, x.view(">f4")),
    ],
)
def test_overlapping_written_arguments_are_refused(compiled, views):
    ours, x = compiled(write_then_read, "f32[n]", "f32[m]"), floats(40)
    ours(floats(40), floats(40))
    with pytest.raises(zimt.ZimtError, match="target is written to, but shares memory with source"):
        ours(*views(x))
    assert_same(x, floats(40))


def test_a_written_argument_may_not_overlap_a_captured_array(compiled):
    state = floats(40)
    with pytest.raises(zimt.ZimtError, match="x is written to, but shares memory with state"):
        compiled(lambda x: write_then_read(x, state), "f32[n]")(state[::2])


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x[:, :4], x[:, 4:]),
        lambda x: (x[::2], x[1::2].T),
        lambda x: (x[::2], x[1::2, ::-1]),
        lambda x: (x[::2], np.broadcast_to(x[1], (5, 8))),
        lambda x: (x[::2], np.broadcast_to(x[1], (5, 8)).T),
    ],
)
def test_an_interleaved_neighbour_is_no_overlap(compiled, views):
    ours, x, expected = compiled(write_then_read, "f32[n, m]", "f32[j, k]"), floats(6, 8), floats(6, 8)
    for _ in range(2):
        assert_same(ours(*views(x)), write_then_read(*views(expected)))
        assert_same(x, expected)
    assert ours.compilations == 1


def test_captured_arrays_are_read_at_each_call(monkeypatch):
    class Layer:
        def __init__(self):
            self.weight = floats(3)

        def __call__(self, x):
            return x * self.weight + GLOBAL + enclosed + nested["biases"][0]

    enclosed, nested, layer, x = floats(3, seed=1), {"biases": [floats(3, seed=2)]}, Layer(), floats(3, seed=3)
    jitted = zimt.jit(lambda x: layer(x))
    assert_same(jitted(x), layer(x))
    layer.weight *= 2
    enclosed, nested["biases"][0] = floats(3, seed=4), floats(3, seed=5)
    monkeypatch.setitem(globals(), "GLOBAL", floats(3, seed=6))
    assert_same(jitted(x), layer(x))
    assert jitted.compilations == 1


def test_a_changed_captured_value_retraces():
    settings, x = {"mode": "sum"}, floats(5)
    jitted = zimt.jit(lambda x: x.sum() if settings["mode"] == "sum" else x.max())
    assert_same(jitted(x), x.sum())
    settings["mode"] = "max"
    assert_same(jitted(x), x.max())


@pytest.mark.parametrize("function", [lambda x: x + np.random.rand(3), lambda x: x + time.time()])
def test_what_cannot_be_tracked_is_refused_by_line(function):
    with pytest.raises(zimt.ZimtError, match=rf"test_semantics_of_calls.py:{function.__code__.co_firstlineno}\b"):
        zimt.jit(function)(floats(3))


def test_floats_and_ints_are_run_time_values():
    jitted, x = zimt.jit(lambda x, rate, count: x * rate + count), floats(5)
    for rate, count in [(0.1, 3), (0.5, -8), (0.0, 1), (1.0, 0)]:
        assert_same(jitted(x, rate, count), x * rate + count)
    assert jitted.compilations == 1


def test_static_values_and_guards_pick_a_cached_variant():
    def function(x, axis, negate, method, bias):
        return getattr(-x if negate else x, method)(axis=axis) + (0 if bias is None else bias)

    jitted, x = zimt.jit(function), floats(4, 5)
    for settings in 2 * [
        (0, False, "sum", None),
        (1, False, "sum", None),
        (1, True, "max", None),
        (1, True, "max", 1.5),
    ]:
        assert_same(jitted(x, *settings), function(x, *settings))
    assert jitted.compilations == 4


def test_variants_are_capped(monkeypatch):
    monkeypatch.setattr("zimt.driver.jit.MAX_VARIANTS", 2)
    jitted = zimt.jit(lambda x, text: x + len(text))
    for text in ("a", "bb", "ccc", "bb", "a"):
        assert_same(jitted(floats(3), text), floats(3) + len(text))
    assert jitted.compilations == 4


def test_an_error_names_the_op_the_line_and_the_sizes():
    def project(x, w):
        return x @ w

    jitted, line = zimt.jit(project), project.__code__.co_firstlineno + 1
    jitted(floats(2, 7), floats(7, 3))
    with pytest.raises(zimt.ZimtError, match=rf"(?s)matmul.*test_semantics_of_calls.py:{line}\b.*7.*9"):
        jitted(floats(2, 7), floats(9, 3))
