import pytest

import cuda_stand_in
from cuda_stand_in.calls import CallError, call, make


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """A current context, in which every kernel must also compile with the real NVRTC."""
    monkeypatch.setenv("CUDA_STAND_IN_REAL_NVRTC", "1")
    monkeypatch.delenv("CUDA_STAND_IN_ARCH", raising=False)
    try:
        cuda_stand_in.install()
    except cuda_stand_in.AlreadyLoadedError as error:
        pytest.skip(str(error))
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 0))
    yield
    cuda_stand_in.recover()
    make("cuCtxPopCurrent_v2")
    call("cuDevicePrimaryCtxRelease_v2", 0)


@pytest.fixture
def refused(capfd):
    """Checks that a call fails with a code, and says why on stderr."""

    def check(code, reason, function, *arguments, **keywords):
        with pytest.raises(CallError) as error:
            function(*arguments, **keywords)
        assert error.value.code == code
        assert reason in capfd.readouterr().err

    return check
