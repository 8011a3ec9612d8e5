"""Keeps the peak memory of compiling a large model near that of running it."""

import ctypes
import gc
import mmap
from itertools import pairwise
from pathlib import Path

from zimt.frontends.mapping import drop_mapped_pages

LARGE_WEIGHT_BYTES = 16 << 20


def release_graphs() -> None:
    """Graphs are cyclic, and would keep each weight alive after it is packed."""
    gc.collect()
    release_weights()


def release_weights() -> None:
    drop_mapped_pages()
    ctypes.CDLL(None).malloc_trim(0)


def unmap_compiler_pages() -> None:
    """Takes LLVM's own code and tables, some 60 MB, out of the resident set. The next use maps them in again."""
    maps = Path("/proc/self/maps")
    lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
    segments = [line.split()[:2] for line in lines if line.endswith("/libllvmlite.so")]
    for (addresses, access), (_, next_access) in pairwise(segments):
        # The read-only pages just before the writable ones were relocated, so the file cannot restore them.
        if access == "r-xp" or (access == "r--p" and "w" not in next_access):
            start, end = (int(address, 16) for address in addresses.split("-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
