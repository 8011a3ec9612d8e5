"""Ten fused functions at three sizes, the cost of a call, and the time to the first result."""

from functools import partial
from statistics import median

from benchmarks import functions
from benchmarks.arrays import Random, make_arrays, normal, uniform
from benchmarks.functions import Function, function_calls, race_function
from benchmarks.programs import fused as programs
from benchmarks.suite import Row, Suite, percent
from zimt.cli.display import duration, say
from zimt.cli.racing import race

ENGINES = functions.ENGINES
SMALL, MEDIUM, LARGE = (4, 768), (512, 768), (8192, 4096)
_TINY = {programs.multiply_add: [normal(4), normal(4)], programs.rms_norm: [normal(2, 4), normal(4)]}
_COMPILERS = ("jax", "zimt")  # torch keeps compiled kernels on disk


def arguments_of(rows: int, columns: int) -> dict[Function, list[Random]]:
    matrix, vector = normal(rows, columns), normal(columns)
    return {
        programs.rms_norm: [matrix, vector],
        programs.residual_layer_norm: [matrix, matrix, vector, vector, vector],
        programs.masked_softmax: [matrix, uniform(0, 2, rows, columns, dtype="bool")],
        programs.bias_gelu: [matrix, vector],
        programs.swiglu: [matrix, matrix],
        programs.rotary: [matrix, matrix, matrix],
        programs.cross_entropy: [matrix, uniform(0, columns, rows, dtype="int64")],
        programs.adam: [matrix, matrix, matrix, uniform(0, 1, rows, columns)],
        programs.normalise_columns: [matrix],
        programs.max_transposed: [matrix, normal(columns, rows)],
    }


def run(suite: Suite) -> None:
    _warm_up_compilers(suite)
    small = _race_size(suite, SMALL)  # first, so that these calls compile
    suite.show("Fused functions", small + _race_size(suite, MEDIUM) + _race_size(suite, LARGE))
    _show_first_calls(suite, small)
    tiny = [
        race_function(suite, case, function, make_arrays(*arguments))[0]
        for function, arguments in _TINY.items()
        if suite.wants(case := f"{function.__name__} tiny")
    ]
    suite.show("The cost of a call", tiny)


def _race_size(suite: Suite, size: tuple[int, int]) -> list[Row]:
    rows = []
    for function, arguments in arguments_of(*size).items():
        if suite.wants(case := f"{function.__name__} {size[0]}x{size[1]}"):
            row, moved = race_function(suite, case, function, make_arrays(*arguments))
            suite.figures[case]["bytes"] = moved
            if size == LARGE:
                row.columns = {"of bandwidth": percent(moved / row.seconds("zimt") / suite.limits.bandwidth)}
            rows.append(row)
    return rows


def _warm_up_compilers(suite: Suite) -> None:
    calls = partial(function_calls, programs.warm_up, make_arrays(normal(5, 7)), suite.threads)
    workers = {engine: worker for engine, worker in suite.workers.items() if engine in _COMPILERS}
    race(workers, calls, rounds=0, tolerance=1)


def _show_first_calls(suite: Suite, rows: list[Row]) -> None:
    medians = {}
    for engine in _COMPILERS:
        outcomes = [row.outcomes[engine] for row in rows if engine in row.outcomes]
        if times := [outcome.first_call for outcome in outcomes if not outcome.fault]:
            medians[engine] = median(times)
    if medians:
        suite.figures["first call"] = medians
        listed = ", ".join(f"{engine} {duration(seconds)}" for engine, seconds in medians.items())
        say(f"Median first call, compiling included: {listed}")
