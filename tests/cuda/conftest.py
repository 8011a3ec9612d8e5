import gc

import pytest

import cuda_stand_in


@pytest.fixture(autouse=True)
def checked_by_nvidias_compiler(monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_REAL_NVRTC", "1")


@pytest.fixture
def since(pytestconfig):
    """What the stand-in has counted since this was last called."""
    if pytestconfig.option.hardware:
        pytest.skip("this watches the stand-in")
    gc.collect()
    last = cuda_stand_in.statistics()

    def counted():
        nonlocal last
        before, last = last, cuda_stand_in.statistics()
        return last - before

    yield counted
    cuda_stand_in.recover()
