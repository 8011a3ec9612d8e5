"""A line on a terminal that tells how far a model's compilation has come. It leaves no trace."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def progress(subject: str, stages: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Gives the function that goes on to the next stage."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    labels = (f"{subject}: {stage}" for stage in stages)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as line:
        task = line.add_task(next(labels), total=len(stages))
        yield lambda: line.update(task, description=next(labels), advance=1, refresh=True)
