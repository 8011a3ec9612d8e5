"""Small models that compilers tend to get wrong. Each folder's about.txt says what it probes."""

from pathlib import Path

import numpy as np
import pytest

from onnx_helpers import assert_close, load

FOLDERS = sorted((Path(__file__).parents[2] / "data" / "onnx").iterdir())


def arrays(case, prefix):
    return {key.removeprefix(prefix): case[key] for key in sorted(case) if key.startswith(prefix)}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_case(folder):
    run = load(folder / "model.onnx")
    files = sorted(folder.glob("case*.npz"))
    assert files
    for file in files:
        with np.load(file) as case:
            results = dict(sorted(run(arrays(case, "in:")).items()))
            assert_close(results, arrays(case, "out:"), float(case["rtol"]), float(case["atol"]))
