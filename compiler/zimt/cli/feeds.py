"""A model's inputs, from the files and sizes on the command line."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from zimt.cli.display import say
from zimt.cli.files import read_inputs
from zimt.errors import InputError, ZimtError
from zimt.shapes import Constraints, Dim, evaluate
from zimt.shapes.parsing import parse_type
from zimt_runtime.signature import Array, Port


def make_feed(ports: Sequence[Port], options: Namespace) -> dict[str, Array]:
    """Files alone must give every input. Otherwise, those that no file gives are random."""
    feed = read_inputs(options.inputs, [port.name for port in ports])
    if options.inputs and options.shape is None:
        return feed
    dims = _Dims(ports)
    sizes = dims.choose(options.shape or [])
    for port in ports:
        if port.name in feed:
            for text, size in zip(port.sizes, feed[port.name].shape, strict=False):
                if text in dims.names and sizes.setdefault(text, size) != size:
                    raise InputError(f"{port.name}: {text} is {size} in its file, but {sizes[text]} elsewhere")
    if unsized := [name for name in dims.names if name not in sizes]:
        say(f"Taking 1 for {', '.join(unsized)}; --shape sets other sizes.")
        sizes |= dict.fromkeys(unsized, 1)
    generator = np.random.default_rng(options.seed)
    missing = [port for port in ports if port.name not in feed]
    return feed | {port.name: _random(port, dims.shape(port, sizes), generator) for port in missing}


class _Dims:
    """The inputs' sizes, read back from their printed form."""

    def __init__(self, ports: Sequence[Port]) -> None:
        self._constraints = Constraints()
        self.names: list[str] = []
        self._dims = {text: self._read(text) for port in ports for text in port.sizes}

    def _read(self, text: str) -> Dim:
        known = len(self.names)
        try:
            (dim,) = parse_type(f"f32[{text}]", self._declare).shape
        except (ZimtError, ValueError):  # a model may name a dim with any text
            del self.names[known:]
            return self._declare(text)
        return dim

    def _declare(self, name: str) -> Dim:
        if name not in self.names:
            self.names.append(name)
        return self._constraints.declare(name)

    def choose(self, asked: Sequence[tuple[str, int]]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for start, size in asked:
            matches = [start] if start in self.names else [name for name in self.names if name.startswith(start)]
            if not matches:
                known = f"This model's dims are {', '.join(self.names)}" if self.names else "All its sizes are fixed"
                raise InputError(f"--shape: the model has no dim {start!r}. {known}")
            if len(matches) > 1:
                raise InputError(f"--shape: {start!r} could be {' or '.join(matches)}")
            if sizes.setdefault(matches[0], size) != size:
                raise InputError(f"--shape gives {matches[0]} two sizes")
        return sizes

    def shape(self, port: Port, sizes: Mapping[str, int]) -> list[int]:
        return [cast(int, evaluate(self._dims[text], sizes)) for text in port.sizes]


def _random(port: Port, shape: Sequence[int], generator: np.random.Generator) -> Array:
    """0 and 1 are valid as token ids, token types and indices. A mask of ones leaves no row empty."""
    try:
        if "mask" in port.name.lower():
            return np.ones(shape, port.dtype)
        if port.dtype.kind in "biu":
            return generator.integers(0, 2, shape).astype(port.dtype)
        return generator.standard_normal(shape).astype(port.dtype)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{port.name}: cannot make an array of shape {shape}: {error}") from None
