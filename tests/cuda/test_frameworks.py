"""torch and CuPy themselves, on a real GPU."""

import numpy as np
import pytest

import zimt
from compile_helpers import assert_near

X = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)


@pytest.fixture(autouse=True)
def on_hardware(pytestconfig):
    if not pytestconfig.option.hardware:
        pytest.skip("this needs a GPU")


def centred(x):
    return x - x.mean(1, keepdims=True)


def test_torch_on_a_side_stream():
    torch = pytest.importorskip("torch")
    compiled = zimt.jit(centred, target="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.from_numpy(X).cuda()
        for _ in range(3):
            late = x.clone()
            for _ in range(200):  # keeps the stream busy, so that a missing order would show
                late += 1
            result = torch.from_dlpack(compiled(late.T))
            late.zero_()
            assert_near((result * 2).cpu().numpy(), centred(X.T) * 2, 1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "bool", "int64"])
def test_torch_dtypes(dtype):
    torch = pytest.importorskip("torch")
    x = (torch.from_numpy(X).cuda() > 0).to(getattr(torch, dtype))
    assert torch.equal(torch.from_dlpack(zimt.jit(lambda x: x[::-1].copy(), target="cuda")(x)), x.flip(0))


def test_cupy_on_a_side_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        late = cupy.asarray(X)
        for _ in range(200):
            late += 1
        result = cupy.from_dlpack(zimt.jit(centred, target="cuda")(late))
        late.fill(0)
        assert_near(cupy.asnumpy(result), centred(X), 1e-3)
