"""`zimt shapes`."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from zimt.analysis.declared import fixed_axes, wrong_shapes
from zimt.analysis.facts import essential
from zimt.analysis.subject import Subject, open_subject
from zimt.shapes import TensorType
from zimt.shapes.dtypes import NAMES

_MAX_ALIGNED = 56  # a longer cell pushes its own row out, not all the others
_MAX_WRONG = 10


def main(options: Namespace) -> None:
    subject = open_subject(options.model, weights=False)
    if options.output:
        from zimt.analysis.annotating import write_annotated

        write_annotated(subject, options.output)
    report = _report(subject, options.all)
    if options.json:
        print(json.dumps(report, indent=2))
        return
    _show(report, options.all)
    if options.output:
        print(f"Saved to {options.output}")


def _report(subject: Subject, every_value: bool) -> dict[str, Any]:
    def described(type: TensorType) -> dict[str, Any]:
        shape = [size if isinstance(size, int) else str(size) for size in type.shape]
        return {"type": str(type), "dtype": NAMES[type.dtype], "shape": shape}

    listed = {"inputs": subject.inputs, "outputs": subject.outputs} | (
        {"values": subject.values} if every_value else {}
    )
    return {
        **{title: {name: described(x.type) for name, x in values.items()} for title, values in listed.items()},
        "constraints": [
            {"constraint": str(fact), "origin": fact.origin, "reason": fact.reason} for fact in essential(subject.facts)
        ],
        "from_data": {name: str(origin) for name, origin in subject.from_data.items()},
        "fixed": [axis._asdict() for axis in fixed_axes(subject)],
        "wrong": [wrong._asdict() | {"inferred": str(wrong.inferred)} for wrong in wrong_shapes(subject)],
    }


def _show(report: dict[str, Any], in_full: bool) -> None:
    def types(key: str, *without: str) -> list[Sequence[str]]:
        shown = {name for other in without for name in report[other]}
        return [(name, x["type"]) for name, x in report.get(key, {}).items() if name not in shown]

    facts = [(x["constraint"], x["origin"], f"else {x['reason']}") for x in report["constraints"]]
    fixed = [
        (x["value"], f"axis {x['axis']}, {x['dim']}, is {x['size']}{' or 1' * x['or_one']}", x["origin"])
        for x in report["fixed"]
    ]
    wrong = [(x["value"], f"declared {x['declared']}, is {x['inferred']}", x["cause"]) for x in report["wrong"]]
    if len(wrong) > _MAX_WRONG and not in_full:
        wrong[_MAX_WRONG:] = [(f"and {len(wrong) - _MAX_WRONG} more, which --all lists", "", "")]
    _section("Inputs", types("inputs"))
    _section("Values", types("values", "inputs", "outputs"))
    _section("Outputs", types("outputs"))
    _section("Sizes that depend on data", list(report["from_data"].items()))
    _section("Constraints", facts or [("none", "", "")])
    _section("Declared dynamic, but fixed", fixed)
    _section("Declared wrongly", wrong)


def _section(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Plain columns: rich takes seconds over a table of thousands of rows."""
    if not rows:
        return
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_ALIGNED) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    sys.stdout.write(f"{title}\n" + "".join(f"  {line}\n" for line in lines))
