"""A whole check, from the choice of sizes to the report."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zimt.analysis.sizes import Sizes
from zimt.checking import reproducers
from zimt.checking.checker import Checker, Failure, Refusal
from zimt.checking.feeds import Feeds
from zimt.checking.planning import Plan, plan
from zimt.errors import ZimtError
from zimt_runtime.arrays import Span


class CheckError(ZimtError, AssertionError):
    """A check or a claim about shapes has failed."""

    def __init__(
        self, message: str, sizes: Sizes | None = None, value: str | None = None, reproducer: Path | None = None
    ) -> None:
        super().__init__(message)
        self.sizes, self.value, self.reproducer = sizes, value, reproducer


@dataclass
class Report:
    reference: str
    passed: list[Sizes] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)  # the bounds that were not tried


def run_cases(
    checker: Checker,
    sizes: Sequence[Mapping[str, int]] | None,
    count: int,
    seed: int,
    ranges: Mapping[str, Span] | None,
    save_in: str | os.PathLike[str] | None,
    tell: Callable[[Sizes, Failure | Refusal | None], None] = lambda sizes, outcome: None,
) -> Report:
    space, feeds = checker.subject.space, Feeds(checker.subject, ranges)
    if (count if sizes is None else len(sizes)) < 1:
        raise ZimtError("a check needs at least one case")
    planned = plan(checker.subject, count, seed) if sizes is None else Plan(list(map(space.checked, sizes)), [])
    report = Report(checker.reference.name, too_large=planned.too_large)
    for case in planned.cases:
        outcome = checker.try_sizes(case, feeds, seed)
        tell(case, outcome)
        if isinstance(outcome, Failure):
            raise _explained(checker, checker.shrunk(outcome, feeds, seed), save_in)
        if outcome is None:
            report.passed.append(space.in_full(case))
        else:
            report.refused.append(outcome._replace(sizes=space.in_full(case)))
    if not report.passed:
        where, reason = space.describe(planned.cases[0]), report.refused[0].reason
        raise CheckError(f"nothing was compared, as {report.reference} refuses every case. At {where}: {reason}")
    return report


def replay(folder: Path) -> None:
    checker, failure = reproducers.rerun(folder)
    if failure is not None:
        sizes = checker.subject.space.in_full(failure.sizes)
        raise CheckError(_headline(checker, failure), sizes, failure.value, folder)


def _headline(checker: Checker, failure: Failure) -> str:
    return f"against {checker.reference.name}, at {checker.subject.space.describe(failure.sizes)}:\n  {failure}"


def _explained(checker: Checker, failure: Failure, save_in: str | os.PathLike[str] | None) -> CheckError:
    subject, first = checker.subject, checker.first_divergence(failure)
    lines = [f"the check fails {_headline(checker, failure)}"]
    if first.value in subject.values:
        value = subject.values[first.value]
        origin = value.producer and (str(value.producer.origin) or value.producer.op.name)
        lines.append(
            f"The first value that diverges is {first.value}: {value.type}{f', from {origin}' if origin else ''}"
        )
        lines += [f"  It {first.fault}"] if first is not failure else []
    folder = None
    try:
        folder = reproducers.save(checker, failure, save_in)
        lines.append(f"To reproduce it: python {shlex.quote(str(folder / reproducers.SCRIPT))}")
        if subject.path is None and reproducers.rerun(folder)[1] is None:
            lines[-1] = f"The inputs are in {folder}, but the graph that is saved with them does not fail."
    except ZimtError as error:
        lines.append(f"There is no working reproducer: {error}")
    return CheckError("\n".join(lines), subject.space.in_full(failure.sizes), first.value, folder)
