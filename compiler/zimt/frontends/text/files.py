"""Reads a text with its weights, and saves the pair so that an interruption leaves the old pair usable."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from zimt.errors import ModelFileError
from zimt.frontends.text.building import build_graph
from zimt.frontends.text.scanner import Place, TextError, located
from zimt.frontends.text.sizes import Sizes
from zimt.frontends.text.syntax import parse_declarations, parse_document
from zimt.frontends.text.weights import WeightsFile, was_written_for, write_weights
from zimt.graph import Graph
from zimt.graph.printer import dump_graph
from zimt.shapes import Constraints, Shape
from zimt.shapes.dtypes import Array


class TextReading(NamedTuple):
    shapes: list[Shape]  # of the inputs, as declared
    build: Callable[[], Graph]  # to be called once, after the user's facts were added
    files: tuple[Path, ...]  # that were read


def read_graph(path: str | os.PathLike[str], known: Constraints) -> TextReading:
    """Declares the file's symbols in `known`."""
    path = Path(path)
    weights: dict[str, Array] = {}
    files = [path]
    with _in_file(path):
        document = parse_document(_read_text(path))
        sizes = Sizes(document, known)
        for declaration in document.all("weights"):
            if len(files) > 1:
                raise TextError(declaration.place, "a text has one weights file")
            file = WeightsFile.declared(declaration)
            with located(declaration.place):
                weights = file.load(path)
            files.append(path.with_name(file.name))

    def build() -> Graph:
        with _in_file(path):
            return build_graph(document, sizes, weights)

    return TextReading(sizes.input_shapes, build, tuple(files))


def parse_graph(text: str, weights: Mapping[str, Array] | None = None) -> Graph:
    """The inverse of `dump_graph`. It also reads the short form, and opens no file."""
    with _in_file("<text>"):
        document = parse_document(text)
        return build_graph(document, Sizes(document, Constraints()), weights or {})


def write_graph(graph: Graph, path: str | os.PathLike[str]) -> None:
    """The weights go to a new file, and then the text is replaced in one step."""
    path = Path(path)
    text, weights = dump_graph(graph)
    try:
        earlier = _weights_named_by(path)
        with _draft(path) as text_draft:
            if weights:
                with _draft(path) as draft:
                    file = write_weights(weights, draft, path)
                    _commit(draft, path.with_name(file.name))
                text = text.replace("\n", f"\n{file}\n", 1)
            text_draft.write_bytes(text.encode())
            _commit(text_draft, path)
    except OSError as error:
        raise ModelFileError(f"cannot save {path}: {error.strerror or error}") from None
    _remove_unused(earlier, path)


@contextlib.contextmanager
def _in_file(name: object) -> Iterator[None]:
    try:
        yield
    except TextError as error:
        raise ModelFileError(f"{name}:{error}") from None


def _read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode().split("\n")
        raise TextError(Place(len(lines), len(lines[-1]) + 1), "the text is not UTF-8") from None


@contextlib.contextmanager
def _draft(beside: Path) -> Iterator[Path]:
    draft = beside.parent / f".zimt-{uuid.uuid4().hex}.draft"
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _commit(draft: Path, path: Path) -> None:
    _flush(draft)
    draft.replace(path)
    with contextlib.suppress(OSError):  # not every file system can flush a folder
        _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _weights_named_by(text: Path) -> list[str]:
    try:
        declarations = parse_declarations(_read_text(text)) if text.is_file() else []
        return [WeightsFile.declared(x).name for x in declarations if x.kind == "weights"]
    except (TextError, ModelFileError):
        return []


def _remove_unused(names: list[str], text: Path) -> None:
    """The weights of the text that was replaced, unless a text in the folder, such as a backup, still names them."""
    with contextlib.suppress(OSError):
        for name in names:
            texts = (other for other in (text, *text.parent.glob("*.zir*")) if other.is_file())
            if was_written_for(name, text) and not any(name in _weights_named_by(other) for other in texts):
                text.with_name(name).unlink()
