"""Contexts, memory, streams and graphs."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int

import numpy as np
import pytest

from cuda_stand_in import fail_call, statistics
from cuda_stand_in.calls import (
    call,
    compile_image,
    download,
    end_capture,
    kernel,
    last_captured_node,
    launch,
    make,
    update_node,
    upload,
)

BLOCKING, NON_BLOCKING = 0, 1
THREAD_LOCAL = 1


@pytest.fixture
def append_digit():
    return kernel("int *x, int digit", "if (threadIdx.x == 0) *x = *x * 10 + digit;")


@pytest.fixture
def stream():
    return make("cuStreamCreate", NON_BLOCKING)


@pytest.fixture
def number():
    address = upload(np.zeros(1, np.int32))
    call("cuStreamSynchronize", 0)
    return address


def read(number, stream=0):
    return download(number, 1, np.int32, stream)[0]


def order(earlier, later):
    event = make("cuEventCreate", 2)
    call("cuEventRecord", event, earlier)
    call("cuStreamWaitEvent", later, event, 0)
    call("cuEventDestroy_v2", event)


def new_pool():
    properties = np.zeros(22, np.int32)
    properties[[0, 2]] = 1  # pinned, on a device
    return make("cuMemPoolCreate", properties)


def test_work_runs_only_when_something_waits_for_it(append_digit, number, stream):
    launch(append_digit, number, 1, stream=stream)
    assert read(number) == 0
    order(stream, 0)
    assert read(number) == 1


def test_the_legacy_stream_is_ordered_with_blocking_streams(append_digit, number):
    first, second = make("cuStreamCreate", BLOCKING), make("cuStreamCreate", BLOCKING)
    for digit, stream in enumerate([first, 0, second], 1):
        launch(append_digit, number, digit, stream=stream)
    call("cuStreamDestroy_v2", first)
    assert read(number, second) == 123


def test_a_copy_from_the_host_is_staged_but_may_arrive_late(number, stream):
    value = np.array([5], np.int32)
    call("cuMemcpyHtoD_v2", number, value, 4)
    value[0] = 6
    assert (read(number, stream), read(number)) == (0, 5)


def test_pool_memory_is_poisoned_and_reused_in_stream_order(stream):
    pool, before = new_pool(), statistics()
    first = make("cuMemAllocFromPoolAsync", 3000, pool, stream)
    call("cuMemsetD8Async", first, 0, 3000, stream)
    call("cuMemFreeAsync", first, stream)
    assert make("cuMemAllocFromPoolAsync", 3000, pool, 0) != first
    assert make("cuMemAllocFromPoolAsync", 3000, pool, stream) == first
    assert first % 256 == 0
    assert np.isnan(download(first, 750, stream=stream)).all()
    assert (statistics() - before).live_bytes == 6000


def test_pool_memory_is_not_there_for_an_unordered_stream(stream, refused):
    refused(700, "outside every live allocation", read, make("cuMemAllocFromPoolAsync", 4, new_pool(), stream))


def test_the_capacity_and_the_bounds_of_copies(number, refused, monkeypatch):
    refused(1, "not inside an allocation", download, number, 2)
    monkeypatch.setenv("CUDA_STAND_IN_MEMORY", "1000")
    refused(2, "1001 bytes are wanted", make, "cuMemAlloc_v2", 1001)


@pytest.mark.parametrize("form", ["", "_v2"])
def test_graph_replay_with_an_updated_node(append_digit, number, stream, form, refused):
    before = statistics()
    call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
    launch(append_digit, number, 1, stream=stream)
    launch(append_digit, number, 2, stream=stream)
    node = last_captured_node(stream)
    graph = end_capture(stream)
    executable = make("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", executable, stream)
    update_node(executable, node, append_digit, number, 3, form=form)
    call("cuGraphLaunch", executable, stream)
    assert read(number, stream) == 1213
    used = statistics() - before
    assert (used.kernel_launches, used.kernels_run, used.graph_launches, used.node_updates) == (0, 4, 2, 1)
    call("cuGraphDestroy", graph)
    refused(1, "not a live graph", update_node, executable, node, append_digit, number, 3)


def test_a_graph_is_updated_only_by_one_of_its_shape(append_digit, number, stream, refused):
    def capture(*digits):
        call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
        for digit in digits:
            launch(append_digit, number, digit, stream=stream)
        return end_capture(stream)

    executable, outcome = make("cuGraphInstantiateWithFlags", capture(1, 2), 0), np.zeros(3, np.int64)
    call("cuGraphExecUpdate_v2", executable, capture(3, 4), outcome)
    refused(910, "differ in shape", call, "cuGraphExecUpdate_v2", executable, capture(5), outcome)
    call("cuGraphLaunch", executable, 0)
    assert read(number) == 34


def test_a_graph_needs_its_modules(stream, refused):
    module = make("cuModuleLoadData", compile_image('extern "C" __global__ void nothing() {}'))
    call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
    launch(make("cuModuleGetFunction", module, b"nothing"), stream=stream)
    executable = make("cuGraphInstantiateWithFlags", end_capture(stream), 0)
    call("cuModuleUnload", module)
    refused(400, "not a live function", call, "cuGraphLaunch", executable, stream)


def test_a_fork_of_a_capture_must_be_joined(append_digit, number, stream, refused):
    def capture(joins):
        side = make("cuStreamCreate", NON_BLOCKING)
        call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
        launch(append_digit, number, 1, stream=stream)
        order(stream, side)
        launch(append_digit, number, 2, stream=side)
        if joins:
            order(side, stream)
        return end_capture(stream)

    refused(904, "not joined", capture, joins=False)
    call("cuGraphLaunch", make("cuGraphInstantiateWithFlags", capture(joins=True), 0), 0)
    assert read(number) == 12


def test_calls_that_spoil_a_capture(number, refused):
    stream = make("cuStreamCreate", BLOCKING)
    for code, reason, *offence in [
        (900, "not allowed during a capture", make, "cuMemAlloc_v2", 4),
        (900, "is capturing", call, "cuStreamSynchronize", stream),
        (900, "pageable", read, number, stream),
        (906, "legacy stream", read, number),
    ]:
        call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
        refused(code, reason, *offence)
        refused(901, "invalidated", end_capture, stream)


def test_each_thread_needs_a_context_and_may_then_share_the_device(append_digit, refused):
    context = make("cuCtxGetCurrent")

    def work(digit):
        call("cuCtxSetCurrent", context)
        per_thread = 2
        number = upload(np.zeros(1, np.int32), per_thread)
        for _ in range(5):
            launch(append_digit, number, digit, stream=per_thread)
        return read(number, per_thread)

    with ThreadPoolExecutor(4) as pool:
        refused(201, "no current context", pool.submit(make, "cuMemAlloc_v2", 4).result)
        assert list(pool.map(work, range(10))) == [11111 * digit for digit in range(10)]


def test_a_planned_failure_happens_once(refused):
    fail_call("cuDriverGetVersion", 999, nth=2)
    call("cuDriverGetVersion", byref(c_int()))
    refused(999, "", make, "cuDriverGetVersion")
    assert make("cuDriverGetVersion") // 1000 == 13


def run_child(script, **variables):
    prologue = "from ctypes import *; cuda = CDLL('libcuda.so.1'); p = c_void_p()\n"
    return subprocess.run([sys.executable, "-c", prologue + script], env=os.environ | variables).returncode


def test_a_child_process_may_find_no_device():
    assert run_child("raise SystemExit(cuda.cuInit(0))") == 0
    assert run_child("raise SystemExit(cuda.cuInit(0))", CUDA_STAND_IN_NO_DEVICE="1") == 100


def test_the_host_cannot_read_device_memory():
    script = """
import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
cuda.cuInit(0); cuda.cuDevicePrimaryCtxRetain(byref(p), 0); cuda.cuCtxSetCurrent(p)
assert cuda.cuMemAlloc_v2(byref(p), c_size_t(4)) == 0
string_at(p, 4)"""
    assert run_child(script) == -signal.SIGSEGV
