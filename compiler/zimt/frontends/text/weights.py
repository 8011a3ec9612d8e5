"""The safetensors file beside a text. It is named after its digest, so saving never writes over a file."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zimt.errors import ModelFileError
from zimt.frontends.text.attributes import read_keywords, read_value
from zimt.frontends.text.scanner import TextError
from zimt.frontends.text.syntax import Declaration
from zimt.shapes import dtypes
from zimt.shapes.dtypes import Array

_MARK = {"zimt": "graph weights"}
_DIGITS_IN_NAME = 12


class WeightsFile(NamedTuple):
    name: str  # in the text's folder
    sha256: str | None

    def __str__(self) -> str:
        return f"weights({self.name!r}, sha256={self.sha256!r})"

    @classmethod
    def declared(cls, declaration: Declaration) -> "WeightsFile":
        (expression,) = declaration.arguments
        name = read_value(expression, str)
        if re.search(r"[/\\\0]", name) or name in ("", ".", ".."):
            raise TextError(expression.place, f"the weights file must be in the text's own folder, but is {name!r}")
        return cls(name, read_keywords(declaration.keywords, {"sha256": str}).get("sha256"))

    def load(self, text: Path) -> dict[str, Array]:
        from safetensors import SafetensorError, safe_open

        path = text.parent / self.name
        try:
            # A cache may link both files into one other folder.
            if path.resolve(strict=True).parent not in (text.parent.resolve(), text.resolve().parent):
                raise ModelFileError(f"the weights file {self.name!r} is a link that leaves the text's folder")
            if not path.is_file():
                raise ModelFileError(f"the weights file {self.name!r} is not a regular file")
            with safe_open(path, "numpy") as file:
                if self.sha256 is not None and self.sha256 != _digest(path):
                    raise ModelFileError(f"the weights file {self.name!r} has another digest than the text names")
                weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118  (not a dict)
        except FileNotFoundError:
            raise ModelFileError(f"the weights file {self.name!r} is missing") from None
        except SafetensorError as error:
            raise ModelFileError(f"the weights file {self.name!r} is truncated or damaged: {error}") from None
        except (OSError, RuntimeError, ValueError, TypeError, AttributeError) as error:  # the last two: a foreign dtype
            raise ModelFileError(f"the weights file {self.name!r} cannot be read: {error}") from None
        for array in weights.values():
            dtypes.as_dtype(array.dtype)
        return weights


def write_weights(weights: Mapping[str, Array], draft: Path, text: Path) -> WeightsFile:
    """Fill the draft, and choose its name: one that is free, or whose file has these very bytes."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    mode = draft.stat().st_mode
    try:
        save_file({key: np.asarray(array, order="C") for key, array in weights.items()}, draft, _MARK)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    draft.chmod(mode)  # safetensors makes its files private
    digest = _digest(draft)
    stem = f"{_stem(text)}.{digest[:_DIGITS_IN_NAME]}"
    paths = (text.with_name(f"{stem}{f'-{number}' * bool(number)}.safetensors") for number in itertools.count())
    free = (x for x in paths if not x.is_symlink() and (not x.exists() or (x.is_file() and _digest(x) == digest)))
    return WeightsFile(next(free).name, digest)


def was_written_for(name: str, text: Path) -> bool:
    """Whether `write_weights` made the file of that name, for this text."""
    from safetensors import SafetensorError, safe_open

    if not re.fullmatch(rf"{re.escape(_stem(text))}\.[0-9a-f]{{{_DIGITS_IN_NAME}}}(-\d+)?\.safetensors", name):
        return False
    try:
        with safe_open(text.with_name(name), "numpy") as file:
            return bool(file.metadata() == _MARK)
    except (SafetensorError, OSError):
        return False


def _stem(text: Path) -> str:
    return text.stem.replace("\\", "_")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
