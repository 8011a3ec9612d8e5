"""`zimt check`."""

from argparse import Namespace

from zimt.analysis.sizes import Sizes
from zimt.analysis.subject import open_subject
from zimt.checking.campaign import run_cases
from zimt.checking.checker import Checker, Failure, Refusal
from zimt.cli.display import say
from zimt.cli.feeds import by_full_name
from zimt.driver.options import Options

_MAX_REASON = 300


def main(options: Namespace) -> None:
    names = open_subject(options.model, weights=False).dims if options.shape else {}
    compiling = Options(options.target, threads=options.threads, precision=options.precision)
    shapes = by_full_name(options.shape, names)
    checker = Checker(options.model, None, shapes, compiling, options.against, options.tolerance)
    reference = checker.reference.name

    def tell(sizes: Sizes, outcome: Failure | Refusal | None) -> None:
        where = checker.subject.space.describe(sizes)
        if isinstance(outcome, Refusal):
            say(f"skipped  {where}: {outcome.reason.splitlines()[0][:_MAX_REASON]}", "yellow")
        else:
            say(f"FAILED   {where}; shrinking" if outcome else f"ok       {where}", "red" if outcome else None)

    report = run_cases(checker, None, options.cases, options.seed, None, options.output or ".", tell)
    if report.too_large:
        say(f"Not tried, as it would take long: {', '.join(report.too_large)}. --shape asks for a size.")
    count, skipped = len(report.passed), f"; {len(report.refused)} skipped" if report.refused else ""
    say(f"Shapes and results agree with {reference} in {count} case{'s' * (count > 1)}{skipped}.")
