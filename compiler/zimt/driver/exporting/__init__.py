"""Ahead-of-time compilation into a folder.

choices     what to export for                  scaffold    the C around the generated code
building    compiling and linking               publishing  putting the files in place, all or none
"""

import os
from collections.abc import Callable
from pathlib import Path

from zimt.driver.exporting.building import build_export
from zimt.driver.exporting.choices import Choices
from zimt.driver.exporting.publishing import staged
from zimt.driver.sources import Built
from zimt_runtime.errors import ExportError

__all__ = ["Choices", "export"]


def export(build_graph: Callable[[], Built], folder: str | os.PathLike[str], choices: Choices) -> None:
    try:
        with staged(Path(folder)) as stage:
            build_export(build_graph, stage, choices)
    except OSError as error:
        raise ExportError(f"cannot export to {folder}: {error.strerror or error}") from None
