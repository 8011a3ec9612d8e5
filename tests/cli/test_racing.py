import math
import os
from functools import partial
from itertools import groupby

import numpy as np
import pytest

from cli_helpers import mock_calls
from zimt.cli.racing import difference, race
from zimt.cli.workers import EngineError, start_workers


def run_race(tmp_path, *engines, rounds=1, reference=None):
    log = tmp_path / "log"
    with start_workers(engines, threads=1) as workers:
        outcomes = race(workers, partial(mock_calls, log), rounds, 1e-5, reference)
    return outcomes, [line for line, _ in groupby(log.read_text().splitlines())]


def test_engines_take_turns(tmp_path):
    outcomes, turns = run_race(tmp_path, "first", "second", rounds=2)
    assert turns == ["first only", "second only"] * 3  # once to be checked, then once a round
    for outcome in outcomes.values():
        assert (outcome.fault, outcome.difference, len(outcome.rounds)) == (None, 0, 2)
        assert min(outcome.rounds) <= outcome.seconds <= max(outcome.rounds)


def test_an_engine_races_with_its_best_setting(tmp_path):
    _, turns = run_race(tmp_path, "tunable", "other")
    assert turns[-3:] == ["other only", "tunable fast", "other only"]


def test_engines_that_fail_or_differ_get_no_time(tmp_path):
    outcomes, _ = run_race(tmp_path, "raises", "dies", "wrong", "right", reference=[np.ones(3)])
    assert {engine: outcome.fault for engine, outcome in outcomes.items()} == {
        "raises": "no such input",
        "dies": "the engine's process died: exit status 3",
        "wrong": "its results differ by 1.0e+00, which is more than 1e-05",
        "right": None,
    }
    assert [math.isnan(outcome.seconds) for outcome in outcomes.values()] == [True, True, True, False]


def test_each_engine_has_its_own_process_and_a_fair_environment(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    with start_workers(["a", "b"], threads=3) as workers:
        processes = {worker.call(os.getpid) for worker in workers.values()}
        assert len(processes - {os.getpid()}) == 2
        names = ("OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS", "ORT_DISABLE_TELEMETRY")
        assert [workers["a"].call(os.getenv, name) for name in names] == [None, "3", "1"]
    assert os.environ["OPENBLAS_CORETYPE"] == "Haswell"
    for process in processes:
        with pytest.raises(ChildProcessError):
            os.waitpid(process, os.WNOHANG)


def test_a_dead_process_is_replaced():
    with start_workers(["a"], threads=1) as workers:
        with pytest.raises(EngineError, match="died"):
            workers["a"].call(os._exit, 1)
        assert workers["a"].call(abs, -2) == 2


@pytest.mark.parametrize(
    ("actual", "expected", "wanted"),
    [
        ([3.0, 5.0], [3.0, 4.0], 0.2),
        ([np.nan, np.inf, 3.0, 5.0], [np.nan, np.inf, 3.0, 4.0], 0.2),
        ([np.nan, 1.0], [1.0, 1.0], math.inf),
        ([np.inf], [-np.inf], math.inf),
        ([1.0, 1.0], [1.0], math.inf),
        ([1], [1.0], math.inf),
        ([True, True], [True, False], 1.0),
        (np.uint8([3]), np.uint8([4]), 0.25),
        (0.5, 0.0, 0.5),
        ([], [], 0.0),
    ],
)
def test_difference(actual, expected, wanted):
    assert difference([np.asarray(actual)], [np.asarray(expected)]) == pytest.approx(wanted)
