"""Puts a new export in the place of the old one, so that the folder holds one whole export at every moment.

The old files move into `PREVIOUS`, where the runtime looks first. The new ones move in, and the removal of `PREVIOUS`
makes them count. Whatever was cut short is undone, at once or by the next export.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zimt_runtime.errors import ExportError
from zimt_runtime.manifest import MANIFEST, PREVIOUS, Manifest, locked, stays_inside

EXAMPLES = ("main.c", "Makefile")
_STAGE = ".zimt-stage"
_ARRIVING = ".arriving"  # in PREVIOUS, once that is complete: the names of the new files


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Gives an empty folder to write an export into, and then publishes that."""
    is_new, stage = not folder.exists(), folder / _STAGE
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, writing=True):
        try:
            _undo(folder)
            shutil.rmtree(stage, ignore_errors=True)
            old = _existing_export(folder)
            stage.mkdir()
            yield stage
            _publish(stage, folder, old)
        finally:
            _undo(folder)
            shutil.rmtree(stage, ignore_errors=True)
            if is_new:
                _remove_if_empty(folder)


def _existing_export(folder: Path) -> dict[str, str | None]:
    if not _exists(folder / MANIFEST):
        return {}
    try:
        return Manifest.read(folder / MANIFEST).files | {MANIFEST: None}
    except ExportError as error:
        raise ExportError(f"{error}; so nothing there is overwritten. Choose another folder") from None


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _publish(stage: Path, folder: Path, old: dict[str, str | None]) -> None:
    def is_unedited(name: str) -> bool:
        path = folder / name
        inside = path.parent.resolve().is_relative_to(folder.resolve())
        return inside and path.is_file() and (old[name] is None or old[name] == digest_of(path))

    leaving = list(filter(is_unedited, old))
    arriving = [*Manifest.read(stage / MANIFEST).files, MANIFEST]
    in_the_way = [name for name in arriving if name not in leaving and _exists(folder / name)]
    if foreign := [name for name in in_the_way if name not in EXAMPLES or name not in old]:
        raise ExportError(f"{folder / foreign[0]} is not an export's own unedited file, so it is not overwritten")
    arriving = [name for name in arriving if name not in in_the_way]
    for name in arriving:
        _sync(stage / name)
    previous = folder / PREVIOUS
    previous.mkdir()
    for name in leaving:
        _move(folder / name, previous / name)
    (stage / _ARRIVING).write_text("\n".join(arriving))
    _move(stage / _ARRIVING, previous / _ARRIVING)
    for name in arriving:
        _move(stage / name, folder / name)
    previous.rename(stage / PREVIOUS)
    _sync(folder)
    for parent in {(folder / name).parent for name in leaving} - {folder}:
        _remove_if_empty(parent)


def _undo(folder: Path) -> None:
    previous = folder / PREVIOUS
    if not previous.exists():
        return
    if (previous / _ARRIVING).exists():
        for name in filter(stays_inside, (previous / _ARRIVING).read_text().splitlines()):
            (folder / name).unlink(missing_ok=True)
        (previous / _ARRIVING).unlink()
    for path in [path for path in previous.rglob("*") if not path.is_dir()]:
        _move(path, folder / path.relative_to(previous))
    shutil.rmtree(previous)


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
