"""The few points along an axis that one thread works on, which it loads and stores 16 bytes at a time where it can.

A thread's points are neighbours if their number divides the axis. Otherwise neighbouring threads take neighbouring
points. That depends on the sizes alone, so the order of a sum does not depend on where the tensors lie.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from zimt.kernel.conversions import memory_dtype, register_dtype
from zimt.kernel.expr import Axis, Expr, Form, Indirect, walk
from zimt.kernel.fused import Store, roots_of
from zimt.kernel.ir import INDEX, Type, Val
from zimt.kernel.scope import Scope
from zimt.schedules.gpu.threads import Threads
from zimt.shapes import Dim, Symbol, exact_quotient
from zimt.shapes.dim import Monomial, from_terms, slope, terms_of

_VECTOR_BYTES = 16
_MOST_POINTS = 8


def unguarded_loads(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in walk(roots, lambda expr: expr.form is Form.GUARD) if expr.form is Form.LOAD]


class Vectors:
    """The host's plan for strips along one axis."""

    def __init__(self, host: Scope, axis: Axis, accesses: Sequence[Expr], points: int | None = None) -> None:
        b = host.b
        along = [access for access in accesses if axis in access.leaves]
        narrowest = min((access.dtype.itemsize for access in along), default=4)
        self.axis = axis
        self.points = 1 if axis.extent == 1 else points or min(_VECTOR_BYTES // narrowest, _MOST_POINTS)
        self.count = host.dim(axis.extent).parts(self.points)
        self.divides = (_remainder(host, axis.extent, self.points)).eq(0)
        self.wide: set[Expr] = set()
        misfit = b.constant(0)
        for access in along if self.points > 1 and self.divides.constant is not False else ():
            lanes, steps = self.lanes_of(access), _other_steps(access.dims[0], axis)
            if steps is not None and not any(isinstance(step, int) and step % lanes for step in steps):
                self.wide.add(access)
                misfit |= b.pure("address_bits", INDEX, host.pointers[access.detail]) & (
                    lanes * access.dtype.itemsize - 1
                )
                for step in steps:
                    misfit |= _remainder(host, step, lanes)
        self.aligned = misfit.eq(0) & self.divides

    def lanes_of(self, access: Expr) -> int:
        return min(self.points, _VECTOR_BYTES // access.dtype.itemsize)

    def strip(self, threads: Threads, scope: Scope, piece: Val, member: Val, group: Val, valid: Val) -> "Strip":
        """A group of threads covers a piece of the axis. Points past its end repeat the last, and store nothing."""
        divides, length = threads.get(self.divides), scope.dim(self.axis.extent)
        first = piece * (group * self.points) + member * divides.select(self.points, 1)
        positions = [first + divides.select(1, group) * point for point in range(self.points)]
        return Strip(
            self,
            threads.get(self.aligned),
            scope.at({self.axis: first.at_most(length - self.points)}),
            [scope.at({self.axis: position.at_most(length - 1)}) for position in positions],
            [valid & (position < length) for position in positions],
        )


def _remainder(host: Scope, dim: Dim, divisor: int) -> Val:
    return host.b.constant(0) if exact_quotient(dim, divisor) is not None else host.dim(dim) & (divisor - 1)


def _other_steps(offset: Dim, axis: Axis) -> list[Dim] | None:
    """If the offset is contiguous along the axis: the sizes that the rest of it is a sum of multiples of."""
    if slope(offset, axis) != 1:
        return None
    steps: dict[Monomial, dict[Monomial, int]] = {}
    for atoms, factor in terms_of(offset - axis.dim).items():
        varying = tuple(atom for atom in atoms if not all(isinstance(leaf, Symbol) for leaf in atom.leaves))
        varying += tuple(atom for atom in atoms if isinstance(atom, Indirect) and atom not in varying)
        steps.setdefault(varying, {})[tuple(atom for atom in atoms if atom not in varying)] = factor
    return list(map(from_terms, steps.values()))


@dataclass
class Strip:
    plan: Vectors
    aligned: Val
    start: Scope  # at the first point, if it is aligned
    points: list[Scope]
    valid: list[Val]

    def at(self, indices: Mapping[Axis, Val]) -> "Strip":
        return replace(self, start=self.start.at(indices), points=[point.at(indices) for point in self.points])

    def learn(self, known: Mapping[Expr, Val]) -> None:
        for scope in self.start, *self.points:
            scope.known |= known

    def load(self, roots: Iterable[Expr]) -> None:
        """Reads ahead what can come as vectors."""
        known = self.points[0].known
        wanted = [x for x in walk(roots, lambda x: x.form is Form.GUARD or x in known) if x in self.plan.wide]
        loads = [load for load in wanted if load not in known]

        def as_vectors() -> list[Val]:
            start, b = self.start.at({}), self.start.b
            lanes = {load: self.plan.lanes_of(load) for load in loads}
            return [
                b.extract(vector, lane).to(register_dtype(load.dtype))
                for load in loads
                for vector in [
                    b.load(start.address(load) + at, lanes[load]) for at in range(0, self.plan.points, lanes[load])
                ]
                for lane in range(lanes[load])
            ]

        def one_by_one() -> list[Val]:
            points = self.at({}).points
            return [point.value(load) for load in loads for point in points]

        values = iter(self.start.b.branch(self.aligned, as_vectors, one_by_one) if loads else ())
        for load in loads:
            for point in self.points:
                point.known[load] = next(values)

    def store(self, stores: Sequence[Store]) -> None:
        """All loads come before any store, since a kernel may work in place."""
        self.load(roots_of(stores))
        values = {store.place: [point.stored_form(store.value) for point in self.points] for store in stores}
        wide = {place: values.pop(place) for place in list(values) if place in self.plan.wide}
        if wide:
            self.start.b.branch(self.aligned, partial(self._store_vectors, wide), partial(self._store_each, wide))
        self._store_each(values)

    def _store_vectors(self, values: Mapping[Expr, list[Val]]) -> None:
        b = self.start.b
        with b.when(self.valid[0]):
            for place, scalars in values.items():
                lanes, address = self.plan.lanes_of(place), self.start.at({}).address(place)
                for at in range(0, len(scalars), lanes):
                    b.store(
                        address + at, b.pure("pack", Type(memory_dtype(place.dtype), lanes), *scalars[at : at + lanes])
                    )

    def _store_each(self, values: Mapping[Expr, list[Val]]) -> None:
        for number, point in enumerate(self.points if values else ()):
            with point.b.when(self.valid[number]):
                for place, scalars in values.items():
                    point.at({}).store(place, scalars[number])
