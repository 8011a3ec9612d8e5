"""A model's inputs, from the files and sizes on the command line."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import TypeVar

import numpy as np

from zimt.cli.display import say
from zimt.cli.files import read_inputs
from zimt.errors import InputError
from zimt_runtime.arrays import random_array
from zimt_runtime.signature import Array, Port
from zimt_runtime.sizes import evaluate_size

T = TypeVar("T")


def make_feed(ports: Sequence[Port], options: Namespace) -> dict[str, Array]:
    """Files alone must give every input. Otherwise, those that no file gives are random."""
    feed = read_inputs(options.inputs, [port.name for port in ports])
    if options.inputs and options.shape is None:
        return feed
    names = dict.fromkeys(name for port in ports for text in port.sizes for name in _names_in(text))
    sizes = by_full_name(options.shape or [], names)
    for port in ports:
        if port.name in feed:
            for text, size in zip(port.sizes, feed[port.name].shape, strict=False):
                if text in names and sizes.setdefault(text, size) != size:
                    raise InputError(f"{port.name}: {text} is {size} in its file, but {sizes[text]} elsewhere")
    if unsized := [name for name in names if name not in sizes]:
        say(f"Taking 1 for {', '.join(unsized)}; --shape sets other sizes.")
        sizes |= dict.fromkeys(unsized, 1)
    generator = np.random.default_rng(options.seed)
    for port in ports:
        if port.name not in feed:
            shape = [sizes[text] if text in sizes else evaluate_size(text, sizes.__getitem__) for text in port.sizes]
            feed[port.name] = random_array(port.name, port.dtype, shape, generator)
    return feed


def by_full_name(asked: Sequence[tuple[str, T]], names: Collection[str]) -> dict[str, T]:
    """What `--shape` gives, which may name a dim by its start."""
    sizes: dict[str, T] = {}
    for start, size in asked:
        matches = [start] if start in names else [name for name in names if name.startswith(start)]
        if not matches:
            known = f"This model's dims are {', '.join(names)}" if names else "All its sizes are fixed"
            raise InputError(f"--shape: the model has no dim {start!r}. {known}")
        if len(matches) > 1:
            raise InputError(f"--shape: {start!r} could be {' or '.join(matches)}")
        if sizes.setdefault(matches[0], size) != size:
            raise InputError(f"--shape gives {matches[0]} two sizes")
    return sizes


def _names_in(text: str) -> list[str]:
    names: list[str] = []

    def note(name: str) -> int:
        names.append(name)
        return 1

    try:
        evaluate_size(text, note)
    except ValueError:  # a model may name a dim with any text
        return [text]
    return names
