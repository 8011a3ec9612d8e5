"""The options of one compilation."""

from dataclasses import dataclass

from zimt.errors import ZimtError
from zimt.kernel.target import Target, cpu_target, runs_here
from zimt_runtime.native import lib


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    cpu: str = "native"
    threads: int | None = None  # all that the process may use

    def __post_init__(self) -> None:
        if self.target not in ("cpu", "c"):
            raise ZimtError(f"target {self.target!r} is not available; choose 'cpu' or 'c'")
        counted = hasattr(self.threads, "__index__") and self.threads in range(1, lib.ZIMT_MAX_THREADS + 1)
        if self.threads is not None and not counted:
            raise ZimtError(f"threads is {self.threads!r}, but must be an integer from 1 to {lib.ZIMT_MAX_THREADS}")
        if not runs_here(self.machine):
            raise ZimtError(f"this machine cannot run code for cpu {self.cpu!r}")

    @property
    def machine(self) -> Target:
        return cpu_target(self.cpu)
