"""What `zimt.compile` returns."""

import gc
import threading
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from zimt.codegen.native import unmap_compiler_pages
from zimt.driver.options import Options
from zimt.driver.pipeline import build, partition
from zimt.driver.sources import Binding, Source
from zimt.errors import ZimtError
from zimt.shapes import Constraints, evaluate, symbols_of
from zimt_runtime.errors import MismatchError
from zimt_runtime.executable import Executable, Inputs, Outputs
from zimt_runtime.inputs import require_apart
from zimt_runtime.model import Model

Shapes: TypeAlias = Mapping[str, int | tuple[int, int]]

_LARGE_WEIGHT_BYTES = 16 << 20
_MAX_VARIANTS = 64


class _Variant(NamedTuple):
    executable: Executable
    binding: Binding


class CompiledModel(Model):
    """One compilation serves every size, with two named dims that meet in a broadcast taken as equal.

    A call where one of them is 1 and the other is not compiles that variant.
    """

    def __init__(self, source: Source, options: Options, shapes: Shapes) -> None:
        self._source, self._options, self._shapes = source, options, dict(shapes)
        self._compiling = threading.Lock()
        self.compilations = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._variants = [self._compile({})]  # the general one comes first
        super().__init__(self._variants[0].executable, len(self._declared))

    def _compile(self, sizes: Mapping[str, int]) -> _Variant:
        known = Constraints(sizes)
        reading = self._source(known)
        self._declared = reading.shapes
        self._apply_shapes_option(known)
        graph, binding = reading.build()
        program = partition(graph)
        del reading, graph
        is_large = program.weight_bytes >= _LARGE_WEIGHT_BYTES
        if is_large:
            gc.collect()  # graphs are cyclic, and would keep each weight alive after it is packed
            unmap_compiler_pages()
        compiled = build(program, self._options)
        if is_large:
            unmap_compiler_pages()
        self.compilations += 1
        if not sizes:
            self._unstretched, self.kernels = known.unstretched, compiled.kernels
        return _Variant(compiled.executable, binding)

    def _apply_shapes_option(self, known: Constraints) -> None:
        dims = {leaf.name: leaf.dim for shape in self._declared for leaf in symbols_of(*shape)}
        known.origin = "the shapes option"
        for name, given in self._shapes.items():
            if name not in dims:
                raise ZimtError(
                    f"shapes names {name!r}, but this model's dims are: {', '.join(sorted(dims)) or 'none'}"
                )
            bounds = tuple(given) if isinstance(given, tuple | list) else (given, given)
            if len(bounds) != 2 or not all(hasattr(n, "__index__") for n in bounds) or not 0 <= bounds[0] <= bounds[1]:
                raise ZimtError(f"shapes gives {name} as {given!r}, but takes a size or a pair (least, most)")
            known.require(dims[name], ">=", int(bounds[0]), f"{name} is below its least size")
            known.require(dims[name], "<=", int(bounds[1]), f"{name} is above its greatest size")
        known.origin = ""

    def _repeat(self, inputs: Inputs) -> Outputs | None:
        executable, binding = self._variants[0]
        gathered = binding.gather(inputs)
        return None if gathered is None else executable.repeat(gathered)

    def _run(self, inputs: Inputs, originals: Inputs) -> Outputs:
        if self._variants[0].binding.gather(inputs) is None:  # a value that the function reads has changed
            with self._compiling:
                if self._variants[0].binding.gather(inputs) is None:
                    self._start_afresh()
        tried, faults = self._variants, []
        for variant in tried:
            try:
                return _run_variant(variant, inputs, originals)
            except MismatchError as fault:
                faults.append(fault)
        sizes = self._stretching_sizes(inputs)
        if sizes is None:
            raise faults[0]
        with self._compiling:
            # Another thread may have compiled just this variant meanwhile.
            fresh = self._compile(sizes) if self._variants is tried else None
            if fresh is not None:
                self._variants = [tried[0], fresh, *tried[1:_MAX_VARIANTS]]
        return self._run(inputs, originals) if fresh is None else _run_variant(fresh, inputs, originals)

    def _stretching_sizes(self, inputs: Inputs) -> dict[str, int] | None:
        """The sizes of the named dims, if the inputs agree on them and stretch a 1 in some broadcast."""
        axes = [
            axis for shape, x in zip(self._declared, inputs, strict=True) for axis in zip(shape, x.shape, strict=True)
        ]
        sizes = {leaf.name: size for dim, size in axes for leaf in symbols_of(dim) if dim == leaf.dim}
        pairs = [{evaluate(dim, sizes) for dim in pair} for pair in self._unstretched]
        agree = all(evaluate(dim, sizes) == size for dim, size in axes)
        return sizes if agree and any(len(pair) == 2 and 1 in pair for pair in pairs) else None


def _run_variant(variant: _Variant, inputs: Inputs, originals: Inputs) -> Outputs:
    gathered = variant.binding.gather(inputs)
    if gathered is None:
        raise MismatchError("a value that the function reads changed while it was traced")
    require_apart(originals + gathered[len(originals) :], variant.executable.signature.inputs)
    return variant.binding.run(variant.executable, gathered)
