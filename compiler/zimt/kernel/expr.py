"""Fused expressions: the value of one element, as a function of loop axes.

Views are gone by this point; they live on as arithmetic in the offsets of loads. Expressions are
interned, so `is` tells whether two are the same computation.
"""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from zimt.shapes import dtypes
from zimt.shapes.dim import Atom, Dim, Replace, atoms_of, depth_of, interval, leaves_of, map_atoms
from zimt.shapes.dtypes import Array, DType
from zimt.shapes.proof import prove, surely
from zimt.shapes.types import Shape, TensorType


class Axis(Atom):
    """A loop index, from 0 up to its extent. Reductions run over a kernel's inner axes."""

    def __init__(self, name: str, extent: Dim, inner: bool) -> None:
        self.name, self.extent, self.inner = name, extent, inner
        self.low, self.high = 0, max(interval(extent)[1] - 1, 0)
        self.depth = depth_of(extent) + 1
        self.leaves = frozenset([self])

    def ceilings(self, factor: Dim) -> Iterable[tuple[int, tuple[Dim, ...]]]:
        return ((1, (factor * (self.extent - 1),)),)

    def __repr__(self) -> str:
        return self.name


class Indirect(Atom):
    """An index that is computed from data. It is known to be in range."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self.low, self.high = 0, np.inf
        self.leaves = expr.leaves
        self.depth = 1

    def rebuild(self, replace: Replace) -> Dim:
        return Indirect.of(rewrite([self.expr], replace)[0]).dim

    def __repr__(self) -> str:
        return f"<{self.expr}>"


@dataclass(eq=False)
class Buffer:
    """A tensor in memory. Strides count elements."""

    name: str
    type: TensorType
    strides: Shape
    data: Array | None = field(default=None, repr=False)  # of a weight


class Form(enum.Enum):
    CONSTANT = enum.auto()  # detail: the bytes
    INDEX = enum.auto()  # the value of dims[0]
    LOAD = enum.auto()  # detail: the buffer; dims[0]: the offset
    APPLY = enum.auto()  # detail: an elementwise op's name
    GUARD = enum.auto()  # args[0] where all dims are at least 0, else args[1]; the other is never read
    CHECKED = enum.auto()  # args[0] as an index below dims[0]; detail: what to say if it is not
    REDUCE = enum.auto()  # args[0] over the inner axes; detail: the combining op's name
    ANCHOR = enum.auto()  # an element of what the kernel is built around, which runs over the axes in dims
    PLACEHOLDER = enum.auto()  # a value that the schedule supplies; it varies along the axes in dims


_exprs: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_interning = threading.Lock()


class Expr:
    __slots__ = ("__weakref__", "args", "children", "detail", "dims", "dtype", "form", "height", "leaves")

    def __init__(self, form: Form, dtype: DType, detail: Any, args: tuple[Expr, ...], dims: Shape) -> None:
        self.form, self.dtype, self.detail, self.args, self.dims = form, dtype, detail, args, dims
        self.children: tuple[Expr, ...] = args + tuple(index for dim in dims for index in _indirect_indices(dim))
        self.height: int = 1 + max((child.height for child in self.children), default=0)
        self.leaves: frozenset[Atom] = frozenset().union(*(arg.leaves for arg in args), *map(leaves_of, dims))
        if form in (Form.REDUCE, Form.ANCHOR):
            self.leaves = frozenset(leaf for leaf in self.leaves if not (isinstance(leaf, Axis) and leaf.inner))

    @property
    def number(self) -> Any:
        """A constant's value."""
        return np.frombuffer(self.detail, self.dtype)[0]

    def __repr__(self) -> str:
        return self.format(repr)

    def format(self, show: Callable[[Expr], str]) -> str:
        args = [show(arg) for arg in self.args]
        match self.form:
            case Form.CONSTANT:
                return str(self.number)
            case Form.INDEX:
                return f"({self.dims[0]})"
            case Form.LOAD:
                return f"{self.detail.name}[{self.dims[0]}]"
            case Form.GUARD:
                return f"({args[0]} if {' and '.join(f'{dim} >= 0' for dim in self.dims)} else {args[1]})"
            case Form.PLACEHOLDER:
                return str(self.detail)
            case Form.CHECKED:
                return f"checked({args[0]}, {self.dims[0]})"
        name = dtypes.NAMES[self.dtype] if self.detail == "cast" else self.detail
        return f"{'reduce_' * (self.form is Form.REDUCE)}{name}({', '.join(args)})"


def _indirect_indices(dim: Dim) -> Iterator[Expr]:
    for atom in sorted(atoms_of(dim), key=lambda atom: atom.serial):
        if isinstance(atom, Indirect):
            yield atom.expr
        for part in atom.parts:
            yield from _indirect_indices(part)


