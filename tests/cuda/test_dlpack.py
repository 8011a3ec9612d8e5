"""GPU tensors of other libraries, and zimt's results in theirs. The stand-in runs a stream's work only when something
waits for it, so a missing order shows as wrong data."""

import ctypes
import gc
import weakref
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_void_p, py_object

import numpy as np
import pytest

import zimt
from cli_helpers import TABLE, save_model
from compile_helpers import assert_near
from cuda_stand_in.calls import call, download, make
from zimt_runtime.native import ffi, lib

X = np.arange(1200, dtype=np.float32).reshape(30, 40) / 100
NON_BLOCKING = 1

capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


def tensor_in(capsule):
    """The words of a DLTensor: its data, and then its device."""
    return (ctypes.c_int64 * 6).from_address(capsule_pointer(capsule, b"dltensor_versioned") + 32)


def wait(waiting, stream):
    event = make("cuEventCreate", 2)
    call("cuEventRecord", event, stream)
    call("cuStreamWaitEvent", waiting, event, 0)
    call("cuEventDestroy_v2", event)


class Tensor:
    """As CuPy's arrays are. NumPy makes the capsule, which is then pointed at the GPU."""

    def __init__(self, array, stream, offset=0):
        self.array, self.shape, self.stream = array, array.shape, stream
        self.address = make("cuMemAlloc_v2", array.nbytes + offset) + offset
        call("cuMemcpyHtoDAsync_v2", self.address, array.ravel("K"), array.nbytes, stream)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        if stream != -1:
            wait(stream, self.stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        tensor_in(capsule)[:2] = self.address, 2
        return capsule


class TableTensor(Tensor):
    """As torch's are: with a table of C functions, which tells the library's current stream."""

    current_stream = 0

    @CFUNCTYPE(c_int, py_object, c_void_p)
    def view(self, tensor):
        self.capsule = self.__dlpack__(stream=-1, max_version=(1, 0))
        ctypes.memmove(tensor, tensor_in(self.capsule), 48)
        return 0

    @CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
    def tell_stream(device_type, device_id, stream):
        stream[0] = TableTensor.current_stream
        return 0

    table = (c_void_p * 7)(1 | 3 << 32, 0, 0, 0, 0, ctypes.cast(view, c_void_p), ctypes.cast(tell_stream, c_void_p))
    name = b"dlpack_exchange_api"
    __dlpack_c_exchange_api__ = new_capsule(table, name, None)


@pytest.fixture
def stream(since):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 0))
    TableTensor.current_stream = make("cuStreamCreate", NON_BLOCKING)
    yield TableTensor.current_stream
    make("cuCtxPopCurrent_v2")


@pytest.mark.parametrize("kind", [Tensor, TableTensor])
def test_tensors_pass_without_copies_on_the_callers_stream(kind, stream, since):
    compiled = zimt.jit(lambda x: np.exp(x - x.mean(0)).cumsum(1), target="cuda")
    consumer = make("cuStreamCreate", NON_BLOCKING)
    inputs = [kind(X + number * X[::-1], stream) for number in range(4)]
    since()
    results = [compiled(x) for x in inputs]
    counted = since()
    assert (counted.copies_to_device, counted.copies_to_host, compiled.compilations) == (0, 0, 1)
    assert counted.graph_launches == 3 and counted.node_updates > 0
    assert counted.synchronisations == (0 if kind is TableTensor else 4)
    for x, result in zip(inputs, results, strict=True):
        words = tensor_in(capsule := result.__dlpack__(stream=consumer, max_version=(1, 0)))
        expected = np.exp(x.array - x.array.mean(0)).cumsum(1)
        assert words[1] == 2
        assert_near(download(words[0], X.shape, stream=consumer), expected)
        assert_near(np.asarray(result), expected)
        del capsule


def test_products_on_changing_tensors_are_not_captured_again(stream, since):
    compiled = zimt.jit(lambda x: np.tanh((x @ x.T).cumsum(1).cumsum(0)) @ x, target="cuda")
    for number in range(5):
        x = (X - number) / 100
        assert_near(np.asarray(compiled(TableTensor(x, stream))), np.tanh((x @ x.T).cumsum(1).cumsum(0)) @ x, 1e-5)
    assert since().instantiations == 1


