"""What `zimt.compile` returns."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from zimt.driver.binding import Binding, Stretching, Values
from zimt.driver.files import ModelFile
from zimt.driver.options import Options
from zimt_runtime.errors import InputError, MismatchError, ZimtError
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.inputs import require_apart
from zimt_runtime.model import Model
from zimt_runtime.state import State

if TYPE_CHECKING:
    from zimt.driver.sources import Built, Shapes, Source

MAX_VARIANTS = 64


class _Variant(NamedTuple):
    executable: Executable
    binding: Binding
    ones: frozenset[str] = frozenset()  # the dims that were 1 in the call that it was compiled for


class CompiledModel(Model):
    """One compilation serves every size, with two named dims that meet in a broadcast taken as equal.

    A call where one of them is 1 and the other is not compiles that variant.
    """

    def __init__(self, source: "ModelFile | Source", options: Options, shapes: "Shapes", values: Values) -> None:
        self._source, self._options, self._shapes, self._values = source, options, shapes, values
        self._compiling = threading.Lock()
        self.compilations = 0
        self._start_afresh()

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        name: str = "model",
        target: str | None = None,
        cpu: str | Sequence[str] | None = None,
        arch: str | Sequence[str] | None = None,
    ) -> None:
        """Write libraries, a header and the weights, for C programs and `zimt_runtime.load`.

        `name` starts the names of the C functions. `cpu` may list x86 levels and `arch` GPUs; loading picks one.
        """
        from zimt.driver.exporting import Choices, export

        own = self._options
        precision = None if own.precision == "tf32" and target not in (None, "cuda") else own.precision
        choices = Choices.checked(name, target or own.target, cpu or own.cpu, arch, precision)
        export(partial(self._build_graph, {}), folder, choices)

    def recipe(self) -> tuple["Built", Options]:
        """The general variant's graph, built again, and the options that it is compiled with."""
        return self._build_graph({}), self._options

    def state(self) -> State:
        self._follow_changes((None,) * len(self.inputs))
        return _CompiledState(self._variants[0], len(self.inputs))

    def _follow_changes(self, inputs: Inputs) -> None:
        if self._variants[0].binding.gather(inputs) is None:  # a value that the function reads has changed
            with self._compiling:
                if self._variants[0].binding.gather(inputs) is None:
                    self._start_afresh()

    def _start_afresh(self) -> None:
        self._variants = [self._compile({})]  # the general one comes first
        super().__init__(self._variants[0].executable, len(self._stretching.declared))

    def _build_graph(self, sizes: Mapping[str, int]) -> "Built":
        if isinstance(self._source, ModelFile):
            return self._source.build_graph(self._shapes, sizes, self._values)
        from zimt.driver.sources import build_graph

        return build_graph(self._source, self._shapes, sizes, self._values)

    def _compile(self, sizes: Mapping[str, int]) -> _Variant:
        if isinstance(self._source, ModelFile):
            artifact = self._source.compile(self._options, self._shapes, sizes, self._values)
            binding, stretching = Binding(), Stretching(*artifact.notes["stretching"])
        else:
            from zimt.driver.pipeline import compile_graph

            graph, binding, stretching, _ = self._build_graph(sizes)
            artifact = compile_graph(graph, self._options, len(stretching.declared))
        self.compilations += 1
        if not sizes:
            self._stretching, self.kernels = stretching, artifact.kernels
        return _Variant(artifact.load(self._options), binding, _ones(sizes))

    def _repeat(self, inputs: Inputs) -> Outputs | None:
        executable, binding, _ = self._variants[0]
        gathered = binding.gather(inputs)
        return None if gathered is None else executable.repeat(gathered)

    def _run(self, inputs: Inputs, originals: Inputs) -> Outputs:
        self._follow_changes(inputs)
        tried, faults = self._variants, []
        for variant in tried:
            try:
                return _run_variant(variant, inputs, originals)
            except InputError as fault:  # not just a MismatchError, since a branch checks its sizes when it runs
                faults.append(fault)
        sizes = self._stretching.sizes_in(inputs)
        if sizes is None:
            raise faults[0]
        for variant, error in zip(tried, faults, strict=True):
            if variant.ones and variant.ones == _ones(sizes) and not isinstance(error, MismatchError):
                raise error
        with self._compiling:
            # Another thread may have compiled just this variant meanwhile.
            fresh = self._compile(sizes) if self._variants is tried else None
            if fresh is not None:
                self._variants = [tried[0], fresh, *tried[1:MAX_VARIANTS]]
        return self._run(inputs, originals) if fresh is None else _run_variant(fresh, inputs, originals)


class _CompiledState(State):
    """It also passes the arrays that a function captured."""

    def __init__(self, variant: _Variant, input_count: int) -> None:
        super().__init__(variant.executable, input_count)

        def gather(inputs: Inputs) -> Inputs:
            gathered = variant.binding.gather((None,) * input_count)
            if gathered is None:
                raise ZimtError("a value that the function reads has changed since this state was made; make a new one")
            return inputs + gathered[input_count:]

        self._gather, self._variant = gather, _Variant(self._executable, variant.binding._replace(gather=gather))

    def _repeat(self, inputs: Inputs) -> Outputs | None:
        return self._executable.repeat(self._gather(inputs))

    def _run(self, inputs: Inputs, originals: Inputs) -> Outputs:
        return _run_variant(self._variant, inputs, originals)


def _ones(sizes: Mapping[str, int]) -> frozenset[str]:
    return frozenset(name for name, size in sizes.items() if size == 1)


def _run_variant(variant: _Variant, inputs: Inputs, originals: Inputs) -> Outputs:
    gathered = variant.binding.gather(inputs)
    if gathered is None:
        raise MismatchError("a value that the function reads changed while it was traced")
    require_apart(originals + gathered[len(originals) :], variant.executable.signature.inputs)
    return variant.binding.run(variant.executable, gathered)
