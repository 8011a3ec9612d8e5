"""An export in format version 1, which every later release must load."""

import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

import zimt_runtime
from export_helpers import run

STORED = Path(__file__).parents[1] / "data" / "format1"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="its kernels are for x86-64")


def test_a_stored_export_builds_and_runs(tmp_path):
    folder = shutil.copytree(STORED / "export", tmp_path / "export")
    run("make", "libraries", "CFLAGS=-O0", cwd=folder)
    model, case = zimt_runtime.load(folder), np.load(STORED / "export.npz")
    result, present = model(case["ids"], case["past"])
    np.testing.assert_allclose(result, case["result"], atol=1e-5)
    np.testing.assert_allclose(present, case["present"], atol=1e-5)

    state = model.state()
    state.write({"past": case["past"]})
    np.testing.assert_array_equal(state(case["ids"]), result)
    with pytest.raises(zimt_runtime.ZimtError, match="seq is 9, but this model takes at most 8"):
        model(np.zeros(9, np.int64), case["past"])
