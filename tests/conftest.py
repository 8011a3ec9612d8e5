"""`--target` runs the whole suite on one back end, by making it the default."""

import os
import tempfile

import cuda_stand_in
import zimt


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", choices=["cpu", "c", "cuda"], help="the back end to test")
    parser.addoption("--hardware", action="store_true", help="run CUDA code on the GPU, not on the stand-in")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="zimt-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["ZIMT_CACHE_DIR"] = cache.name
    for function in zimt.jit, zimt.compile:
        function.__kwdefaults__["target"] = config.option.target
    if not config.option.hardware:
        cuda_stand_in.install()
