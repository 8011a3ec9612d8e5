"""`zimt bench`."""

from argparse import Namespace
from functools import partial

from zimt.cli.display import duration, say, show_table, type_of
from zimt.cli.engines import Feed, compiled, local_path, model_calls, require_installed
from zimt.cli.feeds import make_feed
from zimt.cli.racing import Outcome, race
from zimt.cli.workers import start_workers, thread_count
from zimt.errors import ZimtError
from zimt_runtime.inputs import conform
from zimt_runtime.signature import Port


def main(options: Namespace) -> None:
    require_installed(options.against)
    path, threads = local_path(options.model), thread_count(options.threads)
    precision, tolerance = options.precision, options.tolerance
    if tolerance is None:
        tolerance = 5e-2 if precision else 1e-4
    with start_workers(["zimt", *options.against], threads) as workers:
        ports = workers["zimt"].call(_input_ports, path, threads, precision)
        feed = make_feed(ports, options)
        workers["zimt"].call(_check_feed, path, threads, precision, feed)
        feed = {port.name: conform(feed[port.name], port) for port in ports}  # peers take exact dtypes only
        for name, array in feed.items():
            say(f"{name}: {type_of(array)}")
        say(f"threads: {threads}")
        outcomes = race(
            workers, partial(model_calls, path, threads, feed, precision=precision), options.rounds, tolerance
        )
    rows = [(engine, *_figures(outcome, outcomes["zimt"])) for engine, outcome in outcomes.items() if not outcome.fault]
    show_table(("engine", "median", "best round", "worst round", "time / zimt's", "difference"), rows)
    if faults := [f"{engine}: {outcome.fault}" for engine, outcome in outcomes.items() if outcome.fault]:
        raise ZimtError("\n".join(faults))


def _input_ports(path: str, threads: int, precision: str | None) -> tuple[Port, ...]:
    return compiled(path, threads, precision).inputs


def _check_feed(path: str, threads: int, precision: str | None, feed: Feed) -> None:
    """Bad input gets zimt's message, and never reaches a peer."""
    compiled(path, threads, precision).run(feed)


def _figures(outcome: Outcome, ours: Outcome) -> list[str]:
    times = map(duration, (outcome.seconds, min(outcome.rounds), max(outcome.rounds)))
    return [*times, f"{outcome.seconds / ours.seconds:.2f}x", "-" if outcome is ours else f"{outcome.difference:.1e}"]
