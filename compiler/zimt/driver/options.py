"""The options of one compilation."""

import os
from dataclasses import dataclass

from zimt.errors import ZimtError
from zimt.kernel.target import Target, cpu_target, runs_here
from zimt_runtime.executable import require_threads

TARGETS = ("cpu", "c")


def require_target(target: str) -> None:
    if target not in TARGETS:
        raise ZimtError(f"target {target!r} is not available; choose one of {', '.join(TARGETS)}")


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    cpu: str = "native"
    threads: int | None = None  # all that the process may use

    def __post_init__(self) -> None:
        require_target(self.target)
        require_threads(self.threads)
        if not runs_here(self.machine):
            raise ZimtError(f"this machine cannot run code for cpu {self.cpu!r}; to export for it, pass it to `export`")

    @property
    def machine(self) -> Target:
        return cpu_target(self.cpu)

    @property
    def fingerprint(self) -> str:
        """All that the code depends on. The threads are chosen at run time."""
        return repr([self.target, self.machine, self.target == "c" and os.environ.get("CC")])
