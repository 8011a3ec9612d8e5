"""Runs the node cases of the installed onnx package. As a script, it rewrites the list of those that zimt refuses."""

import json
import re
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from zimt import ZimtError, onnx_backend

REFUSALS = Path(__file__).parent / "data" / "node_refusals.json"

# These run, but their expected numbers are not the ones to give.
DIFFERENCES = {
    r"test_bernoulli.*": "they expect the draws of NumPy's generator",
    r"test_logsoftmax_small_log_probability.*_expanded.*": "the expanded graph rounds 1 + tiny to 1, and gives log(1)",
    r"test_attention_4d_causal_fp16_expanded": "two results are off by two units in the last place of float16",
    r"test_dft_inverse(_opset19)?": "they expect the rounding noise of NumPy's transform where the answer is 0",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "it counts the overhang too",
}
ON_TENSOR_CORES = r"test_attention_4d(_causal)?_fp16"  # which round the weights to float16


@cache
def all_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def refusal_of(case, target="cpu"):
    """The reason, or None if the case ran. Raises if a result is wrong."""
    try:
        model = onnx_backend.prepare(case.model, target=target)
        results = [model.run(list(map(_as_array, inputs))) for inputs, _ in case.data_sets]
    except ZimtError as error:
        return re.sub(r" \(\d+ nodes?\)|input '\w*':? ", "", str(error).splitlines()[-1].strip())
    differs = any(
        re.fullmatch(pattern, case.name) for pattern in [*DIFFERENCES, *[ON_TENSOR_CORES] * (target == "cuda")]
    )
    for outputs, (_, expected) in zip(results, case.data_sets, strict=True):
        for actual, wanted in zip(outputs, map(_as_array, expected), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), "the types differ"
            assert differs or _agree(actual, wanted, case), "the values differ"
    return None


def _as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def _agree(actual, wanted, case):
    if wanted.dtype.kind in "biu":
        return np.array_equal(actual, wanted)
    # ONNX's own runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
    return np.allclose(actual.astype(float), wanted.astype(float), rtol, case.atol, equal_nan=True)


def main():
    refused = defaultdict(list)
    for case in all_cases():
        try:
            if reason := refusal_of(case):
                refused[reason].append(case.name)
        except AssertionError as error:
            print(f"{case.name}: {error}")
    REFUSALS.write_text(json.dumps({"onnx": onnx.__version__, "refused": refused}, indent=1, sort_keys=True) + "\n")
    print(f"{sum(map(len, refused.values()))} of {len(all_cases())} cases are refused")


if __name__ == "__main__":
    main()
