"""Times engines against each other: checked results, alternating rounds, medians after warm-up."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median
from timeit import Timer
from typing import Any, TypeAlias

import numpy as np

from zimt.cli.workers import EngineError, Worker
from zimt_runtime.signature import Array

Call: TypeAlias = Callable[[], Any]  # gives an array, or a sequence of them
# Runs in an engine's process. It takes the engine's name, and gives a call for each setting to try.
SetUp: TypeAlias = Callable[[str], Sequence[Call]]

_WARM_UP_SECONDS = 0.01
_SAMPLE_SECONDS = 2e-4  # short calls are timed in batches, to hide the cost of the clock
_ROUND_SECONDS = 0.04
_LEAST_SAMPLES = 2
_TRIAL_ROUNDS = 3
_IDLE_SECONDS = 0.011  # other threads' CPU time is booked once a scheduler tick, which may be 10 ms
_IDLE_CHECKS = 100


@dataclass
class Outcome:
    rounds: list[float] = field(default_factory=list)  # the median seconds of a call, in each round
    first_call: float = math.nan  # with loading and compiling
    difference: float = math.nan  # from the reference
    fault: str | None = None

    @property
    def seconds(self) -> float:
        return math.nan if self.fault else median(self.rounds)


def race(
    workers: Mapping[str, Worker],
    set_up: SetUp,
    rounds: int,
    tolerance: float,
    reference: Sequence[Array] | None = None,
) -> dict[str, Outcome]:
    """With no `reference`, the first engine that gives results sets it. One that fails or differs is not timed."""
    outcomes = {engine: Outcome() for engine in workers}
    for engine, outcome in outcomes.items():
        with _recording_faults(outcome):
            outcome.first_call, results = workers[engine].call(_prepare, set_up, engine)
            reference = results if reference is None else reference
            outcome.difference = difference(results, reference)
            if not outcome.difference <= tolerance:
                outcome.fault = f"its results differ by {outcome.difference:.1e}, which is more than {tolerance:g}"
    wait_until_idle()
    for _ in range(rounds):
        for engine, outcome in outcomes.items():
            if not outcome.fault:
                with _recording_faults(outcome):
                    outcome.rounds.append(workers[engine].call(_take_turn))
    return outcomes


@contextmanager
def _recording_faults(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        outcome.fault = str(error)


def difference(results: Sequence[Array], reference: Sequence[Array]) -> float:
    """The largest relative norm. Types, NaNs and infinities must be the same."""
    if [(x.dtype, x.shape) for x in results] != [(x.dtype, x.shape) for x in reference]:
        return math.inf
    return max(map(_relative_norm, results, reference), default=0.0)


def _relative_norm(actual: Array, expected: Array) -> float:
    special = ~(np.isfinite(actual) & np.isfinite(expected))
    if special.any():
        if not np.array_equal(actual[special], expected[special], equal_nan=True):
            return math.inf
        actual, expected = actual[~special], expected[~special]
    error = _norm(np.subtract(actual, expected, dtype=np.promote_types(expected.dtype, np.float32)))
    scale = _norm(expected)
    return error / scale if scale else error


def _norm(array: Array) -> float:
    flat = np.ravel(array, "K")
    return math.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64))


def as_arrays(results: Any) -> list[Array]:
    return [np.asarray(result) for result in (results if isinstance(results, tuple | list) else [results])]


def wait_until_idle() -> None:
    """Thread pools spin after a call, and would take cores from whatever is timed next."""
    for _ in range(_IDLE_CHECKS):
        start = time.process_time()
        time.sleep(_IDLE_SECONDS)
        if time.process_time() - start < _IDLE_SECONDS / 10:
            return


# The rest runs in an engine's process.

_prepared: list[Call] = []


def _prepare(set_up: SetUp, engine: str) -> tuple[float, list[Array]]:
    _prepared.clear()
    start = time.perf_counter()
    calls = set_up(engine)
    calls[0]()
    first_call = time.perf_counter() - start
    _prepared.append(_fastest(calls))
    results = as_arrays(_prepared[0]())
    wait_until_idle()
    return first_call, results


def _fastest(calls: Sequence[Call]) -> Call:
    if len(calls) == 1:
        return calls[0]
    trials = [[_time(call) for call in calls] for _ in range(_TRIAL_ROUNDS)]
    return calls[int(np.median(trials, axis=0).argmin())]


def _take_turn() -> float:
    return _time(_prepared[0])


def _time(call: Call) -> float:
    timer = Timer(call)
    batch = math.ceil(_SAMPLE_SECONDS / median(_samples(timer, 1, _WARM_UP_SECONDS, least=1)))
    samples = _samples(timer, batch, _ROUND_SECONDS, _LEAST_SAMPLES)
    wait_until_idle()
    return median(samples)


def _samples(timer: Timer, batch: int, seconds: float, least: int) -> list[float]:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < least or time.perf_counter() < deadline:
        samples.append(timer.timeit(batch) / batch)
    return samples
