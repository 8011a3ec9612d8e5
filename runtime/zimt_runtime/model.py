"""A compiled model as users call it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from zimt_runtime.errors import InputError, OutOfMemoryError
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.inputs import require_apart, view_of
from zimt_runtime.signature import Array, Port

if TYPE_CHECKING:
    from zimt_runtime.state import State


class Model:
    """Takes arrays, or anything that converts to its input types without loss."""

    def __init__(self, executable: Executable, input_count: int | None = None) -> None:
        """Inputs after the first `input_count` are a subclass's to supply."""
        self._executable = executable
        self.inputs: tuple[Port, ...] = executable.signature.inputs[:input_count]
        self.outputs: tuple[Port, ...] = executable.signature.outputs

    def run(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs by name, in the graph's order."""
        results = self._call(in_order(feed, self.inputs, "run"))
        return {port.name: result for port, result in zip(self.outputs, results, strict=True)}

    def __call__(self, *inputs: Any) -> Any:
        """An array, or a tuple of them."""
        if len(inputs) != len(self.inputs):
            count = "1 input" if len(self.inputs) == 1 else f"{len(self.inputs)} inputs"
            raise InputError(f"this model takes {count} ({_listed(self.inputs)}), but was given {len(inputs)}")
        results = self._call(inputs)
        return results[0] if len(results) == 1 else results

    def state(self) -> "State":
        """An empty state, which keeps the caches that this model's outputs continue, and appends to them in place."""
        from zimt_runtime.state import State

        return State(self._executable, len(self.inputs))

    def _call(self, inputs: Inputs) -> Outputs:
        try:
            outputs = self._repeat(inputs)
        except OutOfMemoryError:  # for results of the last call's size, which this one may not need
            outputs = None
        if outputs is None:
            arrays = tuple(map(self._executable.conform, inputs, self.inputs))
            outputs = self._run(arrays, inputs)
            for given, array, port in zip(inputs, arrays, self.inputs, strict=True):
                if port.written and array is not given:
                    np.copyto(view_of(given, port), array)
        return outputs

    def _repeat(self, inputs: Inputs) -> Outputs | None:
        return self._executable.repeat(inputs)

    def _run(self, inputs: Inputs, originals: Inputs) -> Outputs:
        require_apart(originals, self.inputs)
        return self._executable.run(inputs)

    def __repr__(self) -> str:
        return f"<zimt model ({_listed(self.inputs)}) -> {_listed(self.outputs)}>"


def in_order(feed: Mapping[str, Any], ports: Sequence[Port], method: str) -> Inputs:
    names = [port.name for port in ports]
    if not isinstance(feed, Mapping):
        raise InputError(f"{method} takes a dict of the inputs by name ({', '.join(names)}), not {type(feed).__name__}")
    if feed.keys() != set(names):
        faults = [f"there is no input {name!r}" for name in feed if name not in names]
        faults += [f"input {name!r} is missing" for name in names if name not in feed]
        raise InputError(f"{'; '.join(faults)}. This model takes {_listed(ports)}")
    return tuple([feed[name] for name in names])


def _listed(ports: Sequence[Port]) -> str:
    return ", ".join(f"{port.name}: {port}" for port in ports) or "no inputs"
