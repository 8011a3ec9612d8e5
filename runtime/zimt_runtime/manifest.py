"""An export's folder and its manifest."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self, get_origin

from zimt_runtime.errors import ExportError

MANIFEST = "manifest.json"
FORMAT, VERSION = "zimt export", 1
# While one export replaces another, and if that is cut short, the files of the earlier one lie here.
PREVIOUS = ".zimt-previous"


@dataclass(frozen=True)
class Manifest:
    name: str  # the prefix of the C functions
    target: str
    architecture: str
    processors: list[str]
    compiler: str
    weights: str  # a digest
    signature: dict[str, Any]
    files: dict[str, str | None]  # all of the export's own, with the SHA-256 of those that people may edit

    @property
    def id(self) -> str:
        """The library holds this too, so a manifest cannot misdescribe what the code reads and writes."""
        described = json.dumps([self.name, self.target, self.weights, self.signature], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @property
    def library_file(self) -> str:
        return f"lib{self.name}.so"

    @property
    def weights_file(self) -> str:
        return f"{self.name}.weights"

    def text(self) -> str:
        return json.dumps({"format": FORMAT, "version": VERSION, **vars(self)}, indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
        except OSError as error:
            raise ExportError(f"{path.parent} is not a zimt export: {path.name}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise ExportError(f"{path} is damaged, or is not a zimt manifest: {error}") from None
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise ExportError(f"{path} is not the manifest of a zimt export")
        if fields.get("version") != VERSION:
            raise ExportError(f"{path} has format version {fields.get('version')}; this zimt reads version {VERSION}")
        for field, declared in cls.__annotations__.items():
            type: Any = get_origin(declared) or declared
            if not isinstance(fields.get(field), type):
                raise ExportError(f"{path} is damaged: {field!r} is missing or of the wrong type")
        if not fields["name"].isidentifier() or not all(map(stays_inside, fields["files"])):
            raise ExportError(f"{path} is damaged: it names a file outside its folder")
        return cls(**{field: fields[field] for field in cls.__annotations__})


def stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and name.isprintable() and not path.is_absolute() and ".." not in path.parts


def current_file(folder: Path, name: str) -> Path:
    return folder / PREVIOUS / name if (folder / PREVIOUS / name).exists() else folder / name


@contextmanager
def locked(folder: Path, writing: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # A file system without locks, such as some network ones, only loses the guard against a second writer.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if writing else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
