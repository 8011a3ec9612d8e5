"""Tests for programs with symbolic shapes. A failure is a `CheckError`, which is an `AssertionError`."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zimt.analysis.sizes import Sizes
from zimt.analysis.subject import Subject, open_subject
from zimt.checking import campaign
from zimt.checking.campaign import CheckError, Report
from zimt.checking.checker import Checker
from zimt.checking.claims import prove_outputs
from zimt.checking.comparing import Tolerance
from zimt.driver.options import Options
from zimt.driver.sources import Shapes
from zimt.errors import ZimtError
from zimt.shapes.dtypes import Array
from zimt_runtime.arrays import Span

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["CheckError", "Report", "arrays", "assert_shapes", "check", "replay", "sizes"]


def assert_shapes(
    source: Any, inputs: Sequence[str] | None = None, *, outputs: Sequence[str], shapes: Shapes | None = None
) -> None:
    """Prove that the outputs have these types at all sizes that the program takes, or show sizes where they do not."""
    prove_outputs(open_subject(source, inputs, shapes, weights=False), outputs)


def check(
    source: Any,
    inputs: Sequence[str] | None = None,
    *,
    against: str | None = None,
    shapes: Shapes | None = None,
    sizes: Sequence[Mapping[str, int]] | None = None,
    cases: int = 24,
    seed: int = 0,
    ranges: Mapping[str, Span] | None = None,
    tolerance: Tolerance = None,
    save_in: str | os.PathLike[str] | None = None,
    target: str = "cpu",
    cpu: str = "native",
    threads: int | None = None,
    precision: str | None = None,
) -> Report:
    """Compare shapes and compiled results with a reference at many sizes.

    The source is anything that `zimt.compile` takes or gives. A function's reference is NumPy itself.
    """
    checker = Checker(source, inputs, shapes or {}, Options(target, cpu, threads, precision), against, tolerance)
    return campaign.run_cases(checker, sizes, cases, seed, ranges, save_in)


def replay(folder: str | os.PathLike[str]) -> None:
    """Run the case that a failed check has saved."""
    campaign.replay(Path(folder))


def sizes(
    source: Any, inputs: Sequence[str] | None = None, *, shapes: Shapes | None = None, max_size: int = 17
) -> "SearchStrategy[Sizes]":
    """A Hypothesis strategy for valid sizes, by dim. The source may also be just a list of types."""
    subject = _for_hypothesis(source, inputs, shapes)
    from zimt.checking.strategies import sizes_of

    return sizes_of(subject, max_size)


def arrays(
    source: Any,
    inputs: Sequence[str] | None = None,
    *,
    shapes: Shapes | None = None,
    max_size: int = 17,
    ranges: Mapping[str, Span] | None = None,
) -> "SearchStrategy[tuple[Array, ...]]":
    """As `sizes`, but for a tuple with an array for each input. Floats are finite, and indices in range."""
    subject = _for_hypothesis(source, inputs, shapes)
    from zimt.checking.strategies import inputs_of

    return inputs_of(subject, max_size, ranges)


def _for_hypothesis(source: Any, inputs: Sequence[str] | None, shapes: Shapes | None) -> Subject:
    if find_spec("hypothesis") is None:
        raise ZimtError("strategies need Hypothesis: pip install 'zimt[testing]'")
    if isinstance(source, list | tuple):
        source, inputs = lambda *inputs: (), source
    return open_subject(source, inputs, shapes, weights=False)
