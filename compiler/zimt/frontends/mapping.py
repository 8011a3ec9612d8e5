"""Large weights are read through a mapping, whose pages can be dropped while a model compiles and fetched again."""

import mmap
from pathlib import Path
from weakref import WeakSet

import numpy as np

from zimt.shapes.dtypes import Array

_mappings: WeakSet[mmap.mmap] = WeakSet()


def map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        _mappings.add(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return mapping


def is_mapped(array: Array) -> bool:
    return any(np.may_share_memory(array, np.frombuffer(mapping, np.uint8)) for mapping in list(_mappings))


def drop_mapped_pages() -> None:
    for mapping in list(_mappings):
        mapping.madvise(mmap.MADV_DONTNEED)
