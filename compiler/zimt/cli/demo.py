"""`zimt demo`."""

from argparse import Namespace
from functools import cache, partial
from statistics import geometric_mean
from typing import Any

import zimt
from zimt.cli import transformer
from zimt.cli.display import duration, say, show_table
from zimt.cli.racing import Call, Outcome, race
from zimt.cli.workers import Worker, start_workers, thread_count
from zimt.errors import ZimtError

_SIZES = ((2, 16), (3, 37), (4, 128), (2, 512))  # batch, tokens
_ROUNDS = 3
_TOLERANCE = 1e-5


def main(options: Namespace) -> None:
    threads = thread_count(options.threads)
    say("zimt.jit on a transformer block in plain NumPy", style="bold")
    say(f"Layer norm, {transformer.HEADS} masked attention heads and a GELU feed-forward, {transformer.WIDTH} wide.")
    say(f"Source: {transformer.__file__}")
    with start_workers(("numpy", "zimt"), threads) as workers:
        races = {size: _race(workers, threads, *size) for size in _SIZES}
        compilations, kernels = workers["zimt"].call(_describe, threads)

    say(f"\nThe first call, compiling included, took {duration(races[_SIZES[0]][1].first_call)}. Its kernels:")
    show_table(("schedule", "loops", "fused ops", "launches"), kernels, text_columns=3)
    rows, gains = [], []
    for (batch, tokens), (theirs, ours) in races.items():
        gains.append(theirs.seconds / ours.seconds)
        times = duration(theirs.seconds), duration(ours.seconds)
        rows.append((f"{batch} x {tokens}", *times, f"{gains[-1]:.1f}x", f"{ours.difference:.1e}"))
    show_table(("batch x tokens", "NumPy", "zimt", "speed-up", "difference"), rows)
    say(f"All {len(_SIZES)} sizes match NumPy. Compilations: {compilations}. Threads: {threads}.")
    say(f"Speed-up: {geometric_mean(gains):.1f}x (geometric mean)", style="bold")


def _race(workers: dict[str, Worker], threads: int, batch: int, tokens: int) -> tuple[Outcome, Outcome]:
    outcomes = race(workers, partial(_calls, threads, batch, tokens), _ROUNDS, _TOLERANCE)
    for engine, outcome in outcomes.items():
        if outcome.fault:
            raise ZimtError(f"{engine} at {batch} x {tokens}: {outcome.fault}")
    return outcomes["numpy"], outcomes["zimt"]


@cache
def _jitted(threads: int) -> Any:
    return zimt.jit(transformer.block, threads=threads)


def _calls(threads: int, batch: int, tokens: int, engine: str) -> list[Call]:
    function = _jitted(threads) if engine == "zimt" else transformer.block
    return [partial(function, *transformer.random_arguments(batch, tokens))]


def _describe(threads: int) -> tuple[int, list[tuple[str, str, str, str]]]:
    function = _jitted(threads)
    rows = [(k.schedule, k.loops, ", ".join(dict.fromkeys(k.ops)), str(k.launches)) for k in function.kernels]
    return function.compilations, rows
