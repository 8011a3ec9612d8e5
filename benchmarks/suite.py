"""What every suite does: choose cases, race them, and show and record the figures."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any, TypeAlias

from benchmarks.limits import Limits
from zimt.cli.display import duration, say, show_table
from zimt.cli.racing import Outcome, SetUp, race
from zimt.cli.workers import Worker
from zimt_runtime.signature import Array

_TOLERANCE = 1e-4

Columns: TypeAlias = Mapping[str, str]


@dataclass
class Row:
    case: str
    outcomes: dict[str, Outcome]
    columns: Columns = field(default_factory=dict)  # the suite's own, by heading

    def seconds(self, engine: str) -> float:
        """NaN for an engine that failed or took no part."""
        return self.outcomes[engine].seconds if engine in self.outcomes else math.nan

    def speed_up(self, peers: Iterable[str]) -> float:
        """zimt's, over the fastest of the peers."""
        return min(_known(map(self.seconds, peers)), default=math.nan) / self.seconds("zimt")


@dataclass
class Suite:
    name: str
    workers: Mapping[str, Worker]
    threads: int
    rounds: int
    patterns: Sequence[str]
    limits: Limits
    figures: dict[str, Any] = field(default_factory=dict)  # by case, then by engine
    failures: list[str] = field(default_factory=list)

    def wants(self, case: str) -> bool:
        return bool(self.workers) and (not self.patterns or any(pattern in case for pattern in self.patterns))

    def race(
        self, case: str, set_up: SetUp, reference: Sequence[Array] | None = None, tolerance: float | None = None
    ) -> Row:
        if sys.stderr.isatty():
            print(f"{self.name}: {case}", file=sys.stderr)
        outcomes = race(self.workers, set_up, self.rounds, tolerance or _TOLERANCE, reference)
        self.figures[case] = {engine: _record(outcome) for engine, outcome in outcomes.items()}
        if "zimt" in outcomes and outcomes["zimt"].fault:
            self.failures.append(case)
        return Row(case, outcomes)

    def show(self, title: str, rows: Sequence[Row]) -> None:
        if not rows:
            return
        peers = [engine for engine in self.workers if engine != "zimt"]
        headings = list(dict.fromkeys(heading for row in rows for heading in row.columns))
        lines = [
            [
                row.case,
                *(shown(row.seconds(engine), duration) for engine in self.workers),
                shown(row.speed_up(peers), _times),
                *(row.columns.get(heading, "") for heading in headings),
            ]
            for row in rows
        ]
        say(f"\n{title}", style="bold")
        show_table(["case", *self.workers, "speed-up", *headings], lines)
        rivals = {"the fastest peer": peers} | {peer: [peer] for peer in peers if len(peers) > 1}
        for name, group in rivals.items():
            if gains := _known(row.speed_up(group) for row in rows):
                mean, least = _times(geometric_mean(gains)), _times(min(gains))
                say(f"Over {name}: {mean} (geometric mean of {len(gains)}), at least {least}")
        for row in rows:
            for engine, outcome in row.outcomes.items():
                if outcome.fault:
                    say(f"No time for {engine} on {row.case}: {' '.join(outcome.fault.split())[:300]}")


def shown(value: float, form: Callable[[float], str]) -> str:
    return "-" if math.isnan(value) else form(value)


def percent(share: float) -> str:
    return shown(share, "{:.0%}".format)


def _times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def _known(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def _record(outcome: Outcome) -> dict[str, Any]:
    if outcome.fault:
        return {"fault": outcome.fault}
    return {"seconds": outcome.seconds, "rounds": outcome.rounds, "difference": outcome.difference}
