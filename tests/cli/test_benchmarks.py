import json
import subprocess
import sys

import pytest


def benchmarks(config, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--rounds", "1", *arguments]
    return subprocess.run(command, cwd=config.rootpath, capture_output=True, text=True)


def test_chosen_cases_are_raced_and_recorded(pytestconfig, tmp_path):
    cases = {"matmul": "a @ constant 4x2048x2048", "fused": "swiglu 4x768", "fields": "heat_step 1023x1025"}
    choices = [f"--case={case}" for case in cases.values()]
    result = benchmarks(pytestconfig, *choices, "--engines", "numpy,zimt", "--json", tmp_path / "figures.json")
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["limits"].keys() == {"flops", "read_bytes", "copy_bytes"}
    assert figures["suites"]["fused"][cases["fused"]]["bytes"] == 3 * 4 * 768 * 4
    for suite, case in cases.items():
        ours, theirs = (figures["suites"][suite][case][engine] for engine in ("zimt", "numpy"))
        assert ours["difference"] == pytest.approx(0, abs=1e-5)
        assert f"Over the fastest peer: {theirs['seconds'] / ours['seconds']:.2f}x" in result.stdout
