"""all-MiniLM-L6-v2, as published: time, cold start and memory."""

import re
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.suite import Suite
from zimt.cli.display import duration, say, show_table
from zimt.cli.engines import LOADERS, Feed, local_path, model_calls
from zimt.cli.workers import start_workers

ENGINES = ("onnxruntime", "openvino", "zimt")
_MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
_SIZES = {
    "MiniLM (batch x tokens)": ((1, 16), (1, 128), (8, 128), (1, 512)),
    "MiniLM at odd sizes": ((3, 37), (1, 200), (5, 77), (32, 9)),
}
_COLD_SIZE = (8, 128)
_COLD_STARTS = 3
_RUNS_FOR_MEMORY = 5
_START, _SEPARATOR, _WORDS = 101, 102, (1996, 29000)  # in BERT's vocabulary


def run(suite: Suite) -> None:
    for title, sizes in _SIZES.items():
        rows = []
        for batch, tokens in sizes:
            if suite.wants(case := f"minilm {batch}x{tokens}"):
                calls = partial(model_calls, _minilm(), suite.threads, sentences(batch, tokens))
                rows.append(suite.race(case, calls))
        suite.show(title, rows)
    if suite.wants(case := "minilm cold start and memory"):
        suite.figures[case] = figures = {engine: _cold_starts(suite, engine) for engine in suite.workers}
        say(f"\nMiniLM in a fresh process that runs only {_COLD_SIZE[0]}x{_COLD_SIZE[1]}", style="bold")
        lines = [
            (engine, duration(figure["load"]), duration(figure["first_run"]), f"{figure['peak_bytes'] / 2**20:.0f} MiB")
            for engine, figure in figures.items()
        ]
        show_table(("engine", "import and load", "first run", "peak RSS"), lines)


@cache
def _minilm() -> str:
    return local_path(_MINILM)


def sentences(batch: int, tokens: int) -> Feed:
    """The first sentence is full; the others are padded from a random length on."""
    generator = np.random.default_rng(0)
    lengths = generator.integers((tokens + 1) // 2, tokens, (batch, 1), endpoint=True)
    lengths[0] = tokens
    positions = np.arange(tokens)
    words = generator.integers(*_WORDS, (batch, tokens))
    mask = positions < lengths
    ids = np.select([positions == 0, positions == lengths - 1, mask], [_START, _SEPARATOR, words])
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def _cold_starts(suite: Suite, engine: str) -> dict[str, float]:
    starts = []
    for _ in range(min(suite.rounds, _COLD_STARTS)):
        with start_workers([engine], suite.threads) as workers:
            starts.append(workers[engine].call(_cold_start, engine, _minilm(), suite.threads))
    return {name: median(start[name] for start in starts) for name in starts[0]}


def _cold_start(engine: str, path: str, threads: int) -> dict[str, float]:
    feed = sentences(*_COLD_SIZE)
    start = time.perf_counter()
    run_model = LOADERS[engine](path, threads)
    loaded = time.perf_counter()
    run_model(feed)
    finished = time.perf_counter()
    for _ in range(_RUNS_FOR_MEMORY):
        run_model(feed)
    # getrusage would count the parent's memory at the time of the fork.
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"load": loaded - start, "first_run": finished - loaded, "peak_bytes": int(peak_kib) * 1024}
