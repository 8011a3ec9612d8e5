"""Recycled results, failed allocations, and how long code lives."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zimt
from compile_helpers import TARGET
from onnx_helpers import parse
from process_helpers import in_fresh_process
from tracing_helpers import assert_same, floats
from zimt.codegen import linker
from zimt.driver import artifact
from zimt_runtime.memory import allocator
from zimt_runtime.native import lib

BYTE = np.dtype(np.uint8)


@pytest.mark.parametrize("size", [20_001, 100_003, 1_000_003])
def test_large_results_are_aligned(size):
    double = zimt.jit(lambda x: x * 2)
    assert [double(floats(size)).ctypes.data % 64 for _ in range(2)] == [0, 0]


@in_fresh_process
def test_memory_is_reused_once_its_last_view_dies():
    import numpy as np

    import zimt
    from zimt_runtime.native import lib

    x, double = np.arange(100_000), zimt.jit(lambda x: x * 2)
    view = double(x)[5:]
    address = view.ctypes.data - 5 * x.itemsize
    others = [double(-x) for _ in range(3)]
    assert address not in [other.ctypes.data for other in others]
    assert (view == x[5:] * 2).all()
    del view
    assert lib.zimt_idle_bytes() >= x.nbytes
    assert [double(x).ctypes.data for _ in range(3)] == [address] * 3


def test_idle_memory_is_capped():
    untouched = [allocator(np.empty(300 << 20, BYTE))() for _ in range(6)]
    del untouched
    assert 300 << 20 <= lib.zimt_idle_bytes() <= 1 << 30


def outer_sum(x):
    return x[:, None, None, None] + x[:, None, None] + x[:, None] + x


def sorted_outer_sum(x):
    return np.sort(outer_sum(x))[-1, -1, -1]


@pytest.mark.parametrize(
    ("function", "size"),
    [(outer_sum, 2**13), (outer_sum, 2**16), (sorted_outer_sum, 2**13), (sorted_outer_sum, 2**16)],
    ids=["result", "result past 64 bits", "intermediate", "intermediate past 64 bits"],
)
def test_a_failed_allocation_raises_and_the_function_still_works(function, size):
    jitted = zimt.jit(function)
    small, huge = (floats(n) for n in (5, size))
    assert_same(jitted(small), function(small))
    with pytest.raises(zimt.ZimtError, match="could not allocate") as caught:
        jitted(huge)
    assert isinstance(caught.value, MemoryError)
    assert_same(jitted(small), function(small))


@pytest.fixture
def loaded(monkeypatch):
    """The machine code that was loaded during the test, and is still alive."""
    module, name = (artifact, "SharedLibrary") if TARGET == "c" else (linker, "LoadedCode")
    alive, load = weakref.WeakSet(), getattr(module, name)

    def watched(*args):
        alive.add(code := load(*args))
        return code

    monkeypatch.setattr(module, name, watched)
    return alive


@pytest.mark.parametrize("way", ["jit", "function", "onnx"])
def test_what_is_dropped_is_freed_and_its_results_live_on(loaded, way):
    def make(w):
        if way == "onnx":
            return zimt.compile(parse("(float[n, 4] x) => (float[n, 4] y) { y = Mul(x, w) }", w=w))
        return zimt.jit(lambda x: x * w) if way == "jit" else zimt.compile(lambda x: x * w, inputs=["f32[n, 4]"])

    x, weight = floats(9000, 4), floats(4)
    compiled = make(weight)
    results, references = [compiled(x), compiled(x)], [weakref.ref(compiled), weakref.ref(weight)]
    assert len(loaded) == 1
    del compiled, weight
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert not loaded
    assert_same(results, [x * floats(4)] * 2)


def test_code_outlives_its_eviction_while_a_call_runs(loaded, monkeypatch):
    monkeypatch.setattr("zimt.driver.jit.MAX_VARIANTS", 1)

    @zimt.jit(threads=1)
    def count_to(limit):
        return zimt.while_loop(lambda n: n < limit[0], lambda n: n + 1, np.int64(0))

    count_to(np.array([3]))
    (running,) = map(weakref.ref, loaded)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(count_to, np.array([5_000_000]))
        assert count_to(np.array([3], np.int32)) == 3
        gc.collect()
        assert call.result() == 5_000_000
    assert count_to(np.array([3], np.int16)) == 3
    gc.collect()
    assert running() is None
