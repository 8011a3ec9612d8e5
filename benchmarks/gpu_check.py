"""`make gpu-check`: the tests on a real GPU, some under compute-sanitizer, and the benchmark, in one table."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from zimt.cli import exit_status
from zimt.cli.display import say, show_table
from zimt.errors import ZimtError
from zimt_runtime.nvidia import gpu_architecture

LOGS = Path("build/gpu-check")
_PYTEST = (sys.executable, "-m", "pytest", "-q", "--target", "cuda", "--hardware", "-p", "no:cacheprovider")
_SANITIZED = ("tests/cuda/test_kernels.py", "-k", "bucket or attention or scattered or integer_products")
_TEST_SECONDS, _BENCHMARK_SECONDS = 220, 240  # the sanitizers run beside the tests, so all ends within 8 minutes
_MOST_WORKERS = 12  # each has a context on the GPU

Line = Sequence[object]


def _start(name: str, seconds: int, *command: str) -> subprocess.Popen[bytes]:
    with (LOGS / f"{name}.log").open("wb") as log:
        return subprocess.Popen(["timeout", "--kill-after=5", str(seconds), *command], stdout=log, stderr=log)


def _finish(name: str, process: subprocess.Popen[bytes]) -> tuple[bool, list[str]]:
    status, lines = process.wait(), (LOGS / f"{name}.log").read_text(errors="replace").splitlines()
    timed_out = status in (124, 128 + signal.SIGKILL)
    return status == 0, [*lines, "ran out of time"] if timed_out else lines or ["printed nothing"]


def _test_lines() -> Iterator[Line]:
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    running = {"tests": _start("tests", _TEST_SECONDS, *_PYTEST, "-n", str(workers))}
    sanitizer = shutil.which("compute-sanitizer")
    for tool in ("memcheck", "racecheck") if sanitizer else ():
        command = str(sanitizer), "--tool", tool, "--error-exitcode", "1", *_PYTEST, *_SANITIZED
        running[tool] = _start(tool, _TEST_SECONDS, *command)
    for name, process in running.items():
        passed, lines = _finish(name, process)
        yield name, lines[-1].strip("= "), "no failure", passed
    if not sanitizer:
        yield "compute-sanitizer", "not installed", "no failure", False


def _benchmark_lines() -> Iterator[Line]:
    process = _start("benchmark", _BENCHMARK_SECONDS, sys.executable, "-m", "benchmarks.gpu")
    passed, lines = _finish("benchmark", process)
    yield from (json.loads(line) for line in lines if line.startswith('["'))
    if not passed:
        yield "benchmark", lines[-1], "runs to its end", False


def main() -> None:
    say(f"Checking the {gpu_architecture()} GPU. The logs go to {LOGS}.")
    LOGS.mkdir(parents=True, exist_ok=True)
    lines = [*_test_lines(), *_benchmark_lines()]
    verdicts = {True: "met", False: "MISSED", None: ""}
    show_table(("check", "result", "target", ""), [(*map(str, x[:3]), verdicts[x[3]]) for x in lines], text_columns=4)
    if missed := sum(line[3] is False for line in lines):
        raise ZimtError(f"{missed} of the checks missed their targets")


if __name__ == "__main__":
    sys.exit(exit_status(main))
