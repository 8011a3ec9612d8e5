"""`zimt compile`."""

from argparse import Namespace
from functools import partial
from time import perf_counter

from zimt.cli.display import duration, say, show_table, size_in_bytes
from zimt.cli.feeds import by_full_name
from zimt.driver.exporting import Choices, export
from zimt.driver.sources import build_graph, open_source
from zimt.shapes import Constraints, symbols_of
from zimt_runtime.manifest import MANIFEST, Manifest


def main(options: Namespace) -> None:
    start = perf_counter()
    choices = Choices.checked(options.name, options.target, options.cpu, options.arch, options.precision)
    source = open_source(options.model, None)
    declared = source(Constraints()).shapes if options.shape else []
    shapes = by_full_name(options.shape, sorted({leaf.name for shape in declared for leaf in symbols_of(*shape)}))
    export(partial(build_graph, source, shapes, {}), options.output, choices)
    made_for = ", ".join(machine.name for machine in choices.gpus or choices.cpus)
    say(f"Exported to {options.output}, for {made_for}, in {duration(perf_counter() - start)}.")
    files = [MANIFEST, *Manifest.read(options.output / MANIFEST).files]
    show_table(("file", "size"), [(name, size_in_bytes((options.output / name).stat().st_size)) for name in files])
