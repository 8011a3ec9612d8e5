"""The options of one compilation."""

import os
from dataclasses import dataclass

from zimt.errors import ZimtError
from zimt.kernel.target import Target, cpu_target, gpu_target, runs_here
from zimt.shapes.dtypes import DType, bf16, f16
from zimt_runtime.errors import DeviceError
from zimt_runtime.executable import require_threads
from zimt_runtime.nvidia import gpu_architecture

TARGETS = ("cpu", "c", "cuda")
HALF_PRECISIONS: dict[str | None, DType] = {"bf16": bf16, "f16": f16}
_USUAL_GPU = "sm_90"


def require_target(target: str) -> None:
    if target not in TARGETS:
        raise ZimtError(f"target {target!r} is not available; choose one of {', '.join(TARGETS)}")


def require_precision(precision: str | None, target: str) -> None:
    if precision not in (None, *HALF_PRECISIONS) and (precision, target) != ("tf32", "cuda"):
        raise ZimtError(f"precision is {precision!r}, but takes 'bf16' or 'f16', or 'tf32' with the cuda target")


def local_gpu() -> Target:
    """Without one, code is still made, so that it can be looked at and exported."""
    try:
        return gpu_target(gpu_architecture())
    except DeviceError:
        return gpu_target(_USUAL_GPU)


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    cpu: str = "native"
    threads: int | None = None  # all that the process may use
    precision: str | None = None

    def __post_init__(self) -> None:
        require_target(self.target)
        require_precision(self.precision, self.target)
        require_threads(self.threads)
        if not runs_here(self.machine):
            raise ZimtError(f"this machine cannot run code for cpu {self.cpu!r}; to export for it, pass it to `export`")

    @property
    def machine(self) -> Target:
        return cpu_target(self.cpu)

    @property
    def gpu(self) -> Target | None:
        return local_gpu() if self.target == "cuda" else None

    @property
    def fingerprint(self) -> str:
        """All that the code depends on. The threads are chosen at run time."""
        return repr([self.target, self.machine, self.gpu, self.precision, self.target == "c" and os.environ.get("CC")])
