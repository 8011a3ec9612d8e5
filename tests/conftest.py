"""`--target` runs the whole suite on one back end, by making it the default."""

import gc
import os
import tempfile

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
_SEED_STEP = 5  # on the targets that wait for a C compiler


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", choices=["cpu", "c", "cuda"], help="the back end to test")
    parser.addoption("--all-cases", action="store_true", help="run every seed and ONNX node case on any target")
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


def pytest_collection_modifyitems(config, items):
    def seed_of(item):
        seed = item.callspec.params.get("seed") if hasattr(item, "callspec") else None
        return seed if isinstance(seed, int) else 0

    if config.option.target != "cpu" and not config.option.all_cases:
        items[:] = [item for item in items if seed_of(item) % _SEED_STEP == 0]
    gc.freeze()  # compiling makes much garbage, and collecting it should not walk every test


def pytest_runtest_setup(item):
    options = item.config.option
    if options.target == "cuda" and not options.hardware and item.get_closest_marker("too_large_to_emulate"):
        pytest.skip("the stand-in would take minutes")
