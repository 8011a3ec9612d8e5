"""Inputs in .npy and .npz files."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from zimt.errors import InputError
from zimt_runtime.signature import Array


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Array]:
    """Arrays by input name. Those that come without a name go to the remaining inputs, in order."""
    named: dict[str, Array] = {}
    unnamed: list[Array] = []
    for argument in arguments:
        name, equals, path = argument.partition("=")
        if not equals or Path(argument).exists():
            name, path = "", argument
        contents = _read(path)
        if not isinstance(contents, dict):
            if not name:
                unnamed.append(contents)
                continue
            contents = {name: contents}
        elif name:
            raise InputError(f"{argument}: a .npz file names its own arrays; NAME= goes with a .npy file")
        if repeated := sorted(named.keys() & contents.keys()):
            raise InputError(f"input {repeated[0]!r} is given twice")
        named |= contents
    remaining = [name for name in names if name not in named]
    if len(unnamed) > len(remaining):
        raise InputError(f"there are more arrays than inputs. This model takes {', '.join(names) or 'none'}")
    return named | dict(zip(remaining, unnamed, strict=False))


def _read(path: str) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as file:
            if Path(path).suffix != ".npz":
                return np.lib.format.read_array(file, allow_pickle=False)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {name: np.asarray(array) for name, array in archive.items()}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as a .npy or .npz file: {error}") from None
