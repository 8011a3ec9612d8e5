"""A small model with every kind of kernel, and C programs around exports."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import zimt

STRICT = ("-O1", "-Wall", "-Wextra", "-Werror")
_rng = np.random.default_rng(0)
TABLE, WIDE, NARROW = (_rng.standard_normal(shape, np.float32) / 4 for shape in [(50, 48), (48, 150), (150, 48)])


def network(ids, gain):
    x = TABLE[ids] * gain
    scores = x @ x.transpose(0, 2, 1)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    x = x + (weights / weights.sum(-1, keepdims=True)) @ x
    x = np.tanh(x @ WIDE) @ NARROW
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return x @ TABLE.T, np.sort(np.cumsum(ids, axis=1) % 7)


def compile_network(**options):
    return zimt.compile(network, inputs=["i64[batch, seq]", "f32[48]"], shapes={"seq": (1, 300)}, **options)


def network_inputs(batch, seq):
    rng = np.random.default_rng([batch, seq])
    return rng.integers(0, 50, (batch, seq)), rng.uniform(0.5, 1.5, 48).astype(np.float32)


def needs(*programs):
    missing = [program for program in programs if shutil.which(program) is None]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not installed")


def run(*command, cwd=None, status=0):
    finished = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def write_cases(folder, cases):
    """For tests/export/host.c, from pairs of the inputs and the first output."""
    paths = [folder / f"case{number}" for number in range(len(cases))]
    for path, (inputs, expected) in zip(paths, cases, strict=True):
        arrays = [part for x in inputs for part in (np.array(x.shape, np.int64), x)]
        path.write_bytes(b"".join(array.tobytes() for array in [*arrays, expected]))
    return paths


def network_cases(folder):
    inputs = [network_inputs(*sizes) for sizes in [(1, 1), (3, 17), (0, 5), (2, 130)]]
    return write_cases(folder, [(given, network(*given)[0]) for given in inputs])


def build_host(export, *flags, cc="cc"):
    """From the sources if the export has them, so that the flags reach every kernel."""
    code = sorted((export / "src").glob("*.c")) or [export / "libmodel.a"]
    host = Path(__file__).with_name("export") / "host.c"
    run(cc, *STRICT, *flags, f"-I{export}", host, *code, "-lm", "-pthread", "-o", export.parent / "host", cwd=export)
    return export.parent / "host"
