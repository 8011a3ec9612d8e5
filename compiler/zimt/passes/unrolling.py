"""Tiny axes, such as x, y and z, are unrolled, so that vectors run along the long axis beside them."""

from zimt.graph import Graph, Node, Value, constraints, emit
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.scope import MAX_SHUFFLED_STEP
from zimt.ops.elementwise import Elementwise, mul
from zimt.ops.products import Matmul
from zimt.ops.reductions import Reduce, UnrolledReduce, reduce
from zimt.ops.views import concrete, expand_dims, move_axes
from zimt.ops.windows import Windows, has_groups, windows_under
from zimt.passes.rewrite import Rules
from zimt.shapes import Dim, product
from zimt.shapes.dim import slope
from zimt.shapes.dtypes import FLOATS

_LONG_ENOUGH = 8
_MAX_UNROLLED_TAPS = 49
_WORTH_A_BUCKET = 1024  # elements

unroll_tiny_axes = Rules("unroll_tiny_axes")
spell_out_integer_products = Rules("spell_out_integer_products")


def _is_tiny(size: Dim) -> bool:
    return isinstance(size, int) and 1 <= size <= MAX_SHUFFLED_STEP


@unroll_tiny_axes.rule(Reduce)
def unroll_reduce(node: Node) -> Value | None:
    assert isinstance(node.op, Reduce)
    (x,) = node.inputs
    size = product(x.shape[axis] for axis in node.op.axes)
    is_small_window = isinstance(size, int) and 1 <= size <= _MAX_UNROLLED_TAPS and _is_over_taps(x, node.op.axes)
    return emit(UnrolledReduce(node.op.combine, node.op.axes), x) if _is_tiny(size) or is_small_window else None


def _is_over_taps(x: Value, axes: tuple[int, ...]) -> bool:
    """Whether the axes count the taps of windows, which may have been weighted."""
    patches = windows_under(x.operands[0] if x.op == Elementwise("mul") else x)
    return bool(patches and isinstance(patches.op, Windows) and patches.op.taps == tuple(x.shape[at] for at in axes))


@unroll_tiny_axes.rule(Matmul)
def spell_out_narrow_product(node: Node) -> Value | None:
    """A register tile would be nearly empty. Vectors run down the rows or along the depth instead."""
    a, b = node.inputs
    depth, columns = b.shape[-2:]
    rows = constraints().example(a.shape[-2])
    if not (_is_tiny(depth) or _is_tiny(columns)) or (rows is not None and rows < _LONG_ENOUGH):
        return None
    if has_groups(a):  # its rows are far apart and its depth is in short pieces
        return None
    return reduce("add", mul(expand_dims(a, [-2]), expand_dims(move_axes(b, [-1], [-2]), [-3])), [-1])


@spell_out_integer_products.rule(Matmul)
def spell_out_integer_product(node: Node) -> Value | None:
    """A CPU's register tile is for floats."""
    a, b = node.inputs
    return None if a.dtype in FLOATS else reduce("add", mul(expand_dims(a, [-1]), expand_dims(b, [-3])), [-2])


def unroll_last_axis(kernel: Kernel) -> Kernel:
    """One store for each step of a tiny contiguous axis."""
    if kernel.style not in (Style.MAP, Style.REDUCE) or len(kernel.axes) < 2 or not kernel.outer:
        return kernel
    last = kernel.outer[-1]
    others = [axis for axis in kernel.axes if axis is not last]
    long_neighbour = not isinstance(others[-1].extent, int) or others[-1].extent >= _LONG_ENOUGH
    if not (_is_tiny(last.extent) and long_neighbour and slope(kernel.stores[0].offset, last) == 1):
        return kernel
    copies = (kernel.rewritten(others, {last: position}) for position in range(*concrete([last.extent])))
    return Kernel(kernel.style, tuple(others), tuple(store for copy in copies for store in copy.stores))


def narrow_rows(graph: Graph) -> dict[tuple[int, int], int]:
    """The symbolic row lengths that are tiny in the example call, by input and axis. They get a bucket of their own."""
    known = graph.constraints
    found: dict[tuple[int, int], int] = {}
    if all((known.example(value.type.size) or 0) < _WORTH_A_BUCKET for value in graph.inputs):
        return {}
    for position, value in enumerate(graph.inputs):
        if value.rank < 2:
            continue
        axis = graph.layouts[position].order[-1] if position in graph.layouts else value.rank - 1
        example = known.example(value.shape[axis])
        if not isinstance(value.shape[axis], int) and example is not None and _is_tiny(example):
            found[position, axis] = example
    return found
