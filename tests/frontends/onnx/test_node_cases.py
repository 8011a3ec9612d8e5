"""ONNX's own node cases. After adding an op, `python tests/node_cases.py` brings the list of refusals up to date."""

import gc
import json

import onnx
import pytest

from node_cases import REFUSALS, all_cases, refusal_of

SHARES = 4  # so that workers can split the cases
SAMPLE = 60  # for the targets that need a C compiler


@pytest.fixture
def cases():
    loaded = all_cases()
    gc.freeze()
    return loaded


@pytest.mark.parametrize("share", range(SHARES))
def test_each_case_passes_or_is_a_known_refusal(share, cases, pytestconfig):
    options, listed = pytestconfig.option, json.loads(REFUSALS.read_text())
    refused = {name for names in listed["refused"].values() for name in names}
    if options.target != "cpu" and not options.all_cases:
        cases = [case for case in cases if case.name not in refused]
        cases = cases[:: len(cases) // SAMPLE]
    faults = {}
    for case in cases[len(cases) * share // SHARES : len(cases) * (share + 1) // SHARES]:
        try:
            reason = refusal_of(case, options.target)
        except Exception as error:
            faults[case.name] = repr(error)
            continue
        # Another release of onnx has other cases.
        if listed["onnx"] == onnx.__version__ and (reason is not None) != (case.name in refused):
            faults[case.name] = reason or "it passes, but is listed as refused"
    assert not faults
