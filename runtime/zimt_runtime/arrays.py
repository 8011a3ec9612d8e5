"""Makes random arrays, and saves arrays. It is here for the commands that run an export without the compiler."""

import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from zimt_runtime.errors import InputError, ZimtError
from zimt_runtime.signature import Array

Span: TypeAlias = tuple[float, float]  # the least and the greatest element


def random_array(
    name: str, dtype: np.dtype[Any], shape: Sequence[int], generator: np.random.Generator, span: Span | None = None
) -> Array:
    """Without a span: 0 and 1 are valid as token ids, token types and indices. A mask of ones leaves no row empty."""
    try:
        if span is None and is_mask(name):
            return np.ones(shape, dtype)
        if dtype.kind in "biu":
            least, most = span or (0, 1)
            return np.asarray(generator.integers(int(least), int(most), shape, endpoint=True)).astype(dtype)
        return np.asarray(generator.uniform(*span, shape) if span else generator.standard_normal(shape)).astype(dtype)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{name}: cannot make an array of shape {shape}: {error}") from None


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """The file appears whole, or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".zimt-") as folder:
            draft = Path(folder, path.name)
            # np.savez would take an array named "file" for its own argument.
            with zipfile.ZipFile(draft, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, _storable(array), allow_pickle=False)
            draft.replace(path)
    except OSError as error:
        raise ZimtError(f"cannot write {path}: {error.strerror or error}") from None


def _storable(array: Array) -> Array:
    """The .npy format has no bfloat16; float32 holds it exactly."""
    return array.astype(np.float32) if array.dtype.kind == "V" else array
