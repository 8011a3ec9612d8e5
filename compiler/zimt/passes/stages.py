"""Turns each stored value into a stage: a kernel of its own, with its inlined producers as one expression."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from zimt.graph import Graph, Kind, Node, Operand, Origin, Value
from zimt.kernel import expr
from zimt.kernel.expr import Axis, Buffer, Expr, Form, Indirect
from zimt.kernel.fused import Kernel, Store, Style, new_axes
from zimt.ops.elementwise import Elementwise
from zimt.ops.indexing import Scatter, checked_positions
from zimt.ops.mixing import Mix
from zimt.ops.products import Attention, Matmul, WideningMatmul
from zimt.ops.reductions import Reduce, Scan, Sort
from zimt.ops.sources import Constant, constant_array
from zimt.ops.splices import Write
from zimt.ops.views import invert, replaced, strided
from zimt.passes.inlining import is_uneven_reshape
from zimt.shapes import Shape, TensorType, dtypes
from zimt.shapes.dim import atoms_of
from zimt.shapes.types import dot, row_major_strides

_MAX_RECOMPUTED = 6


def dense_buffer(name: str, type: TensorType, order: Sequence[int] = ()) -> Buffer:
    """Row-major, unless an order of its axes is given, slowest first."""
    order = order if len(order) == type.rank else range(type.rank)
    strides = row_major_strides([type.shape[axis] for axis in order])
    return Buffer(name, type, tuple(strides[position] for position in invert(order)))


def element_of(buffer: Buffer, index: Shape) -> Expr:
    return expr.load(buffer, dot(index, buffer.strides))


def _space(shape: Shape, inner: Sequence[int] = ()) -> tuple[tuple[Axis, ...], Shape]:
    """The axes that cover a shape, and the index that they make. A size of 1 needs no axis."""
    axes = new_axes([(size, axis in inner) for axis, size in enumerate(shape) if size != 1])
    remaining = iter(axes)
    return axes, tuple(0 if size == 1 else next(remaining).dim for size in shape)


class Stage:
    """Builds the kernel for one value. `buffers` holds the values that are in memory already."""

    def __init__(self, buffers: dict[Value, Buffer], readers: Mapping[Value, int]) -> None:
        self.buffers, self.readers = buffers, readers
        self._recomputed = 0
        self.origins: dict[Origin, None] = {}
        self._elements: dict[tuple[Value, Shape], Expr] = {}

    def read(self, value: Value, index: Shape) -> Expr:
        key = value, index
        if key not in self._elements:
            self._elements[key] = self._load_or_compute(value, index)
        return self._elements[key]

    def _load_or_compute(self, value: Value, index: Shape) -> Expr:
        array = constant_array(value)
        if array is not None:
            if all(isinstance(at, int) and 0 <= at < size for at, size in zip(index, array.shape, strict=True)):
                return Constant.element(value.op, index)  # type: ignore[arg-type]
            if value not in self.buffers:
                self.buffers[value] = weight_buffer(array, value.type)
        if value in self.buffers and not self._is_picked_from(value, index):
            return element_of(self.buffers[value], index)
        assert value.producer
        operands = self._operands(value.producer)
        element = self._multiply_add(value, index) or value.producer.op.element(index, *operands)
        self.origins[value.producer.origin] = None
        return element

    def _is_picked_from(self, value: Value, index: Shape) -> bool:
        """A gather of single elements computes them again, which spares storing all the others."""
        picks = bool(index) and any(isinstance(atom, Indirect) for atom in atoms_of(index[-1]))
        elementwise = value.op is not None and value.op.kind is Kind.ELEMENTWISE
        self._recomputed += picks and elementwise
        return picks and elementwise and self._recomputed <= _MAX_RECOMPUTED

    def _multiply_add(self, total: Value, index: Shape) -> Expr | None:
        """Contracts only a product that nothing else reads, so that `p - max(p)` stays exactly 0 at the peak."""
        if total.op not in (Elementwise("add"), Elementwise("sub")) or total.dtype not in (dtypes.f32, dtypes.f64):
            return None
        for side, term in enumerate(total.operands):
            if term.op == Elementwise("mul") and self.readers[term] == 1 and term not in self.buffers:
                parts = [self.read(x, index) for x in (*term.operands, total.operands[1 - side])]
                if total.op.name == "sub":
                    negated = 0 if side else 2
                    parts[negated] = expr.apply("neg", total.dtype, parts[negated])
                self.origins[term.producer.origin] = None  # type: ignore[union-attr]
                return expr.apply("fma", total.dtype, *parts)
        return None

    def _operands(self, node: Node) -> list[Operand]:
        return [Operand(x.type, partial(self.read, x), partial(_describe, x, node)) for x in node.inputs]

    def copy(self, value: Value, target: Buffer, region: Write | None = None, corner: Shape | None = None) -> Kernel:
        """Of the whole value, or of as much from its start as `corner` says."""
        is_row_major = region is None and target.strides == row_major_strides(value.shape)
        if is_row_major and value not in self.buffers and is_uneven_reshape(value):
            (source,) = value.operands
            axes, index = _space(source.shape)
            place = expr.load(target, dot(index, row_major_strides(source.shape)))
            return Kernel(Style.MAP, axes, (Store(place, self.read(source, index)),))
        unrolled = self._mixed_axes(value)
        axes, shared = _space(tuple(1 if axis in unrolled else size for axis, size in enumerate(corner or value.shape)))
        choices = (range(unrolled[axis]) if axis in unrolled else [at] for axis, at in enumerate(shared))
        stores = (
            Store(element_of(target, strided(region.starts, region.steps, at) if region else at), self.read(value, at))
            for at in itertools.product(*choices)
        )
        return Kernel(Style.MAP, axes, tuple(stores))

    def _mixed_axes(self, value: Value) -> dict[int, int]:
        """The axes along which the value's own stage mixes elements, and their sizes."""
        found: dict[int, int] = {}
        level = {value}
        while level := {x for x in level if x not in self.buffers}:
            found |= {x.op.axis: len(x.op.matrix) for x in level if isinstance(x.op, Mix)}
            keep_axes = (x for x in level if isinstance(x.op, Mix) or (x.op and x.op.kind is Kind.ELEMENTWISE))
            level = {operand for x in keep_axes for operand in x.operands}
        return found

    def compute(self, node: Node, target: Buffer) -> Kernel:
        """For a scatter, the target already holds the data."""
        op, operands = node.op, self._operands(node)
        if op.kind not in (Kind.REDUCTION, Kind.ANCHOR, Kind.OPAQUE):
            return self.copy(node.output, target)
        match op:
            case Reduce():
                kernel = _reduce(op, target, *operands)
            case Matmul() | WideningMatmul() | Attention():
                kernel = _product(op, target, *operands)
            case Scan():
                kernel = _along_axis(Style.SCAN, op.combine, op.axis, target, *operands)
            case Sort():
                kernel = _along_axis(Style.SORT, "argsort" if op.positions else "sort", -1, target, *operands)
            case Scatter():
                kernel = _scatter(op, target, *operands)
        self.origins[node.origin] = None
        return kernel


