"""Maps, reductions, scans and sorts, at the sizes where a schedule changes its path."""

import numpy as np
import pytest

from compile_helpers import assert_near, compile_call, graph_of, on_each_machine
from tracing_helpers import floats
from zimt.codegen.native import assembly
from zimt.driver.pipeline import lower_all, partition
from zimt.kernel.target import cpu_target
from zimt.schedules.cpu import columns, traffic

SHAPES = [(0, 5), (1, 1), (3, 15), (2, 64), (17, 65), (130, 259), (2, 70_001), (70_001, 2), (600, 1100)]


def softmax(x, axis):
    weights = np.exp(x * 2 + np.abs(x) - np.max(x * 2 + np.abs(x), axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True), weights.sum(axis)


FUNCTIONS = {
    "rows": lambda x, y: softmax(x + y, 1),
    "columns": lambda x, y: softmax(x + y, 0),
    "everything": lambda x, y: (x / np.abs(y).sum(), np.argmax(x, 1), (x > 2).any(0)),
    "apart": lambda x, y: (np.stack([x, y]).transpose(0, 2, 1).copy().var((0, 2)),),
    "transposed": lambda x, y: (np.maximum(x, y.reshape(y.shape[::-1]).T) + 1, np.ascontiguousarray((x > 0).T)),
    "rolled": lambda x, y: (np.roll(x, 1, 1) - np.tanh(np.roll(y, -1, 0)) + x[:, ::-1],),
    "scans": lambda x, y: (np.cumsum(np.abs(x), 1), np.cumsum(np.abs(y), 0), np.maximum.accumulate(x, 1)),
    "sorts": lambda x, y: (np.sort(x, 1), np.argsort(x.round(1), 1, kind="stable")),
    "wide sorts": lambda x, y: (np.argsort(x.astype(np.float64).round(1), 0, kind="stable"),),
}


@on_each_machine
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("large", [False, True])
def test_sizes(options, name, large, monkeypatch):
    if large:
        monkeypatch.setattr(traffic, "_LARGE_BYTES", 1)
        monkeypatch.setattr(columns, "_KEPT_BYTES", 200_000)
    function = FUNCTIONS[name]
    run = compile_call(function, options, floats(5, 6), floats(5, 6))
    for shape in SHAPES[name in ("columns", "apart") :]:
        x, y = floats(*shape), floats(*shape, seed=1)
        exact = function(x, y) if "sorts" in name else function(x.astype(np.float64), y.astype(np.float64))
        for actual, expected in zip(run(x, y), exact, strict=True):
            assert_near(actual, expected.astype(actual.dtype))


NARROW = {
    "unit vectors": lambda p: (p / np.sqrt((p * p).sum(1, keepdims=True)),),
    "components": lambda p: (np.stack([p[:, 1], -p[:, 0], p[:, -1] * 2], 1), p.mean(0), p.argmax(1)),
    "pairs": lambda p: (((p[:50, None] - p) * np.exp(-((p[:50, None] - p) ** 2).sum(2))[..., None]).sum(1),),
    "in place": lambda p: (np.subtract(p, p.max(1, keepdims=True), out=p),),
}


@on_each_machine
@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("width", [2, 3, 4])
def test_a_bucket_for_narrow_rows_leaves_other_sizes_right(options, name, width):
    run = compile_call(NARROW[name], options, floats(600, width))
    for shape in (1003, width), (1, width), (37, 5), (64, 5 - width // 2):
        ours, theirs = floats(*shape), floats(*shape)
        for actual, expected in zip((*run(ours), ours), (*NARROW[name](theirs), theirs), strict=True):
            assert_near(actual, expected, 1e-5)


def test_arm_code_uses_neon():
    def block(x, w):
        return softmax(x @ w, 1)[0] @ np.tanh(w), np.sort(x.T), x.astype(np.float16).sum(0)

    target = cpu_target("aarch64")
    (module,) = lower_all(partition(graph_of(block, "f32[n, d]", "f32[d, d]")), {"entry": target}).modules
    code = assembly(module, target)
    assert "fmla\tv" in code
    assert "fmaf" not in code
