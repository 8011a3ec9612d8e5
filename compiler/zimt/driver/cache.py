"""Artifacts on disk, a file for each, named by a digest of all that went into it.

An entry holds a digest of its name and the rest; a JSON head, the code and the cubin, each after its length; and the
weights. Whatever goes wrong with the cache only costs the time to compile.
"""

import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs
from xxhash import xxh3_128

from zimt.driver.artifact import Artifact, KernelSummary
from zimt.driver.options import Options
from zimt.driver.weights import Weights
from zimt.errors import ZimtError
from zimt_runtime.memory import permanent_arrays
from zimt_runtime.signature import Array, Signature

_DEFAULT_LIMIT = "4G"
_OWN_FILES = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{16})?\.zimt")  # entries, and drafts of them
_DIGEST_BYTES, _LENGTH_BYTES = 16, 8
# The ledger has a byte for each block that the entries take, so that storing one need not look at the others.
_LEDGER, _BLOCK = "zimt.ledger", 4096


def folder() -> Path:
    return Path(os.environ.get("ZIMT_CACHE_DIR") or platformdirs.user_cache_dir("zimt")).expanduser()


def limit() -> int:
    text = os.environ.get("ZIMT_CACHE_SIZE") or _DEFAULT_LIMIT
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)(?:I?B)?", text.strip().upper())
    if match is None:
        raise ZimtError(f"ZIMT_CACHE_SIZE is {text!r}, but takes a size such as 500M or 4G, or 0 for no cache")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def entries() -> list[tuple[Path, os.stat_result]]:
    """The one that was used longest ago comes first."""
    found = []
    with suppress(OSError):
        for path in folder().iterdir():
            with suppress(FileNotFoundError):  # another process has just removed it
                found += [(path, path.lstat())] if _OWN_FILES.fullmatch(path.name) else []
    return sorted(found, key=lambda entry: entry[1].st_mtime_ns)


def trim(most_bytes: int) -> None:
    kept = entries()
    blocks = sum(_blocks(facts.st_size) for _, facts in kept)
    for path, facts in kept:
        if blocks * _BLOCK > most_bytes or not most_bytes:
            path.unlink(missing_ok=True)
            blocks -= _blocks(facts.st_size)
    with suppress(FileNotFoundError), _private_file(folder() / _LEDGER, "ab") as ledger:
        ledger.truncate(blocks)


def key_for(options: Options, subject: object, arrays: Iterable[Array] = ()) -> str:
    """`subject` is JSON that stands for the graph, whose large constants are the arrays."""
    digest = xxh3_128(json.dumps([_own_digest(), options.fingerprint, subject]).encode())
    for array in arrays:
        fastest_last = array.transpose(np.argsort(np.abs(array.strides), stable=True)[::-1])
        digest.update(f"{array.dtype}{array.shape}{array.strides}".encode())
        digest.update(np.ascontiguousarray(fastest_last).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def find(key: str) -> Artifact | None:
    if not limit():
        return None
    try:
        with _private_file(_path(key), "rb") as file:
            artifact = _read(file, key)
            with suppress(OSError):  # a read-only cache still serves
                os.utime(file.fileno())
            return artifact
    except (OSError, ValueError):
        return None


def store(key: str, artifact: Artifact) -> None:
    head = {
        "signature": artifact.signature.as_json(),
        "kernels": artifact.kernels,
        "gpu_kernels": artifact.gpu_kernels,
        "offsets": artifact.weights.offsets,
        "notes": artifact.notes,
    }
    parts = json.dumps(head).encode(), artifact.code, artifact.cubin
    front = b"".join(len(part).to_bytes(_LENGTH_BYTES, "little") + part for part in parts)
    size, most = _DIGEST_BYTES + len(front) + artifact.weights.size, limit()
    if _blocks(size) * _BLOCK > most:
        return
    draft = folder() / f"{key}.{os.urandom(8).hex()}.zimt"
    with suppress(OSError):
        try:
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_room(size, most)
            with _private_file(draft, "xb") as file:
                _write(file, key, chain([memoryview(front)], artifact.weights.chunks()))
            draft.replace(_path(key))
        finally:
            draft.unlink(missing_ok=True)


def _path(key: str) -> Path:
    return folder() / f"{key}.zimt"


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _make_room(size: int, most: int) -> None:
    with _private_file(folder() / _LEDGER, "ab") as ledger:
        if not ledger.tell() or (ledger.tell() + _blocks(size)) * _BLOCK > most:
            trim(max(most * 7 // 8 - size, 0))
        ledger.write(bytes(_blocks(size)))


@contextmanager
def _private_file(path: Path, mode: str) -> Iterator[Any]:
    """An entry is code, so one that somebody else could have written is never run."""
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    with open(path, mode, opener=lambda name, wanted: os.open(name, wanted | flags, 0o600)) as file:
        facts = os.fstat(file.fileno())
        if not stat.S_ISREG(facts.st_mode) or facts.st_uid != os.geteuid() or facts.st_mode & 0o022:
            raise PermissionError(path)
        yield file


def _write(file: BinaryIO, key: str, chunks: Iterable[memoryview]) -> None:
    digest = xxh3_128(key.encode())
    file.seek(_DIGEST_BYTES)
    for chunk in chunks:
        digest.update(chunk)
        file.write(chunk)
    file.seek(0)
    file.write(digest.digest())


def _read(file: Any, key: str) -> Artifact:
    """The weights are read and not mapped, which gives them huge pages and frees them from the file."""
    expected, digest, left = file.read(_DIGEST_BYTES), xxh3_128(key.encode()), os.fstat(file.fileno()).st_size

    def take(count: int) -> bytes:
        if not 0 <= count <= left - file.tell():
            raise ValueError("the entry is cut short")
        digest.update(taken := bytes(file.read(count)))
        return taken

    text, code, cubin = (take(int.from_bytes(take(_LENGTH_BYTES), "little")) for _ in range(3))
    (block,) = permanent_arrays([((left - file.tell(),), np.dtype(np.uint8))])
    file.readinto(block.data)
    digest.update(block.data)
    if digest.digest() != expected:
        raise ValueError("the entry is damaged")
    head = json.loads(text)
    kernels = [KernelSummary(schedule, loops, count, tuple(ops)) for schedule, loops, count, ops in head["kernels"]]
    weights = Weights.in_block(block, head["offsets"])
    signature = Signature.from_json(head["signature"])
    return Artifact(signature, kernels, code, weights, cubin, head["gpu_kernels"], head["notes"])


@cache
def _own_digest() -> str:
    """Of zimt's own source, and of which releases of the libraries it compiles with are installed."""
    digest = xxh3_128(sys.version.encode())
    for package in "zimt", "zimt_runtime", "zimt_templates":
        for parent, folders, names in os.walk(Path(_origin(package)).parent):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(name for name in names if not name.endswith(".so")):
                with open(os.path.join(parent, name), "rb", buffering=0) as file:
                    digest.update(name.encode() + file.read())
    for package in "llvmlite", "ml_dtypes", "numpy", "onnx":
        facts = os.stat(_origin(package))
        digest.update(f"{facts.st_size} {facts.st_mtime_ns}".encode())
    return digest.hexdigest()


def _origin(package: str) -> str:
    spec = find_spec(package)
    assert spec and spec.origin
    return spec.origin
