"""A model whose structure depends on some sizes or on the values of small inputs, such as the axes of a reduction."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from zimt.driver.artifact import KernelSummary
from zimt.driver.binding import Values
from zimt.driver.model import MAX_VARIANTS, CompiledModel
from zimt.errors import Decider, UnsupportedError, ValuesNeededError
from zimt_runtime.executable import Inputs, Outputs
from zimt_runtime.inputs import conform
from zimt_runtime.model import Model, in_order
from zimt_runtime.signature import Array


class ModelPerValue(Model):
    """Compiles a variant when a call brings new values. `outputs` and `kernels` are those of the last one compiled."""

    def __init__(self, compile_for: Callable[[Values], CompiledModel], need: ValuesNeededError) -> None:
        self.inputs, self.outputs = need.inputs, ()
        self.kernels: list[KernelSummary] = []
        self.compilations = 0
        self._compile_for, self._reason, self._deciding = compile_for, str(need), dict.fromkeys(need.deciders)
        self._variants: dict[tuple[object, ...], CompiledModel] = {}  # the one used longest ago comes first
        self._choosing = threading.Lock()

    def run(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        return self._variant_for(in_order(feed, self.inputs, "run")).run(feed)

    def export(self, *folder: object, **choices: object) -> NoReturn:
        raise UnsupportedError(f"this model cannot be exported, as it is compiled for each value: {self._reason}")

    def state(self) -> NoReturn:
        raise UnsupportedError(f"this model cannot keep a state, as it is compiled for each value: {self._reason}")

    def _call(self, inputs: Inputs) -> Outputs:
        return self._variant_for(inputs)._call(inputs)

    def _variant_for(self, inputs: Inputs) -> CompiledModel:
        given = {port.name: (x, port) for x, port in zip(inputs, self.inputs, strict=True)}

        def value_of(decider: Decider) -> Array:
            if isinstance(decider, str):
                return conform(*given[decider])
            x, port = given[decider[0]]
            shape = x.shape if len(getattr(x, "shape", ())) == len(port.sizes) else conform(x, port).shape
            return np.array(shape[decider[1]])

        with self._choosing:
            while True:
                values = {decider: value_of(decider) for decider in self._deciding}
                key = tuple((name, array.shape, array.tobytes()) for name, array in values.items())
                try:
                    variant = self._variants.pop(key) if key in self._variants else self._compile(values)
                except ValuesNeededError as need:  # a later node asks for more
                    self._deciding |= dict.fromkeys(need.deciders)
                    continue
                self._variants[key] = variant
                if len(self._variants) > MAX_VARIANTS:
                    del self._variants[next(iter(self._variants))]
                return variant

    def _compile(self, values: Values) -> CompiledModel:
        variant = self._compile_for({name: array.copy() for name, array in values.items()})
        self.outputs, self.kernels, self.compilations = variant.outputs, variant.kernels, self.compilations + 1
        return variant
