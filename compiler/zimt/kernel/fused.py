"""A fused kernel: an iteration space, and the stores that each point of it makes."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from zimt.kernel.expr import Axis, Buffer, Expr, Form, Indirect, load, rewrite, walk
from zimt.shapes import Dim, Symbol, exact_quotient, product, surely, symbols_of
from zimt.shapes.dim import Atom, Substitution, atoms_of, leaves_of, map_atoms, slope
from zimt.shapes.piecewise import Quotient
from zimt.shapes.types import unflatten

_MAX_SPLITS = 24


class Style(enum.Enum):
    """Which schedule a kernel needs."""

    MAP = "map"
    REDUCE = "reduce"
    MATMUL = "matmul"
    ATTENTION = "attention"
    SCATTER = "scatter"
    SCAN = "scan"
    SORT = "sort"


class Store(NamedTuple):
    place: Expr  # written as the load that would read it back
    value: Expr

    @property
    def buffer(self) -> Buffer:
        return self.place.detail  # type: ignore[no-any-return]

    @property
    def offset(self) -> Dim:
        return self.place.dims[0]


def roots_of(stores: Iterable[Store]) -> list[Expr]:
    """What must be computed to make the stores: their values, and any indices that come from data."""
    return [root for store in stores for root in (*store.place.children, store.value)]


@dataclass(frozen=True)
class Kernel:
    """A store is made once for each point of the axes that its offset depends on."""

    style: Style
    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]

    @property
    def outer(self) -> list[Axis]:
        return [axis for axis in self.axes if not axis.inner]

    @property
    def inner(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.inner]

    @cached_property
    def exprs(self) -> list[Expr]:
        """All that the kernel computes, operands first."""
        return walk(roots_of(self.stores))

    @cached_property
    def loads(self) -> list[Expr]:
        return [expr for expr in self.exprs if expr.form is Form.LOAD]

    @property
    def accesses(self) -> list[Expr]:
        return [*self.loads, *(store.place for store in self.stores)]

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(access.detail for access in self.accesses))

    @property
    def anchor(self) -> Expr:
        """The product, attention, scan or sort that the kernel is built around."""
        return next(expr for expr in reversed(self.exprs) if expr.form is Form.ANCHOR)

    @property
    def dims(self) -> list[Dim]:
        return [dim for expr in (*self.exprs, *(store.place for store in self.stores)) for dim in expr.dims]

    @property
    def symbols(self) -> list[Symbol]:
        dims = self.dims
        axes = {*self.axes, *(leaf for dim in dims for leaf in leaves_of(dim) if isinstance(leaf, Axis))}
        return sorted(symbols_of(*dims, *(axis.extent for axis in axes)), key=lambda leaf: leaf.name)

    def rewritten(
        self,
        axes: Sequence[Axis] | None = None,
        indices: Mapping[Axis, Dim] | None = None,
        swap: Callable[[Expr], Expr] | None = None,
    ) -> Kernel:
        """Over new axes, given each old axis in terms of them."""
        changed = {axis: index for axis, index in (indices or {}).items() if index != axis.dim}
        stores = self.stores
        if changed or swap:
            roots = rewrite(
                [root for store in stores for root in store], Substitution(changed) if changed else None, swap
            )
            stores = tuple(map(Store, roots[::2], roots[1::2]))
        return Kernel(self.style, self.axes if axes is None else tuple(axes), stores)

    def keeping(self, buffers: Container[Buffer]) -> Kernel:
        """Without its stores to other buffers. That may leave a plain map."""
        kept = Kernel(self.style, self.axes, tuple(store for store in self.stores if store.buffer in buffers))
        if self.style in (Style.MAP, Style.SCATTER) or any(
            expr.form in (Form.REDUCE, Form.ANCHOR) for expr in kept.exprs
        ):
            return kept
        return Kernel(Style.REDUCE if self.inner else Style.MAP, self.axes, kept.stores)

    def with_buffers(self, buffers: Mapping[Buffer, Buffer]) -> Kernel:
        return self.rewritten(swap=lambda old: load(buffers[old.detail], *old.dims) if old.form is Form.LOAD else old)

    def regrouped(self, groups: Sequence[Sequence[Axis]]) -> Kernel:
        """With one axis for each group of axes, in that order."""
        axes = new_axes(
            [(product(axis.extent for axis in group), any(axis.inner for axis in group)) for group in groups]
        )
        indices: dict[Axis, Dim] = {}
        for merged, group in zip(axes, groups, strict=True):
            indices.update(zip(group, unflatten(merged.dim, [axis.extent for axis in group]), strict=True))
        return self.rewritten(axes, indices)

    def coalesced(self) -> Kernel:
        """With neighbouring axes joined wherever no index tells them apart."""
        dims = set(self.dims)
        groups: list[list[Axis]] = []
        for axis in self.axes:
            if groups and groups[-1][-1].inner == axis.inner and all(joins(d, groups[-1][-1], axis) for d in dims):
                groups[-1].append(axis)
            else:
                groups.append([axis])
        return self if len(groups) == len(self.axes) else self.regrouped(groups)

    def without_quotients(self) -> Kernel:
        """With axes split wherever a reshape divides them evenly, which leaves the offsets linear."""
        kernel = self
        for _ in range(_MAX_SPLITS):
            split = next(kernel._even_splits(), None)
            if split is None:
                break
            divided, low = split
            extents = [(axis.extent, axis.inner) for axis in kernel.axes]
            at = kernel.axes.index(divided)
            extents[at : at + 1] = (divided.extent // low, divided.inner), (low, divided.inner)
            axes = new_axes(extents)
            indices = (
                [axis.dim for axis in axes[:at]],
                [axes[at].dim * low + axes[at + 1].dim],
                [a.dim for a in axes[at + 2 :]],
            )
            kernel = kernel.rewritten(axes, dict(zip(kernel.axes, [i for run in indices for i in run], strict=True)))
        return kernel

    def _even_splits(self) -> Iterator[tuple[Axis, Dim]]:
        for quotient in quotients_in(self.dims):
            for axis in self.axes:
                step = slope(quotient.dividend, axis)
                low = None if step is None else exact_quotient(quotient.divisor, step)
                if low is None or low in (1, axis.extent) or not surely(low, ">=", 0):
                    continue
                if exact_quotient(axis.extent, low) is not None:
                    yield axis, low

    def __str__(self) -> str:
        """Loads and constants stand in line; every other expression gets a number."""
        names: dict[Expr, str] = {}
        loops = ", ".join(f"{axis} < {axis.extent}" for axis in self.axes)
        lines = [f"{self.style.value} over ({loops}):"]
        for expr in self.exprs:
            names[expr] = expr.format(names.__getitem__)
            if expr.args:
                lines.append(f"  t{len(lines) - 1} = {names[expr]}")
                names[expr] = f"t{len(lines) - 2}"
        return "\n".join([*lines, *(f"  {store.place} = {names[store.value]}" for store in self.stores)])


def new_axes(extents: Sequence[tuple[Dim, bool]]) -> tuple[Axis, ...]:
    """Axes for (extent, is inner) pairs. They are named by position, so equal kernels have equal axes."""
    return tuple(Axis.of(f"{'ir'[inner]}{at}", extent, inner) for at, (extent, inner) in enumerate(extents))


def memory_order(axes: Sequence[Axis], offset: Dim) -> list[Axis]:
    """The axes that an offset depends on: slowest first if it is dense, else as they come."""
    used = [axis for axis in axes if axis in leaves_of(offset)]
    by_stride = {slope(offset, axis): axis for axis in used}
    fastest_first: list[Axis] = []
    stride: Dim = min((step for step in by_stride if isinstance(step, int)), default=1)
    while stride in by_stride:
        fastest_first.append(by_stride.pop(stride))
        stride = stride * fastest_first[-1].extent
    return fastest_first[::-1] if len(fastest_first) == len(used) else used


def joins(dim: Dim, slow: Axis, fast: Axis) -> bool:
    """Whether the dim sees the two axes only as slow * extent + fast."""
    if any(isinstance(atom, Indirect) for atom in atoms_of(dim)):
        # What an index from data depends on is judged by its own dims.
        dim = map_atoms(dim, lambda atom: 0 if isinstance(atom, Indirect) else atom.dim)
    step = slope(dim, fast)
    return step is not None and slope(dim, slow) == step * fast.extent


def quotients_in(dims: Sequence[Dim]) -> list[Quotient]:
    found: dict[Atom, None] = {}
    pending = list(dims)
    while pending:
        for atom in atoms_of(pending.pop()):
            if atom.parts and atom not in found:
                found[atom] = None
                pending += atom.parts
    return sorted((atom for atom in found if isinstance(atom, Quotient)), key=lambda atom: (atom.depth, atom.serial))
