"""Gathers stages into kernels: each joins its producers and its siblings, unless that makes a cycle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from zimt.graph import Origin
from zimt.kernel.expr import Buffer, Expr, Form
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.products import library_form, suits_library
from zimt.passes.merging import merge

_MAX_REACH = 128  # how far back a stage looks, which keeps grouping linear


@dataclass(eq=False)
class Group:
    kernel: Kernel
    origins: dict[Origin, None]
    position: int
    after: set[Group] = field(default_factory=set)
    absorbed_by: Group | None = None
    overwrites: bool = False  # memory that held something before

    @property
    def current(self) -> Group:
        group = self
        while group.absorbed_by:
            group = group.absorbed_by
        return group

    @property
    def predecessors(self) -> set[Group]:
        self.after = {group.current for group in self.after} - {self}
        return self.after

    @property
    def may_fail(self) -> bool:
        return any(expr.form is Form.CHECKED for expr in self.kernel.exprs)


class Grouping:
    """Takes stages in an order that could run, and keeps its groups in such an order."""

    def __init__(self, products_by_library: bool) -> None:
        self.products_by_library = products_by_library
        self.groups: list[Group] = []
        self._writers: dict[Buffer, Group] = {}
        self._readers: defaultdict[Buffer, list[Group]] = defaultdict(list)
        self._fallible: list[Group] = []

    def add(self, stage: Kernel, origins: dict[Origin, None], overwrites: bool = False) -> None:
        group = Group(stage, origins, len(self.groups), overwrites=overwrites)
        self.groups.append(group)
        store = stage.stores[0]
        group.after = {self._writers[buffer] for buffer in stage.buffers if buffer in self._writers}
        if overwrites:
            # A call that fails leaves the caller's arrays as they were.
            group.after.update(self._readers[store.buffer], self._fallible)
        neighbours = list(self._neighbours(stage))
        self._writers[store.buffer] = group
        for buffer in stage.buffers:
            self._readers[buffer].append(group)
        if group.may_fail:
            self._fallible.append(group)
        for neighbour, buffer in neighbours:
            self._join(neighbour.current, group.current, buffer)

    def _neighbours(self, stage: Kernel) -> Iterator[tuple[Group, Buffer]]:
        """Producers, the latest first, and then the last reader of each tensor that the stage streams through."""
        loaded = dict.fromkeys(load.detail for load in stage.loads)
        producers = [(self._writers[buffer], buffer) for buffer in loaded if buffer in self._writers]
        yield from sorted(producers, key=lambda pair: -pair[0].current.position)
        for load in stage.loads:
            if stage.axes and load.leaves.issuperset(stage.axes) and self._readers[load.detail]:
                sibling = self._readers[load.detail][-1]
                if {sibling.current.kernel.style, stage.style} <= {Style.MAP, Style.REDUCE}:
                    yield sibling, load.detail

    def _join(self, first: Group, second: Group, buffer: Buffer) -> None:
        first, second = sorted((first, second), key=lambda group: group.position)
        if first is second or second.position - first.position > _MAX_REACH:
            return
        accesses = _access(first.kernel, buffer), _access(second.kernel, buffer)
        if accesses[0] is None or accesses[1] is None or not _may_share_a_kernel(first, second):
            return
        needed_before = _ancestors_since(second, first.position)
        if any(first in group.predecessors for group in needed_before):
            return
        kernel = merge(first.kernel, second.kernel, accesses[0].dims[0], accesses[1].dims[0])
        if kernel is None or (self.products_by_library and _is_past_the_library(kernel)):
            return
        first.kernel, second.absorbed_by = kernel, first
        first.origins |= second.origins
        first.after |= second.after
        first.overwrites |= second.overwrites
        start = first.position
        later = [group for group in self.groups[start + 1 :] if group is not second]
        self.groups[start:] = sorted([first, *later], key=lambda group: group not in needed_before)
        for position in range(start, len(self.groups)):
            self.groups[position].position = position


def _may_share_a_kernel(*groups: Group) -> bool:
    """Memory is overwritten only by a kernel that reads each element once, and cannot fail halfway."""
    if not any(group.overwrites for group in groups):
        return True
    return not any(group.may_fail or group.kernel.style is Style.REDUCE for group in groups)


def _is_past_the_library(kernel: Kernel) -> bool:
    """Such an epilogue would be a launch of its own, and is better left to fuse with what follows it."""
    if kernel.style is not Style.MATMUL or not suits_library(kernel.anchor):
        return False
    return not all(library_form(store.value, kernel.anchor)[0] for store in kernel.stores)


def _access(kernel: Kernel, buffer: Buffer) -> Expr | None:
    accesses: Iterable[Expr] = (*(store.place for store in kernel.stores), *kernel.loads)
    return next((access for access in accesses if access.detail is buffer), None)


def _ancestors_since(group: Group, position: int) -> set[Group]:
    found: set[Group] = set()
    pending = [group]
    while pending:
        fresh = {earlier for earlier in pending.pop().predecessors if earlier.position > position} - found
        found |= fresh
        pending += fresh
    return found
