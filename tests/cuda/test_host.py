"""What the host asks of the driver: graphs, copies, memory and faults."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuda_stand_in
import zimt
import zimt_runtime
from cli_helpers import save_model
from compile_helpers import assert_near
from export_helpers import STRICT, build_host, compile_network, network, network_cases, network_inputs, run
from zimt_runtime.errors import DeviceError

X = np.arange(12, dtype=np.float32).reshape(3, 4)
OUT_OF_MEMORY, UNKNOWN_ERROR, BLAS_FAILED = 2, 999, 13


def on_gpu(function, **options):
    return zimt.jit(function, target="cuda", **options)


def check_network(model, *sizes):
    inputs = network_inputs(*sizes)
    for ours, theirs in zip(model(*inputs), network(*inputs), strict=True):
        assert_near(ours, theirs, 1e-5)


@pytest.fixture(scope="module")
def graph_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "network.zir"
    zimt.save_graph(network, path, ["i64[batch, seq]", "f32[48]"])
    return path


def test_repeated_shapes_replay_one_graph_and_copy_no_weights(graph_file, since):
    model = zimt.compile(graph_file, target="cuda")
    for _ in range(6):  # until the pool gives addresses that it has given before
        check_network(model, 2, 9)
    assert since().instantiations >= 1
    check_network(model, 2, 9)
    counted = since()
    assert (counted.graph_launches, counted.kernel_launches, counted.captures) == (1, 0, 0)
    assert counted.bytes_to_device == sum(x.nbytes for x in network_inputs(2, 9))
    for sizes in (3, 20), (2, 9), (3, 20), (3, 20), (2, 10), (2, 9):
        check_network(model, *sizes)


@pytest.mark.parametrize(
    "function",
    [lambda x: np.sort(x[x > 3]) * 2, lambda x: zimt.while_loop(lambda y: y.sum() < 500, lambda y: y * 2, x)],
)
def test_what_depends_on_data_is_never_replayed(function, since):
    compiled = on_gpu(function)
    for scale in 1, 1, 1, 0.5:
        assert_near(compiled(X * scale), function(X * scale))
    assert since().captures == 0


def test_scalars_travel_together_and_need_no_waiting(since):
    compiled = on_gpu(lambda x, a, b, n: x[:n] * a + b)
    compiled(X, 1.0, 2.0, 1)
    since()
    assert_near(compiled(X, 3.0, 4.0, 2), X[:2] * 3 + 4)
    counted = since()
    assert (counted.copies_to_device, counted.copies_to_host, counted.synchronisations) == (2, 1, 1)


def test_only_the_elements_of_a_strided_input_travel(since):
    def bump(x):
        x += 1

    whole = np.zeros((1000, 1000), np.float32)
    on_gpu(bump)(whole[::-2, 7])
    assert since().bytes_to_device == 2000
    assert (whole.sum(), whole[1::2, 7].sum()) == (500, 500)


def test_tf32_only_when_asked(since):
    a = np.full((16, 16), 1 + 2**-20, np.float32)
    assert on_gpu(np.matmul)(a, np.eye(16, dtype=np.float32))[0, 0] == a[0, 0]
    assert set(since().matmuls) == {"32F"}
    assert on_gpu(np.matmul, precision="tf32")(a, np.eye(16, dtype=np.float32))[0, 0] == 1
    assert set(since().matmuls) == {"32F_FAST_TF32"}


def test_a_dropped_model_leaves_nothing_on_the_gpu(graph_file, since):
    check_network(zimt.compile(graph_file, target="cuda"), 1, 9)  # the driver's own pools and handles
    gc.collect(), since()
    model = zimt.compile(graph_file, target="cuda")
    for seq in [*range(1, 80), 9, 9, 9]:
        model(*network_inputs(1, seq)), model(*network_inputs(1, seq))
    with pytest.raises(zimt.ZimtError, match="index 50 is out of range"):
        model([[50]], np.ones(48, np.float32))
    del model
    gc.collect()
    counted = since()
    assert (counted.live_allocations, counted.live_objects, counted.refused_calls) == (0, {}, 0)


def test_a_failure_of_any_call_is_reported_and_the_model_goes_on(graph_file, since):
    def three_runs():
        model = zimt.compile(graph_file, target="cuda")
        for _ in range(3):
            check_network(model, 2, 9)
        return model

    three_runs()
    gc.collect(), since()
    model = three_runs()
    used = set(since().calls) - {"cuCtxPopCurrent"}
    assert {"cuGraphLaunch", "cublasLtMatmul", "cuMemFreeAsync", "cuModuleLoadData"} <= used
    for function in sorted(used):
        cuda_stand_in.fail_call(function, BLAS_FAILED if function.startswith("cublas") else UNKNOWN_ERROR)
        with pytest.raises(DeviceError, match=f"{function}|allocating"):
            three_runs()
        cuda_stand_in.recover()
        gc.collect()
        check_network(model, 2, 9)


def test_running_out_of_memory(since):
    compiled = on_gpu(lambda x, n: np.tile(x, (n, 1)).cumsum(0)[-1])
    assert compiled(X, 2)[0] == 24
    with pytest.raises(MemoryError, match="could not allocate"):
        compiled(X, 1 << 40)
    cuda_stand_in.fail_call("cuMemAllocFromPoolAsync", OUT_OF_MEMORY)
    assert compiled(X, 3)[0] == 36  # once the pools have given their idle memory back


def test_threads_share_a_model(graph_file):
    model = zimt.compile(graph_file, target="cuda")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda number: check_network(model, 1 + number % 2, 9), range(40))) == [None] * 40


def test_a_machine_without_a_gpu_says_so_and_still_exports(tmp_path, monkeypatch, since):
    monkeypatch.setenv("CUDA_STAND_IN_NO_DEVICE", "1")
    zimt_command, model = (sys.executable, "-m", "zimt"), save_model(tmp_path / "m.onnx")
    assert "for sm_90" in run(*zimt_command, "compile", model, "-o", tmp_path / "out", "--target", "cuda")
    for arguments in [model, "--target", "cuda"], [tmp_path / "out"]:
        assert "zimt: error: there is no usable NVIDIA GPU" in run(*zimt_command, "run", *arguments, status=1)


def test_nvidias_own_compiler_exports_for_a_machine_without_a_driver(tmp_path, monkeypatch, since):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    arguments = save_model(tmp_path / "m.onnx"), "-o", tmp_path / "out", "--target", "cuda", "--arch", "sm_80,sm_90"
    run(sys.executable, "-m", "zimt", "compile", *arguments)
    machines = [run("readelf", "-h", tmp_path / f"out/src/kernels_{arch}.cubin") for arch in ("sm_80", "sm_90")]
    assert all("NVIDIA CUDA" in header for header in machines)
    if "libcuda.so.1" not in run("/sbin/ldconfig", "-p"):
        run("make", cwd=tmp_path / "out")
        assert "there is no NVIDIA driver on this machine" in run("./main", cwd=tmp_path / "out", status=1)


def test_an_export_runs_from_c_and_from_python(tmp_path):
    compile_network().export(tmp_path / "out", target="cuda", arch="sm_80,sm_90")
    assert "Computes " in (tmp_path / "out/src/kernels.cu").read_text()
    check_network(zimt_runtime.load(tmp_path / "out"), 3, 17)
    run("make", "libraries", "main", f"CFLAGS={' '.join(STRICT)}", cwd=tmp_path / "out")
    assert run("./main", "batch=2", cwd=tmp_path / "out").startswith("output0: [2, 4, 50]")
    check_network(zimt_runtime.load(tmp_path / "out"), 1, 5)
    host = build_host(tmp_path / "out", "-fsanitize=undefined", "-fno-sanitize-recover=all")
    assert " serial\n" in run(host, tmp_path / "out/model.weights", *network_cases(tmp_path))


def test_an_export_for_another_gpu_says_so(tmp_path, since):
    zimt.compile(lambda x: x + 1, inputs=["f32[n]"]).export(tmp_path, target="cuda", arch="sm_80")
    with pytest.raises(DeviceError, match="compiled for another GPU"):
        zimt_runtime.load(tmp_path)
