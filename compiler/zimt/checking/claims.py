"""Proves that a program's outputs have the claimed types, or finds sizes at which they do not."""

from collections.abc import Sequence

from zimt.analysis.facts import implies
from zimt.analysis.subject import Subject
from zimt.checking.campaign import CheckError
from zimt.errors import ZimtError
from zimt.shapes import Dim, TensorType, evaluate, symbol
from zimt.shapes.cases import always
from zimt.shapes.parsing import parse_type


def prove_outputs(subject: Subject, claims: Sequence[str]) -> None:
    outputs = subject.graph.outputs
    if isinstance(claims, str):
        raise ZimtError('outputs is a list, such as outputs=["f32[batch, 768]"]')
    if len(claims) != len(outputs):
        raise CheckError(f"{len(claims)} outputs are claimed, but they are {[value.type for value in outputs]}")
    _require_free_dims(subject)
    dims = dict(subject.dims)
    for name, value, text in zip(subject.graph.output_names, outputs, claims, strict=True):
        _name_sizes_from_data(subject, parse_type(text, symbol), value.type, dims)
        try:
            claimed = parse_type(text, dims.__getitem__)
        except KeyError as error:
            cause = f"{error} is not a dim of the inputs, nor a size that depends on data"
            raise CheckError(f"{name} is {value.type}, not {text}: {cause}", value=name) from None
        _prove(subject, name, value.type, claimed, text)


def _require_free_dims(subject: Subject) -> None:
    """A claim for all sizes would say little if the program took only `n == 4`, or only `m == n`."""
    for fact in subject.facts:
        if fact.equates_a_dim and str(fact.left) in subject.dims and fact.origin != "the shapes option":
            name = str(fact.left)
            sizes = subject.space.in_full(subject.space.near(2))
            sizes[name] += 1
            listed = ", ".join(f"{dim}={size}" for dim, size in sizes.items())
            message = f"the inputs let {name} vary, but {fact.origin} needs {fact}. At {listed}, {fact.reason}"
            raise CheckError(message, sizes)


def _name_sizes_from_data(subject: Subject, claimed: TensorType, actual: TensorType, dims: dict[str, Dim]) -> None:
    """A new name that stands alone on an axis whose size depends on data names that size."""
    for dim, size in zip(claimed.shape, actual.shape, strict=False):
        if dim == symbol(name := str(dim)) and subject.graph.constraints.depends_on_data(size):
            dims.setdefault(name, size)


def _prove(subject: Subject, name: str, actual: TensorType, claimed: TensorType, text: str) -> None:
    headline = f"{name} is {actual}, not {text}"
    if (actual.dtype, actual.rank) != (claimed.dtype, claimed.rank):
        raise CheckError(headline, value=name)
    unproved = [pair for pair in zip(actual.shape, claimed.shape, strict=True) if not _equal(subject, *pair)]
    for pair in unproved:
        if (sizes := subject.space.counter_example(*pair)) is not None:
            real, wanted = ([evaluate(size, sizes) for size in type.shape] for type in (actual, claimed))
            example = f"at {subject.space.describe(sizes)} its shape is {real}, not {wanted}"
            raise CheckError(f"{headline}: {example}", subject.space.in_full(sizes), name)
    for size, dim in unproved:
        cause = "depends on data" if subject.graph.constraints.depends_on_data(size, dim) else "has no proof"
        raise CheckError(f"{name} is {actual}, and whether that is {text} is open: {size} == {dim} {cause}", value=name)


def _equal(subject: Subject, a: Dim, b: Dim) -> bool:
    return always(a, "==", b) or any(implies(fact, a - b, "==") for fact in subject.facts if fact.elements == 1)
