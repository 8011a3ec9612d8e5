"""Tiny axes, such as x, y and z, are unrolled, so that vectors run along the long axis beside them."""

from zimt.graph import Graph, Node, Value, emit
from zimt.kernel.fused import Kernel, Style
from zimt.kernel.scope import MAX_SHUFFLED_STEP
from zimt.ops.reductions import Reduce, UnrolledReduce
from zimt.passes.rewrite import Rules
from zimt.shapes import Dim, product
from zimt.shapes.dim import slope

_LONG_ENOUGH = 8
_WORTH_A_BUCKET = 1024  # elements

unroll_small_reductions = Rules("unroll_small_reductions")


def _is_tiny(size: Dim) -> bool:
    return isinstance(size, int) and 1 <= size <= MAX_SHUFFLED_STEP


@unroll_small_reductions.rule(Reduce)
def unroll_reduce(node: Node) -> Value | None:
    assert isinstance(node.op, Reduce)
    (x,) = node.inputs
    tiny = _is_tiny(product(x.shape[axis] for axis in node.op.axes))
    return emit(UnrolledReduce(node.op.combine, node.op.axes), x) if tiny else None


def unroll_last_axis(kernel: Kernel) -> Kernel:
    """One store for each step of a tiny contiguous axis."""
    if kernel.style not in (Style.MAP, Style.REDUCE) or len(kernel.axes) < 2:
        return kernel
    *others, last = kernel.axes
    long_neighbour = not isinstance(others[-1].extent, int) or others[-1].extent >= _LONG_ENOUGH
    if last.inner or not (_is_tiny(last.extent) and long_neighbour and slope(kernel.stores[0].offset, last) == 1):
        return kernel
    copies = (kernel.rewritten(others, {last: position}) for position in range(last.extent))  # type: ignore[arg-type]
    return Kernel(kernel.style, tuple(others), tuple(store for copy in copies for store in copy.stores))


def narrow_rows(graph: Graph) -> dict[tuple[int, int], int]:
    """The symbolic row lengths that are tiny in the example call, by input and axis. They get a bucket of their own."""
    known, found = graph.constraints, {}
    for position, value in enumerate(graph.inputs):
        if value.rank < 2 or (known.example(value.type.size) or 0) < _WORTH_A_BUCKET:
            continue
        axis = graph.layouts[position].order[-1] if position in graph.layouts else value.rank - 1
        example = known.example(value.shape[axis])
        if not isinstance(value.shape[axis], int) and example is not None and _is_tiny(example):
            found[position, axis] = example
    return found
