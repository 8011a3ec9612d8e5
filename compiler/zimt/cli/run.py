"""`zimt run`."""

from argparse import Namespace
from pathlib import Path
from time import perf_counter

import numpy as np

import zimt
import zimt_runtime
from zimt.cli.display import duration, say, show_table, type_of
from zimt.cli.feeds import make_feed
from zimt_runtime.arrays import write_arrays
from zimt_runtime.signature import Array


def main(options: Namespace) -> None:
    start = perf_counter()
    is_export = Path(options.model).is_dir()
    if is_export:
        model = zimt_runtime.load(options.model, threads=options.threads)
    else:
        model = zimt.compile(options.model, target=options.target, threads=options.threads, precision=options.precision)
    compiling = perf_counter() - start
    feed = make_feed(model.inputs, options)
    start = perf_counter()
    outputs = model.run(feed)
    running = perf_counter() - start
    if options.output:
        write_arrays(options.output, outputs)
    done = "Loaded" if is_export else "Loaded and compiled"
    say(f"{done} in {duration(compiling)}; the first run took {duration(running)}.")
    rows = [(name, type_of(array), *_statistics(array)) for name, array in outputs.items()]
    show_table(("output", "type", "min", "mean", "max"), rows, text_columns=2)
    if options.output:
        say(f"Saved to {options.output}")


def _statistics(array: Array) -> list[str]:
    if array.size == 0:
        return ["-"] * 3
    with np.errstate(all="ignore"):
        return [f"{float(value):.6g}" for value in (array.min(), array.mean(dtype=np.float64), array.max())]
