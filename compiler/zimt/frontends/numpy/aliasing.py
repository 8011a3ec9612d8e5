"""Mutation as pure SSA. An array is a base that holds the current value, or a view that derives it from its parent.

Writing to a view gives each of its ancestors a new value. Whether a reshape is a view depends on sizes and strides,
so that is decided, and guarded, only once something writes to the memory in question.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from zimt.errors import ShapeError, UnsupportedError
from zimt.graph import Value, constraints, current
from zimt.ops import indexing, splices, views
from zimt.shapes import Dim, Shape
from zimt.shapes.types import row_major_strides


class Region(NamedTuple):
    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> Region:
        return cls((0,) * len(shape), (1,) * len(shape), shape)

    @classmethod
    def of(cls, axes: list[tuple[Dim, int, Dim]]) -> Region:
        """From the start, step and size of each axis."""
        return cls(tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes), tuple(axis[2] for axis in axes))

    def resolved(self) -> Region:
        resolve = constraints().resolve
        return Region(tuple(map(resolve, self.starts)), self.steps, tuple(map(resolve, self.shape)))


class Patch(NamedTuple):
    """New contents for a region of an array."""

    region: Region
    new: Value

    @classmethod
    def whole(cls, new: Value) -> Patch:
        return cls(Region.whole(new.shape), new)

    def applied(self, old: Value) -> Value:
        if self.region.resolved() == Region.whole(old.shape):
            return self.new
        return splices.update_slice(old, self.new, self.region.starts, self.region.steps)


class View:
    """How an array derives from its parent."""

    writable = True
    keeps_axis_order = True

    def read(self, parent: Value) -> Value:
        raise NotImplementedError

    def write(self, parent: Value, patch: Patch) -> Patch:
        """A change to the view, as a change to the parent."""
        raise NotImplementedError

    def strides(self, parent: Shape, strides: Shape) -> Shape | None:
        return None


@dataclass
class Sliced(View):
    region: Region

    def read(self, parent: Value) -> Value:
        starts, steps, shape = self.region.resolved()
        if parent.op == splices.UpdateSlice(starts, steps) and parent.operands[1].shape == shape:
            return parent.operands[1]
        return views.strided_slice(parent, starts, steps, shape)

    def write(self, parent: Value, patch: Patch) -> Patch:
        (starts, steps, _), inner = self.region, patch.region
        combined = tuple(a * b for a, b in zip(steps, inner.steps, strict=True))
        return Patch(Region(views.strided(starts, steps, inner.starts), combined, inner.shape), patch.new)

    def strides(self, parent: Shape, strides: Shape) -> Shape:
        return tuple(stride * step for stride, step in zip(strides, self.region.steps, strict=True))


@dataclass
class Transposed(View):
    perm: tuple[int, ...]
    keeps_axis_order = False

    def read(self, parent: Value) -> Value:
        return views.transpose(parent, self.perm)

    def write(self, parent: Value, patch: Patch) -> Patch:
        axes, back = list(zip(*patch.region, strict=True)), views.invert(self.perm)
        return Patch(Region.of([axes[axis] for axis in back]), views.transpose(patch.new, back))

    def strides(self, parent: Shape, strides: Shape) -> Shape:
        return tuple(strides[axis] for axis in self.perm)


@dataclass
class Reshaped(View):
    shape: Shape
    needs_contiguous: bool = False  # as `ravel` does, which copies whatever is not

    def read(self, parent: Value) -> Value:
        return views.reshape(parent, self.shape)

    def write(self, parent: Value, patch: Patch) -> Patch:
        sizes = map(constraints().resolve, self.shape)
        axes = list(zip(sizes, zip(*patch.region.resolved(), strict=True), strict=True))
        if not self.moves_only_unit_axes(parent.shape) or any(size == 1 and axis[2] != 1 for size, axis in axes):
            return Patch.whole(views.reshape(patch.applied(self.read(parent)), parent.shape))
        kept = (axis for size, axis in axes if size != 1)
        region = Region.of([(0, 1, 1) if size == 1 else next(kept) for size in parent.shape])
        return Patch(region, views.reshape(patch.new, region.shape))

    def moves_only_unit_axes(self, parent: Shape) -> bool:
        return [n for n in map(constraints().resolve, self.shape) if n != 1] == [n for n in parent if n != 1]

    def strides(self, parent: Shape, strides: Shape) -> Shape | None:
        """None where NumPy copies: the new axes must split the evenly spaced runs of the old ones."""
        if all(n == 1 or a == b for n, a, b in zip(parent, strides, row_major_strides(parent), strict=True)):
            return row_major_strides(self.shape)
        decide = constraints().decide
        runs: list[tuple[Dim, Dim]] = []
        for size, stride in zip(parent, strides, strict=True):
            if decide(size, ">", 1):
                joins = bool(runs) and decide(runs[-1][1], "==", size * stride)
                runs.append((size * runs.pop()[0] if joins else size, stride))
        length, stride = runs.pop() if runs else (1, 1)
        if self.needs_contiguous and (runs or decide(stride, "!=", 1)):
            return None
        result: list[Dim] = []
        taken: Dim = 1
        for size in reversed(self.shape):
            if runs and decide(taken, "==", length):
                (length, stride), taken = runs.pop(), 1
            result.insert(0, stride * taken)
            taken = taken * size
        return None if runs else tuple(result)


@dataclass
class Taken(View):
    """One position along an axis, which comes from data."""

    axis: int
    position: Value

    def read(self, parent: Value) -> Value:
        return indexing.take(parent, self.position, self.axis)

    def write(self, parent: Value, patch: Patch) -> Patch:
        rows, new = views.move_axes(parent, [self.axis], [0]), patch.applied(self.read(parent))
        return Patch.whole(views.move_axes(indexing.scatter(rows, [self.position], new), [0], [self.axis]))

    def strides(self, parent: Shape, strides: Shape) -> Shape:
        return views.replaced(strides, self.axis)


@dataclass
class ReadOnly(View):
    """Any function of the parent that NumPy gives as a read-only view, such as `broadcast_to` or `diagonal`."""

    derive: Callable[[Value], Value]
    writable = False
    keeps_axis_order = False

    def read(self, parent: Value) -> Value:
        return self.derive(parent)


class Memory:
    """What the views of one base share."""

    def __init__(self, order: tuple[int, ...] | None) -> None:
        self.order = order  # the axes of a packed base, slowest first; None if NumPy's layout is not known
        self.builder = current()
        self.read_only = False
        self.written: list[Region] = []
        self.undecided: list[weakref.ref[Variable]] = []  # reshapes, which may turn out to be copies
        self.may_alias: list[Memory] = [self]
        self.in_doubt = False  # something that may alias it was written

    def require_known(self) -> None:
        if self.in_doubt:
            raise UnsupportedError(
                "an array was reshaped and then written, and whether NumPy's reshape is a view depends on a memory "
                "layout that is not known here; call .copy() before reshaping"
            )


class Variable:
    def __init__(self, value: Value, row_major: bool = True) -> None:
        """A new array. `row_major` says that NumPy would surely lay it out in C order."""
        self._value = value
        self._memory = Memory(tuple(range(value.rank)) if row_major or value.rank < 2 else None)
        self._link: tuple[Variable, View] | None = None
        self._derived_from: tuple[Value, object] | None = None

    def view_by(self, view: View) -> Self:
        parent = self.value
        child = type(self)(view.read(parent))
        child._link, child._derived_from = (self, view), (parent, current())
        if isinstance(view, Reshaped):
            child._link = self, Reshaped(child._value.shape, view.needs_contiguous)
            if view.needs_contiguous or not view.moves_only_unit_axes(parent.shape):
                self.memory.undecided.append(weakref.ref(child))
        return child

    @property
    def memory(self) -> Memory:
        return self._link[0].memory if self._link else self._memory

    @property
    def value(self) -> Value:
        """The contents at this point of the program."""
        if self._link is None:
            self._memory.require_known()
        else:
            parent, view = self._link
            if (state := (parent.value, current())) != self._derived_from:
                self._value, self._derived_from = view.read(state[0]), state
        return self._value

    @property
    def has_row_major_order(self) -> bool:
        """Whether strides surely fall from axis to axis, so that NumPy lays out results from it in C order."""
        if self._value.rank < 2:
            return True
        if self._link is None:
            return self._memory.order == tuple(range(self._value.rank))
        return self._link[1].keeps_axis_order and self._link[0].has_row_major_order

    def assign(self, new: Value) -> None:
        """Overwrite the contents with a value of the same type."""
        self._settle_reshapes()
        memory = self.memory
        if memory.builder is not current():
            raise UnsupportedError(
                "a branch or loop body writes to an array from outside it; pass the array in, and return it"
            )
        array, patch = self, Patch.whole(new)
        while array._link and array._link[1].writable:
            array, view = array._link
            patch = view.write(array.value, patch)
        if array._link or memory.read_only:
            raise ShapeError("the array that is written is read-only")
        if new is not self.value:  # as it is when `x[1:] += 1` stores what it has just changed
            array._value = patch.applied(array.value)
            memory.written.append(patch.region)
            for other in memory.may_alias:
                other.in_doubt |= other is not memory

    def _settle_reshapes(self) -> None:
        memory = self.memory
        undecided, memory.undecided = memory.undecided, []
        for reference in undecided:
            if (array := reference()) is not None and array._link:
                parent, view = array._link
                strides = parent._strides()
                if strides is None or view.strides(parent.value.shape, strides) is None:
                    array._detach(surely=strides is not None)

    def _detach(self, surely: bool) -> None:
        """Turn a view into the copy that NumPy made, or may have made."""
        shared, self._value, self._link = self.memory, self.value, None
        if not surely:
            self._memory.order, self._memory.may_alias = None, shared.may_alias
            shared.may_alias.append(self._memory)

    def _strides(self) -> Shape | None:
        if self._link:
            parent, view = self._link
            strides = parent._strides()
            return None if strides is None else view.strides(parent.value.shape, strides)
        order = self._memory.order
        if order is None:
            return None
        packed = row_major_strides([self._value.shape[axis] for axis in order])
        return tuple(packed[position] for position in views.invert(order))
