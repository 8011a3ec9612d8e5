"""How a call to a model reaches its code, and which calls need other code."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple, TypeAlias

from zimt.errors import Decider
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.signature import Array
from zimt_runtime.sizes import evaluate_size

Values: TypeAlias = Mapping[Decider, Array]  # of the inputs and sizes that a variant takes as constants


class Binding(NamedTuple):
    gather: Callable[[Inputs], Inputs | None] = lambda inputs: inputs  # None if the source must be read again
    run: Callable[[Executable, Inputs], Outputs] = lambda executable, inputs: executable.run(inputs)


class Stretching(NamedTuple):
    """The sizes that the code takes as equal, though the source lets either be 1. As text, with `s0` for `names[0]`."""

    names: list[str]
    declared: list[list[str]]  # the inputs' shapes
    pairs: list[list[str]]

    def sizes_in(self, inputs: Inputs) -> dict[str, int] | None:
        """The sizes of the named dims, if the inputs agree on them and stretch a 1 in some broadcast."""
        axes = list(zip(chain(*self.declared), chain(*(x.shape for x in inputs)), strict=True))
        sizes = {text: size for text, size in axes if text.isidentifier()}
        if len(sizes) < len(self.names) or any(evaluate_size(text, sizes.__getitem__) != size for text, size in axes):
            return None
        pairs = [{evaluate_size(text, sizes.__getitem__) for text in pair} for pair in self.pairs]
        stretches = any(len(pair) == 2 and 1 in pair for pair in pairs)
        return {name: sizes[f"s{number}"] for number, name in enumerate(self.names)} if stretches else None
