"""`--target` runs the whole suite on one back end, by making it the default."""

import gc
import os
import tempfile
from itertools import groupby

import pytest

import cuda_stand_in
import zimt

# These name the targets that they test, or compile nothing.
_FOR_ANY_TARGET = (
    *("tests/cli", "tests/codegen", "tests/cuda", "tests/cuda_stand_in", "tests/graph", "tests/shapes"),
    *("tests/export/test_c_programs.py", "tests/export/test_publishing.py", "tests/export/test_stored.py"),
    *("tests/test_examples.py", "tests/test_layers.py", "tests/test_packaging.py"),
    *("tests/analysis", "tests/checking"),
)
# These are about the CPU's threads and memory, or the accuracy of its vector code.
_ON_THE_CPU = ("tests/kernel", "tests/runtime")
_SEED_STEP, _LONG_TABLE = 5, 40
_TABLE_STEPS = {"c": 3, "cuda": 5}  # odd, so that a sample of a product of parameters has some of each


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", choices=["cpu", "c", "cuda"], help="the back end to test")
    parser.addoption("--all-cases", action="store_true", help="run every seed and every case of a table on any target")
    parser.addoption("--hardware", action="store_true", help="run CUDA code on the GPU, not on the stand-in")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="zimt-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["ZIMT_CACHE_DIR"] = cache.name
    for function in zimt.jit, zimt.compile:
        function.__kwdefaults__["target"] = config.option.target
    if not config.option.hardware:
        cuda_stand_in.install()


def pytest_ignore_collect(collection_path, config):
    skipped = {"cpu": (), "c": _FOR_ANY_TARGET, "cuda": (*_FOR_ANY_TARGET, *_ON_THE_CPU)}[config.option.target]
    name = os.path.relpath(collection_path, config.rootpath)
    return (name in skipped and not (config.option.hardware and name == "tests/cuda")) or None


def _step_through(cases, options):
    """Every test runs on every target. Those that wait for a C compiler take a sample of its seeds or its table."""
    if len(cases) >= _SEED_STEP and cases[0].callspec.params.keys() == {"seed"}:
        return _SEED_STEP
    return _TABLE_STEPS[options.target] if len(cases) >= _LONG_TABLE and not options.hardware else 1


def pytest_collection_modifyitems(config, items):
    options = config.option
    if options.target != "cpu" and not options.all_cases:
        by_test = [list(cases) for _, cases in groupby(items, lambda item: item.nodeid.partition("[")[0])]
        items[:] = [item for cases in by_test for item in cases[:: _step_through(cases, options)]]
    gc.freeze()  # compiling makes much garbage, and collecting it should not walk every test


def pytest_runtest_setup(item):
    options = item.config.option
    if options.target == "cuda" and not options.hardware and item.get_closest_marker("too_large_to_emulate"):
        pytest.skip("the stand-in would take minutes")