def test_results_feed_later_calls_and_mix_with_host_values(stream):
    step = zimt.jit(lambda x, shift, scale: (x + shift) * scale, target="cuda")
    first = step(TableTensor(X, stream), X[0], 2.0)
    TableTensor.current_stream = other = make("cuStreamCreate", NON_BLOCKING)
    second = step(first, TableTensor(X[1], other), 0.5)
    del first
    assert (second.shape, second.dtype, repr(second)) == (X.shape, X.dtype, "<float32[30, 40] on the GPU>")
    assert_near(np.from_dlpack(second, device="cpu"), ((X + X[0]) * 2 + X[1]) * 0.5)
    assert_near(step(X, X[0], 1.0), X + X[0])
    assert step.compilations == 1


def test_a_results_memory_waits_for_its_consumer(stream, since):
    double = zimt.jit(lambda x: x * 2, target="cuda")
    x, consumer, copy = TableTensor(X, stream), make("cuStreamCreate", NON_BLOCKING), make("cuMemAlloc_v2", X.nbytes)
    since()
    capsule = double(x).__dlpack__(stream=consumer, max_version=(1, 0))
    call("cuMemcpyDtoDAsync_v2", copy, tensor_in(capsule)[0], X.nbytes, consumer)
    assert since().live_allocations == 1
    del capsule
    np.asarray(double(double(x)))  # in the same memory
    assert_near(download(copy, X.shape, stream=consumer), X * 2)
    gc.collect()
    assert since().live_allocations == -1


def test_the_bits_do_not_depend_on_where_a_tensor_lies(stream):
    normalise = zimt.jit(lambda x: x / x.sum(1, keepdims=True) + x.sum(0), target="cuda")
    aligned, shifted = (np.asarray(normalise(TableTensor(X, stream, offset))) for offset in (0, 4))
    np.testing.assert_array_equal(aligned, shifted)


def test_writes_reach_the_tensor_unless_the_call_fails(stream):
    def add_row(x, rows):
        x += x[rows].sum(0)

    compiled, x = zimt.jit(add_row, target="cuda"), TableTensor(X, stream)
    compiled(x, np.array([1]))
    with pytest.raises(zimt.ZimtError, match="index 30 is out of range"):
        compiled(x, np.array([30]))
    assert_near(download(x.address, X.shape, stream=stream), X + X[1])


def test_a_model_takes_other_dtypes_and_orders(stream):
    model = zimt.compile(lambda x: x.sum(1), inputs=["f32[n, 40]"], target="cuda")
    for array in X, np.asfortranarray(X), X.astype(np.float16):
        for kind in Tensor, TableTensor:
            result = model(kind(array, stream))
            assert result.__dlpack_device__() == (2, 0)
            assert_near(np.asarray(result), array.astype(np.float32).sum(1))
    with pytest.raises(zimt.ZimtError, match="axis 1 has size 30"):
        model(TableTensor(X.T.copy(), stream))
    assert_near(np.asarray(zimt.jit(lambda x: x + 1, target="cuda")(Tensor(X.T, stream))), X.T + 1)


def test_a_model_file_takes_gpu_tensors(stream, tmp_path):
    model = zimt.compile(save_model(tmp_path / "m.onnx"), target="cuda")
    ids = TableTensor(np.array([[4, 0]], np.int32), stream)
    hidden, lengths = model(ids, [[1, 1]], Tensor(np.ones(4, np.float32), stream))
    assert (np.asarray(hidden).tolist(), np.asarray(lengths).tolist()) == (TABLE[None, [4, 0]].tolist(), [2])


def test_cpu_code_refuses_gpu_tensors(stream):
    for compiled in zimt.jit(np.abs, target="cpu"), zimt.compile(lambda x: -x, inputs=["f32[n, m]"], target="cpu"):
        with pytest.raises(zimt.ZimtError, match=r"is on a GPU.*target='cuda'"):
            compiled(Tensor(X, stream))


@pytest.mark.parametrize("versioned", [False, True])
def test_numpy_reads_zimts_capsules(versioned):
    class Producer:
        def __dlpack__(self, **_):
            sizes, strides, capsules = ffi.new("int64_t[]", (40, 30)), ffi.new("int64_t[]", (1, 40)), []
            tensor = ffi.new("dlpack_tensor *", [ffi.from_buffer(X), 1, 0, 2, 2, 32, 1, sizes, strides, 0])
            assert lib.zimt_make_capsule(id(capsules), id(self), tensor, versioned)
            return capsules[0]

    alive = weakref.ref(producer := Producer())
    array = np.from_dlpack(producer)
    del producer
    assert alive() is not None and np.array_equal(array, X.T)
    del array
    assert alive() is None
