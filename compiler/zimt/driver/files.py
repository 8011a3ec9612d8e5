"""Model files. Their bytes are their key in the cache, so one that is found there is never parsed."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128

from zimt.driver import cache
from zimt.driver.artifact import Artifact
from zimt.driver.binding import Values
from zimt.driver.options import Options
from zimt.errors import ModelFileError, ValuesNeededError
from zimt.frontends import hub

if TYPE_CHECKING:
    from zimt.driver.sources import Built, Shapes


def model_path(source: str | os.PathLike[str]) -> Path:
    return hub.download(source) if isinstance(source, str) and source.startswith(hub.SCHEME) else Path(source)


class ModelFile:
    def __init__(self, path: Path) -> None:
        self._path, self._absolute = path, path.absolute()
        self._digests: dict[str, str | None] = {}  # of the model, as "", and its data files, when first compiled

    def build_graph(self, shapes: "Shapes", examples: Mapping[str, int], values: Values) -> "Built":
        from zimt.driver.sources import build_graph, open_source

        if self._digests and self._digests != self._digests_of(self._digests):
            raise ModelFileError(f"{self._absolute} is needed again, but it has changed; compile it anew")
        source = open_source(self._absolute if self._digests else self._path, None)
        return build_graph(source, shapes, examples, values)

    def compile(self, options: Options, shapes: "Shapes", examples: Mapping[str, int], values: Values) -> Artifact:
        """The artifact's notes hold its `stretching`."""
        started, own = time.time_ns(), self._digests or self._digests_of([""])
        key = cache.key_for(
            options, [own[""], self._path.suffix, repr(shapes), examples, list(values)], values.values()
        )
        artifact = cache.find(key)
        if artifact is None or artifact.notes["data"] != self._as_first_read(artifact.notes["data"]):
            try:
                artifact = self._build(options, shapes, examples, values)
            except ValuesNeededError:  # the file is read again at the first call
                self._digests = own
                raise
            # A file that changed while it was read may not be what its digest says.
            if all(self._file(name).stat().st_ctime_ns <= started for name in ["", *artifact.notes["data"]]):
                cache.store(key, artifact)
        self._digests = own | artifact.notes["data"]
        return artifact

    def _build(self, options: Options, shapes: "Shapes", examples: Mapping[str, int], values: Values) -> Artifact:
        from zimt.driver.pipeline import build, partition_for
        from zimt.driver.progress import progress
        from zimt.driver.residency import LARGE_WEIGHT_BYTES, release_graphs, release_weights

        with progress(self._path.name, ("reading", "fusing", "generating code")) as advance:
            built = self.build_graph(shapes, examples, values)
            names = [os.path.relpath(file.absolute(), self._absolute.parent) for file in built.data_files]
            notes: dict[str, Any] = {"stretching": built.stretching, "data": self._as_first_read(names)}
            release_weights()
            advance()
            program = partition_for(built.graph, options, len(built.graph.inputs))
            del built
            if program.weight_bytes >= LARGE_WEIGHT_BYTES:
                release_graphs()
            advance()
            return replace(build(program, options), notes=notes)

    def _as_first_read(self, names: Iterable[str]) -> dict[str, str | None]:
        return {name: self._digests.get(name) or _digest(self._file(name)) for name in names}

    def _file(self, name: str) -> Path:
        return self._absolute.parent / name if name else self._absolute

    def _digests_of(self, names: Iterable[str]) -> dict[str, str | None]:
        return {name: _digest(self._file(name)) for name in names}


def _digest(path: Path) -> str | None:
    """None if it cannot be read, which the front end then explains."""
    try:
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, xxh3_128).hexdigest()
    except OSError:
        return None
