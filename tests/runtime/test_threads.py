"""The pool, and callers on several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zimt
from compile_helpers import assert_near
from process_helpers import in_fresh_process
from tracing_helpers import floats

CALLERS = 4


def together(call):
    """Starts `call(number)` on each of several threads at once."""
    start = threading.Barrier(CALLERS)

    def wait_and_call(number):
        start.wait()
        call(number)

    with ThreadPoolExecutor(CALLERS) as threads:
        list(threads.map(wait_and_call, range(CALLERS)))


def layers(x, w):
    hidden = np.tanh(x @ w * 0.1)
    return (hidden - hidden.mean(1, keepdims=True)) @ w.T


@pytest.mark.parametrize("way", ["jit", "compile"])
def test_threads_share_one_compilation_from_the_first_call_on(way):
    inputs, w = ["f32[n, 48]", "f32[48, 80]"], floats(48, 80)
    ours = zimt.jit(layers, threads=3) if way == "jit" else zimt.compile(layers, inputs=inputs, threads=3)

    def call(number):
        for rows in [2 + 211 * number, 2 + 211 * number, 5, 400] * 5:
            x = floats(rows, 48, seed=number)
            assert_near(ours(x, w), layers(x, w), 1e-5)

    together(call)
    assert ours.compilations == 1


def test_threads_that_need_the_same_variant_compile_it_once():
    model = zimt.compile(lambda a, b: a + b, inputs=["f32[n]", "f32[m]"])
    together(lambda n: assert_near(model(floats(n + 2), floats(1)), floats(n + 2) + floats(1)))
    assert model.compilations == 2


@in_fresh_process
def test_a_forked_child_runs_and_compiles():
    import os
    import signal

    import numpy as np

    import zimt

    x, double = np.arange(1_000_000), zimt.jit(lambda x: x * 2, threads=3)
    double(x)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        right = (double(x) == x * 2).all() and zimt.jit(lambda x: x.sum(), threads=3)(x) == x.sum()
        os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert (double(x) == x * 2).all()


@in_fresh_process
def test_the_pool_sleeps_when_idle():
    import os
    import time

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin too
    import numpy as np

    import zimt

    x, double = np.arange(1_000_000), zimt.jit(lambda x: x * 2, threads=4)
    double(x)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.05
    assert (double(x) == x * 2).all()


@in_fresh_process
def test_the_default_thread_count_respects_affinity():
    import os

    from zimt_runtime.native import default_context

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    assert default_context(None).threads == 1