def weight_buffer(array: np.ndarray, type: TensorType) -> Buffer:
    """A folded transpose stays a view of the weight that it came from."""
    if array.size == 0:  # a load may be lifted out of its empty loop
        return Buffer("weight", type, (0,) * array.ndim, np.zeros(1, array.dtype))
    if any(stride % array.itemsize for stride in array.strides):
        array = array.copy()
    return Buffer("weight", type, tuple(stride // array.itemsize for stride in array.strides), array)


def _describe(index: Value, user: Node) -> str:
    while index.name is None and index.operands:
        index = index.operands[0]
    return f"{index.name}: {user.origin}" if index.name else str(user.origin)


def _reduce(op: Reduce, target: Buffer, x: Operand) -> Kernel:
    axes, index = _space(x.shape, op.axes)
    place = element_of(target, tuple(0 if axis in op.axes else at for axis, at in enumerate(index)))
    if not any(axis.inner for axis in axes):
        return Kernel(Style.MAP, axes, (Store(place, x[index]),))
    return Kernel(Style.REDUCE, axes, (Store(place, expr.reduce(op.combine, x[index])),))


def _product(op: Matmul | WideningMatmul | Attention, target: Buffer, a: Operand, b: Operand, *rest: Operand) -> Kernel:
    """The contracted axes belong to the anchor, not to the kernel: fusion leaves them alone."""
    axes, index = _space(target.type.shape)
    *batch, row, column = index
    depth = Axis.of("k", a.shape[-1], True).dim
    if not isinstance(op, Attention):
        factors = a[(*batch, row, depth)], b[(*batch, depth, column)]
        style, anchor = Style.MATMUL, expr.make(Form.ANCHOR, target.type.dtype, "matmul", factors, (depth,))
    else:
        values, *extras = rest
        key = Axis.of("key", b.shape[-1], True).dim
        score = _apply_scalar_graph(
            op.score, [expr.placeholder("product", a.dtype, key), *(x[(*batch, row, key)] for x in extras)]
        )
        parts = a[(*batch, row, depth)], b[(*batch, depth, key)], values[(*batch, key, column)], score
        name = "nan_zeroing_attention" if op.zeroes_nan else "attention"
        style, anchor = Style.ATTENTION, expr.make(Form.ANCHOR, a.dtype, name, parts, (depth, key))
    return Kernel(style, axes, (Store(element_of(target, index), anchor),))


def _apply_scalar_graph(graph: Graph, arguments: Sequence[Expr]) -> Expr:
    exprs = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        operands = [Operand(x.type, lambda _, x=x: exprs[x], str) for x in node.inputs]  # type: ignore[misc]
        exprs[node.output] = node.op.element((), *operands)
    return exprs[graph.outputs[0]]


def _along_axis(style: Style, name: str, axis: int, target: Buffer, x: Operand) -> Kernel:
    axis %= x.type.rank
    axes, index = _space(replaced(x.shape, axis, 1))
    along = Axis.of("k", x.shape[axis], True).dim
    index = replaced(index, axis, along)
    anchor = expr.make(Form.ANCHOR, target.type.dtype, name, (x[index],), (along,))
    return Kernel(style, axes, (Store(element_of(target, index), anchor),))


def _scatter(op: Scatter, target: Buffer, data: Operand, updates: Operand, *indices: Operand) -> Kernel:
    """The index tensors' axes are the inner ones: they must run in order."""
    axes, index = _space(updates.shape, range(indices[0].type.rank))
    place = element_of(target, checked_positions(index, data, indices))
    value = updates[index] if op.combine is None else expr.apply(op.combine, data.dtype, place, updates[index])
    return Kernel(Style.SCATTER, axes, (Store(place, value),))
