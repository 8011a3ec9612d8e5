"""Saves a failure as a folder, and runs such a folder again. The script is fixed text; all the rest is data."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from zimt.checking.checker import Checker, Failure
from zimt.checking.references import NumPy, RefusedError
from zimt.driver.options import Options
from zimt.errors import ZimtError
from zimt.shapes.dtypes import Array, DType, as_dtype
from zimt_runtime.arrays import write_arrays

SCRIPT = "reproduce.py"
_SCRIPT_TEXT = '''"""Fails for as long as the case in this folder does."""

from pathlib import Path

import zimt.testing

zimt.testing.replay(Path(__file__).parent)
print("The case passes.")
'''


def save(checker: Checker, failure: Failure, parent: str | os.PathLike[str] | None) -> Path:
    """A new folder in the parent, or among the temporary files. A model's file is named, not copied."""
    subject, given = checker.subject, checker.tolerance
    tolerance = {dtype.name: limit for dtype, limit in given.items()} if isinstance(given, Mapping) else given
    try:
        if parent is not None:
            os.makedirs(parent, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="zimt-check-", dir=parent))
        write_arrays(folder / "inputs.npz", failure.feed)
        recorded = []
        if isinstance(checker.reference, NumPy):  # a function cannot be saved, so its results are
            recorded = checker.reference.results_of(*map(np.copy, failure.feed.values()))
        if recorded:
            write_arrays(folder / "expected.npz", {str(number): x for number, x in enumerate(recorded)})
        case = {
            "model": _save_model(checker, folder),
            "shapes": checker.shapes if subject.path or subject.proto else {},
            "options": asdict(checker.options),
            "against": checker.against,
            "expected": [x.dtype.name for x in recorded],
            "tolerance": tolerance,
            "sizes": failure.sizes,
        }
        (folder / "case.json").write_text(json.dumps(case, indent=2, default=int))
        (folder / SCRIPT).write_text(_SCRIPT_TEXT)
    except OSError as error:
        raise ZimtError(f"cannot save a reproducer in {parent}: {error.strerror or error}") from None
    return folder


def _save_model(checker: Checker, folder: Path) -> str:
    subject = checker.subject
    if subject.path:
        return str(subject.path.absolute())
    if subject.proto:
        (folder / "model.onnx").write_bytes(subject.proto.SerializeToString())
        return "model.onnx"
    from zimt.frontends.text import write_graph

    write_graph(subject.graph, folder / "model.zir")
    return "model.zir"


def rerun(folder: Path) -> tuple[Checker, Failure | None]:
    try:
        case = json.loads((folder / "case.json").read_text())
        tolerance = case["tolerance"]
        if isinstance(tolerance, dict):
            tolerance = {as_dtype(name): limit for name, limit in tolerance.items()}
        options = Options(**case["options"])
        checker = Checker(folder / case["model"], None, case["shapes"], options, case["against"], tolerance)
        inputs = checker.subject.inputs
        feed = dict(zip(inputs, _load(folder / "inputs.npz", (x.dtype for x in inputs.values())), strict=True))
        if case["expected"]:
            expected = _load(folder / "expected.npz", map(as_dtype, case["expected"]))
            checker.reference = NumPy(checker.subject, lambda *arguments: expected)
        sizes = checker.subject.space.checked(case["sizes"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ZimtError(f"{folder} is not a whole reproducer: {error}") from None
    try:
        return checker, checker.try_feed(feed, sizes)
    except RefusedError as error:
        raise ZimtError(f"{checker.reference.name} now refuses the inputs in {folder}: {error}") from None


def _load(path: Path, dtypes: Iterable[DType]) -> list[Array]:
    with np.load(path, allow_pickle=False) as archive:
        return [array.astype(dtype) for array, dtype in zip(archive.values(), dtypes, strict=True)]
