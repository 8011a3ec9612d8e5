"""The system's C compiler and archiver."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zimt.errors import ZimtError
from zimt.kernel.target import Target

C_FLAGS = ("-std=c11", "-O2", "-fPIC", "-ffp-contract=off", "-fno-math-errno")
_VARIABLES = {"cc": "CC", "ar": "AR"}


def tool(name: str, target: Target) -> list[str]:
    """The command for `cc` or `ar`. `CC` and `AR` override it, as they do in make."""
    foreign = target.architecture != os.uname().machine
    usual = f"{target.architecture}-linux-gnu-{name.replace('cc', 'gcc')}" if foreign else name
    command = shlex.split(os.environ.get(_VARIABLES[name], "")) or [usual]
    if shutil.which(command[0]) is None:
        raise ZimtError(f"this needs `{name}`, but {command[0]} was not found; install it, or set {_VARIABLES[name]}")
    return command


def run(command: Sequence[str], folder: Path) -> None:
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise ZimtError(f"`{shlex.join(command)}` failed:\n{finished.stderr[-4000:]}")


def shared_library(source: str, target: Target) -> bytes:
    # The source names its features too, but gcc starts 20 ms sooner if it knows them from the command line.
    flags = [*C_FLAGS, *(f"-m{feature}" for feature in target.features if target.x86)]
    with tempfile.TemporaryDirectory(prefix="zimt-") as folder:
        Path(folder, "kernels.c").write_text(source, "ascii")
        run([*tool("cc", target), *flags, "-pipe", "-shared", "kernels.c", "-lm", "-o", "kernels.so"], Path(folder))
        return Path(folder, "kernels.so").read_bytes()
