import json
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from benchmarks import fields, fused, matmul, models, operators, startup
from benchmarks.chart import draw_models
from benchmarks.limits import measure_limits
from benchmarks.suite import Suite
from zimt.cli import exit_status
from zimt.cli.arguments import add_rounds, add_threads, names_among
from zimt.cli.display import say
from zimt.cli.engines import require_installed
from zimt.cli.workers import start_workers, thread_count
from zimt.errors import ZimtError

SUITES = {
    "models": models,
    "startup": startup,
    "matmul": matmul,
    "fused": fused,
    "fields": fields,
    "operators": operators,
}
ENGINES = sorted({engine for module in SUITES.values() for engine in module.ENGINES})


def parse_arguments() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description="Race zimt against its peers.")
    parser.add_argument("suites", nargs="*", type=names_among(SUITES), metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--engines", type=names_among(ENGINES), default=ENGINES, help=", ".join(ENGINES))
    parser.add_argument("--case", action="append", default=[], metavar="TEXT", help="only cases whose names hold this")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups of the models suite")
    add_rounds(parser)
    add_threads(parser)
    return parser.parse_args()


def main(options: Namespace) -> None:
    chosen = [name for names in options.suites for name in names] or SUITES
    engines = {name: [engine for engine in SUITES[name].ENGINES if engine in options.engines] for name in chosen}
    packages = sorted({engine for listed in engines.values() for engine in listed})
    require_installed(packages)
    versions = {package: version(package) for package in packages}
    threads = thread_count(options.threads)
    limits = measure_limits(threads)
    say(", ".join(f"{package} {number}" for package, number in versions.items()))
    say(f"Limits on {threads} threads: {limits}")

    suites = {}
    for name, listed in engines.items():
        with start_workers(listed, threads) as workers:
            suites[name] = Suite(name, workers, threads, options.rounds, options.case, limits)
            SUITES[name].run(suites[name])
    if options.chart and "models" in suites:
        draw_models(suites["models"].figures, options.chart)
    if options.json:
        figures = {name: suite.figures for name, suite in suites.items()}
        setting = {"versions": versions, "threads": threads, "rounds": options.rounds, "limits": asdict(limits)}
        options.json.write_text(json.dumps(setting | {"suites": figures}, indent=1) + "\n")
    if not any(suite.figures for suite in suites.values()):
        raise ZimtError("no case matches the suites, engines and --case given")
    if failures := [case for suite in suites.values() for case in suite.failures]:
        raise ZimtError(f"zimt failed on {'; '.join(failures)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ZIMT_CACHE_DIR"]:  # so that a first call really compiles
        sys.exit(exit_status(lambda: main(parse_arguments())))