def make(form: Form, dtype: DType, detail: Hashable = None, args: tuple[Expr, ...] = (), dims: Shape = ()) -> Expr:
    key = (form, dtype, detail, args, dims)
    with _interning:
        expr = _exprs.get(key)
        if expr is None:
            expr = _exprs[key] = Expr(*key)
    return expr


def constant(value: Any, dtype: DType) -> Expr:
    return make(Form.CONSTANT, dtype, np.asarray(value, dtype).tobytes())


def index(dim: Dim) -> Expr:
    return constant(dim, dtypes.i64) if isinstance(dim, int) else make(Form.INDEX, dtypes.i64, dims=(dim,))


def load(buffer: Buffer, offset: Dim) -> Expr:
    return make(Form.LOAD, buffer.type.dtype, buffer, dims=(offset,))


def cast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else make(Form.APPLY, dtype, "cast", (x,))


def widen(x: Expr) -> Expr:
    return cast(x, dtypes.accumulator(x.dtype))


def apply(name: str, dtype: DType, *args: Expr) -> Expr:
    """An elementwise op. On half precision it runs in float32 and then rounds, as in NumPy."""
    if name in ("select", "bitcast"):
        return make(Form.APPLY, dtype, name, args)
    return cast(make(Form.APPLY, dtypes.accumulator(dtype), name, tuple(map(widen, args))), dtype)


def guard(conditions: Iterable[Dim], inside: Callable[[], Expr], outside: Callable[[], Expr]) -> Expr:
    """`inside` where every condition is at least 0, else `outside`."""
    verdicts = {condition: prove(condition, ">=", 0) for condition in conditions}
    if False in verdicts.values():
        return outside()
    undecided = tuple(condition for condition, verdict in verdicts.items() if verdict is None)
    if not undecided:
        return inside()
    first, second = inside(), outside()
    return make(Form.GUARD, first.dtype, args=(first, second), dims=undecided)


def checked_index(position: Expr, size: Dim, subject: str) -> Dim:
    """An index from data, where negative ones count from the end. One out of range fails the call."""
    if position.form in (Form.INDEX, Form.CONSTANT):
        known = position.dims[0] if position.dims else int(position.number)
        for wrapped in known, known + size:
            if surely(wrapped, ">=", 0) and surely(wrapped, "<", size):
                return wrapped
    return Indirect.of(make(Form.CHECKED, dtypes.i64, subject, (position,), (size,))).dim


def reduce(name: str, x: Expr) -> Expr:
    return make(Form.REDUCE, x.dtype, name, (x,))


def placeholder(name: str, dtype: DType, *axes: Dim) -> Expr:
    return make(Form.PLACEHOLDER, dtype, name, dims=axes)


def identity(name: str, dtype: DType) -> Any:
    """The result of a reduction over nothing."""
    least, greatest = dtypes.extremes(dtype)
    return {"add": 0, "mul": 1, "max": least, "min": greatest}[name]


def walk(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each expression under the roots once, operands first. What is under a `stop` is left out."""
    seen: dict[Expr, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        expr, expanded = stack.pop()
        if expanded or (stop and stop(expr)):
            seen[expr] = None
        elif expr not in seen:
            stack.append((expr, True))
            stack.extend((child, False) for child in reversed(expr.children))
    return list(seen)


def rewrite(
    roots: Iterable[Expr], replace: Replace | None = None, swap: Callable[[Expr], Expr] | None = None
) -> list[Expr]:
    """Rebuild bottom up: `replace` maps each dim, and then `swap` maps each expression."""
    roots = list(roots)
    done: dict[Expr, Expr] = {}
    for old in walk(roots):
        args = tuple(done[arg] for arg in old.args)
        dims = old.dims
        if len(old.children) > len(args):
            dims = tuple(_with_indices(dim, done, replace) for dim in dims)
        elif replace:
            dims = tuple(map(replace, dims))
        new = old if args == old.args and dims == old.dims else _remake(old, args, dims)
        done[old] = swap(new) if swap else new
    return [done[root] for root in roots]


def _with_indices(dim: Dim, indices: Mapping[Expr, Expr], replace: Replace | None) -> Dim:
    def atom_value(atom: Atom) -> Dim:
        if isinstance(atom, Indirect):
            return Indirect.of(indices[atom.expr]).dim
        if atom.parts:
            return atom.rebuild(lambda part: _with_indices(part, indices, replace))
        return replace(atom.dim) if replace else atom.dim

    return map_atoms(dim, atom_value)


def _remake(old: Expr, args: tuple[Expr, ...], dims: Shape) -> Expr:
    if old.form is Form.GUARD:
        return guard(dims, lambda: args[0], lambda: args[1])
    return index(dims[0]) if old.form is Form.INDEX else make(old.form, old.dtype, old.detail, args, dims)
