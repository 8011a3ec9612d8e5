"""Compares the shapes that an ONNX file declares with those that its nodes give."""

import ast
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from zimt.analysis.sizes import number
from zimt.analysis.subject import Subject
from zimt.shapes import Dim, TensorType
from zimt.shapes.dtypes import NAMES
from zimt.shapes.parsing import read_dim

if TYPE_CHECKING:
    from onnx import TensorShapeProto, TypeProto


class WrongShape(NamedTuple):
    value: str
    declared: str
    inferred: TensorType
    cause: str


class FixedAxis(NamedTuple):
    value: str
    axis: int
    dim: str  # as declared
    size: int
    origin: str = ""
    or_one: bool = False  # a broadcast fixes it, so 1 would also do


def wrong_shapes(subject: Subject) -> list[WrongShape]:
    """A size counts as wrong only with valid sizes that show it."""
    if subject.proto is None:
        return []
    judge, graph = _Judge(subject), subject.proto.graph
    found: dict[str, WrongShape] = {}
    for info in *graph.output, *graph.value_info:
        if info.name in subject.values and info.type.HasField("tensor_type"):
            declared, inferred = info.type.tensor_type, subject.values[info.name].type
            if cause := next(judge.faults(info.name, declared, inferred), None):
                found.setdefault(info.name, WrongShape(info.name, _spelled(declared), inferred, cause))
    return list(found.values())


def fixed_axes(subject: Subject) -> list[FixedAxis]:
    """Those of inputs and outputs that are declared dynamic, but can have only one size."""
    return [x for x in (*_fixed_inputs(subject), *_fixed_outputs(subject)) if x.origin != "the shapes option"]


def _fixed_inputs(subject: Subject) -> Iterator[FixedAxis]:
    for (name, value), declared in zip(subject.inputs.items(), subject.declared, strict=True):
        for axis, (dim, size) in enumerate(zip(declared, value.shape, strict=True)):
            if isinstance(size, int) and not isinstance(dim, int):
                yield _attributed(FixedAxis(name, axis, str(dim), size), subject)


def _fixed_outputs(subject: Subject) -> Iterator[FixedAxis]:
    for info in subject.proto.graph.output if subject.proto else ():
        value, declared = subject.values[info.name], info.type.tensor_type.shape.dim
        origin = str(value.producer.origin) if value.producer else ""
        for axis, (dim, size) in enumerate(zip(declared, value.shape, strict=False)):
            if isinstance(size, int) and dim.dim_param and len(declared) == value.rank:
                yield _attributed(FixedAxis(info.name, axis, str(dim.dim_param), size, origin), subject)


def _attributed(axis: FixedAxis, subject: Subject) -> FixedAxis:
    """To the op that fixes its dim, or the dim that this equals."""
    equalities = {str(fact.left): fact for fact in subject.facts if fact.equates_a_dim}
    name = axis.dim
    while subject.dims.get(axis.dim) == axis.size and (fact := equalities.pop(name, None)):
        axis, name = axis._replace(origin=fact.origin, or_one=axis.or_one or fact.stretches), str(fact.right)
    return axis


class _Judge:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._counter_example = cache(subject.space.counter_example)
        self._expression = cache(self._read)
        self._first_uses: dict[str, tuple[Dim, str]] = {}  # of the names that are not about the inputs

    def faults(self, name: str, declared: "TypeProto.Tensor", inferred: TensorType) -> Iterator[str]:
        from zimt.frontends.onnx.model import DTYPES

        if declared.elem_type and DTYPES.get(declared.elem_type) != inferred.dtype:
            yield "the element type differs"
        if not declared.HasField("shape"):
            return
        if len(declared.shape.dim) != inferred.rank:
            yield "the rank differs"
            return
        for axis, (dim, size) in enumerate(zip(declared.shape.dim, inferred.shape, strict=True)):
            claimed, source = self._claim(dim, size, name)
            if claimed == size:
                continue
            if isinstance(claimed, int) and isinstance(size, int):
                yield f"axis {axis} is {size}, not {claimed}{source}"
            elif (sizes := self._counter_example(claimed, size)) is not None:
                where = self._subject.space.describe(sizes)
                yield f"at {where}, axis {axis} is {number(size, sizes)}, not {number(claimed, sizes)}{source}"

    def _claim(self, dim: "TensorShapeProto.Dimension", size: Dim, value: str) -> tuple[Dim, str]:
        """What the file says that an axis is. A name of its own says only that all its uses are equal."""
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else size, ""
        text = dim.dim_param
        if not isinstance(text, str) or not any(map(str.isalpha, text)):
            return size, ""
        if (expression := self._expression(text)) is not None:
            return expression, ""
        first, user = self._first_uses.setdefault(text, (size, value))
        return first, f" as {text} is in {user}"

    def _read(self, text: str) -> Dim | None:
        dims = self._subject.dims
        if text in dims:
            return dims[text]
        try:
            tree = ast.parse(text.replace("Min(", "min(").replace("Max(", "max("), mode="eval")
            return read_dim(tree.body, dims.__getitem__, lambda node, cause: ValueError(cause))
        except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
            return None


def _spelled(declared: "TypeProto.Tensor") -> str:
    from zimt.frontends.onnx.model import DTYPES, type_name

    dtype = NAMES[DTYPES[declared.elem_type]] if declared.elem_type in DTYPES else type_name(declared.elem_type)
    sizes = (str(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or "?") for dim in declared.shape.dim)
    return f"{dtype}[{', '.join(sizes) if declared.HasField('shape') else '...'}]"
