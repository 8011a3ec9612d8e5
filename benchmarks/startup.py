"""Starting a model in a fresh process, its memory, and ahead-of-time exports."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.models import USUAL, Case, title_of
from benchmarks.suite import Suite
from benchmarks.zoo import feed_for, path_of
from zimt.cli.display import duration, say, show_table, size_in_bytes
from zimt.cli.engines import LOADERS, Feed
from zimt.cli.racing import Call, race
from zimt.cli.workers import start_workers

ENGINES = ("onnxruntime", "zimt")
_STARTS, _RUNS_FOR_MEMORY = 3, 3
_SOAK_CALLS = 10_000
_EXPORT_SIZES = (1, 16), (1, 128), (8, 128)


def run(suite: Suite) -> None:
    largest = {name: (name, sizes) for name, sizes in USUAL if "past" not in sizes} | {
        "piper": ("piper", {"tokens": 65})
    }
    rows = [_starts(suite, case) for case in largest.values() if suite.wants(f"start {case[0]}")]
    if rows:
        say("\nIn a fresh process, imports included", style="bold")
        show_table(
            ("model", "ONNX Runtime loads", "zimt compiles", "from its cache", "peak RSS: ONNX Runtime", "zimt"), rows
        )
    if suite.wants("export minilm"):
        _exports(suite)
    if suite.wants(case := "soak minilm"):
        suite.figures[case] = early, late = suite.workers["zimt"].call(_soak, path_of("minilm"), suite.threads)
        shown = f"{size_in_bytes(early)} and {size_in_bytes(late)}"
        say(f"RSS after {_SOAK_CALLS // 10} and {_SOAK_CALLS} calls of changing size: {shown}")


def _in_fresh_processes(suite: Suite, function: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    figures = []
    for _ in range(min(suite.rounds, _STARTS)):
        with start_workers(["fresh"], suite.threads) as workers:
            figures.append(workers["fresh"].call(function, *arguments))
    return {name: median(figure[name] for figure in figures) for name in figures[0]}


def _starts(suite: Suite, case: Case) -> list[str]:
    name, sizes = case
    start = partial(_in_fresh_processes, suite, _start, path_of(name), suite.threads, feed_for(name, **sizes))
    with tempfile.TemporaryDirectory() as cache:
        with start_workers(["filler"], suite.threads) as workers:
            workers["filler"].call(_start, path_of(name), suite.threads, feed_for(name), "zimt", cache)
        os.sync()  # or writing the entry back would slow what is timed
        peer, cached, cold = start("onnxruntime", None), start("zimt", cache), start("zimt", None)
    suite.figures[f"start {name}"] = {"onnxruntime": peer, "cold": cold, "cached": cached}
    peaks = (size_in_bytes(int(figure["peak_bytes"])) for figure in (peer, cold))
    return [title_of(case), *(duration(figure["load"]) for figure in (peer, cold, cached)), *peaks]


def _start(path: str, threads: int, feed: Feed, engine: str, cache: str | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["ZIMT_CACHE_DIR"] = cache or empty
        start = time.perf_counter()
        run_model = LOADERS[engine](path, threads)
        loading = time.perf_counter() - start
    for _ in range(_RUNS_FOR_MEMORY):
        run_model(feed)
    return {"load": loading, "peak_bytes": _memory("VmHWM")}


def _memory(field: str) -> int:
    """getrusage would count the parent's memory at the time of the fork."""
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def _soak(path: str, threads: int) -> tuple[int, int]:
    run_model, generator, early = LOADERS["zimt"](path, threads), np.random.default_rng(0), 0
    for call in range(_SOAK_CALLS):
        run_model(feed_for("minilm", *generator.integers(1, (5, 41))))
        early = _memory("VmRSS") if call == _SOAK_CALLS // 10 else early
    return early, _memory("VmRSS")


def _exports(suite: Suite) -> None:
    with tempfile.TemporaryDirectory() as root:
        lines, folders = [], {target: Path(root, target) for target in ("cpu", "c")}
        for target, folder in folders.items():
            command = [sys.executable, "-m", "zimt", "compile", path_of("minilm"), "-o", folder, "--target", target]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            figures = {"export": time.perf_counter() - start, "code_bytes": (folder / "libmodel.so").stat().st_size}
            suite.figures[f"export {target}"] = figures = figures | _in_fresh_processes(suite, _load, folder)
            lines.append(
                (
                    target,
                    duration(figures["export"]),
                    size_in_bytes(int(figures["code_bytes"])),
                    duration(figures["load"]),
                )
            )
        say("\nMiniLM ahead of time", style="bold")
        show_table(("target", "zimt compile", "shared library", "zimt_runtime.load"), lines)
        with start_workers(["jit", *folders], suite.threads) as workers:
            lines = []
            for sizes in _EXPORT_SIZES:
                calls = partial(_export_calls, path_of("minilm"), folders, suite.threads, feed_for("minilm", *sizes))
                seconds = [outcome.seconds for outcome in race(workers, calls, suite.rounds, 1e-6).values()]
                suite.figures[f"export minilm {sizes}"] = seconds
                lines.append(("{}x{}".format(*sizes), *map(duration, seconds)))
        show_table(("MiniLM", "in process", "export, from C", "C source export, from C"), lines)


def _load(folder: Path) -> dict[str, float]:
    import zimt_runtime

    start = time.perf_counter()
    zimt_runtime.load(folder)
    return {"load": time.perf_counter() - start}


def _export_calls(path: str, folders: dict[str, Path], threads: int, feed: Feed, engine: str) -> list[Call]:
    """An export is called through its C API, with its own thread pool and allocator."""
    if engine == "jit":
        return [partial(LOADERS["zimt"](path, threads), feed)]
    from zimt_runtime.native import ffi, lib
    from zimt_runtime.signature import dtype_code

    library, model = lib.dlopen(bytes(folders[engine] / "libmodel.so"), os.RTLD_NOW), ffi.new("void **")
    open_model, run_model = (
        ffi.cast("int64_t(*)(void *, void *, void *, void *)", lib.dlsym(library, name))
        for name in (b"model_open", b"model_run")
    )
    context = ffi.new("zimt_context *", [ffi.sizeof("zimt_context"), threads])
    assert open_model(model, ffi.new("char[]", bytes(folders[engine] / "model.weights")), context, ffi.NULL) == 0
    arrays = [*feed.values(), np.empty((*feed["input_ids"].shape, 384), np.float32)]
    sizes = [ffi.new("int64_t[]", x.shape) for x in arrays]
    tensors = ffi.new(
        "zimt_tensor[]",
        [(ffi.from_buffer(x), n, ffi.NULL, dtype_code(x.dtype), x.ndim) for x, n in zip(arrays, sizes, strict=True)],
    )

    def call(kept: object = sizes) -> Any:
        assert run_model(model[0], tensors, tensors + len(feed), ffi.NULL) == 0
        return arrays[-1]

    return [call]
