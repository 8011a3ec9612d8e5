"""The inputs of a traced graph: where each comes from at a call, and what is written back to it."""

import itertools
import math
import re
from collections.abc import Container

import numpy as np

from zimt.errors import InputError, UnsupportedError
from zimt.frontends.numpy.aliasing import Region, Sliced
from zimt.frontends.numpy.arrays import as_array, layout_of
from zimt.frontends.numpy.guards import Source
from zimt.frontends.numpy.scalars import SymInt, Weak, from_dim
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Builder, Layout, Value
from zimt.ops import splices
from zimt.ops.control import BindDim
from zimt.shapes import Dim, TensorType, dtypes
from zimt_runtime.device_arrays import DeviceArray, device_view, is_on_gpu

_MAX_WRITES = 8  # per input; past that, one write of the whole array compiles faster


class Inputs:
    """An input may first be met inside a branch or a loop, so all go straight to the outermost builder."""

    def __init__(self, builder: Builder, symbolic_sizes: bool) -> None:
        self.sources: list[Source] = []
        self._builder = builder
        self._symbolic_sizes = symbolic_sizes
        self._arrays: list[tuple[Value, Tracer]] = []
        self._names: set[str] = set()

    def number(self, source: Source) -> int | SymInt | Weak:
        source.pin_type()
        if type(source.obj) is float:
            return Weak(self._add(source, TensorType(dtypes.f64, ())), lambda: source)
        dim = self._declare(source.label, -math.inf, source.obj)
        self._builder.add(BindDim(dim), [self._add(source, TensorType(dtypes.i64, ()))])
        return from_dim(dim)

    def array(self, source: Source) -> Tracer:
        try:
            array = device_view(source.obj) if is_on_gpu(source.obj) else as_array(source.obj)
            dtype = dtypes.as_dtype(array.dtype)
        except (InputError, UnsupportedError) as error:
            raise type(error)(f"{source.label}: {error}") from None
        if array.ndim == 0:
            source.pin_type()
        shape: tuple[Dim, ...] = array.shape
        if self._symbolic_sizes:
            shape = tuple(self._declare(f"{source.label}_{axis}", 0, size) for axis, size in enumerate(array.shape))
        tracer = self.typed(source, TensorType(dtype, shape), layout_of(array))
        tracer.is_scalar = isinstance(source.obj, np.generic)
        tracer.memory.read_only = not (array.writable if isinstance(array, DeviceArray) else array.flags.writeable)
        return tracer

    def typed(self, source: Source, type: TensorType, layout: Layout | None = None) -> Tracer:
        value = self._add(source, type, layout)
        tracer = Tracer(value)
        tracer.memory.builder = self._builder
        if layout:
            tracer.memory.order = layout.order if layout.dense == type.rank else None
        self._arrays.append((value, tracer))
        return tracer

    def write_back(self) -> None:
        """End the graph with the writes that the program made to the caller's arrays."""
        writes = []
        for target, tracer in self._arrays:
            final, whole = tracer.value, Region.whole(target.shape)
            regions = list(dict.fromkeys(region.resolved() for region in tracer.memory.written))
            for region in [whole] if whole in regions or len(regions) > _MAX_WRITES else regions:
                writes.append((target, Sliced(region).read(final), region.starts, region.steps))
        for write in writes:
            splices.write(*write)

    def _add(self, source: Source, type: TensorType, layout: Layout | None = None) -> Value:
        self.sources.append(source)
        name = _unique(source.label, self._names)
        self._names.add(name)
        return self._builder.input(type, name, layout)

    def _declare(self, label: str, low: float, example: int) -> Dim:
        known = self._builder.graph.constraints
        stem = re.sub(r"[\W_]+", "_", label, flags=re.ASCII).strip("_")
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        return known.declare(_unique(stem, known.examples), low, example=example)


def _unique(stem: str, taken: Container[str]) -> str:
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)
