"""What primitives trust their callers with. A file is not trusted, since a slip here is an access out of bounds.

A condition on sizes that no proof settles becomes a guard, which the entry function checks.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import cache

from zimt.errors import ShapeError
from zimt.graph import Graph, Kind, Primitive, Value, constraints
from zimt.ops.control import BindDim, If, Resizing, While
from zimt.ops.elementwise import FUNCTIONS, Elementwise, require_same_dtype, require_same_shape
from zimt.ops.indexing import Gather, Scatter
from zimt.ops.mixing import Mix
from zimt.ops.products import Attention, Matmul, WideningMatmul
from zimt.ops.reductions import Reduce, Scan, Sort, UnrolledReduce
from zimt.ops.sources import MAX_CONTENTS, DimValue
from zimt.ops.splices import Concat, UpdateSlice, Write
from zimt.ops.views import Broadcast, Slice
from zimt.ops.windows import Windows
from zimt.shapes import Shape, TensorType, dim_min, dtypes, product

_COMBINERS = ("add", "mul", "max", "min")
_CONDITION = TensorType(dtypes.boolean, ())


def check_operands(op: Primitive, operands: Sequence[Value]) -> None:
    """Before `infer`."""
    _check_count(op, len(operands))
    types = [value.type for value in operands]
    match op:
        case Broadcast():
            _check_rank(types[0], shape=op.shape)
        case Slice():
            _check_region(types[0], op.starts, op.steps, op.shape)
        case UpdateSlice() | Write():
            _check_region(types[0], op.starts, op.steps, types[1].shape)
            if isinstance(op, Write):
                is_argument = operands[0].producer is None and constraints().conditional is None
                _need(is_argument, "only an input of the outermost graph can be written")
        case Windows():
            _check_windows(op, types[0])
        case Mix():
            _check_mix(op, types[0])
        case Concat():
            _check_axes([op.axis], types[0])
        case Scatter() if op.combine is not None:
            _check_combiner(op.combine, types[0])
        case Reduce():
            _check_reduction(op, types[0])
        case Scan():
            _check_combiner(op.combine, types[0])
            _check_axes([op.axis], types[0])
        case Sort():
            _need(types[0].rank > 0 and types[0].dtype not in dtypes.HALVES, f"sort does not take {types[0]}")
        case Matmul() | Attention():
            _check_product(op, types)
        case WideningMatmul():
            _need(min(x.rank for x in types) >= 2, f"{op.name} takes matrices")
        case DimValue():
            fits = min(op.shape, default=1) > 0 and math.prod(op.shape) == len(op.dims)
            _need(fits, f"{len(op.dims)} dims do not fill the shape {op.shape}, which may not be empty")
        case BindDim():
            _need(types[0] == TensorType(dtypes.i64, ()), f"a size is i64[], not {types[0]}")
        case If():
            _check_condition(types[0])
            _check_body(op.then, types[1:])
            _check_body(op.otherwise, types[1:])
        case While():
            _check_condition(types[0])
            own = op.body.inputs[: len(op.body.outputs)] if isinstance(op, Resizing) else []  # `infer` checks these
            _check_body(op.body, [*(value.type for value in own[: len(types)]), *types[len(own) :]])
            _need(bool(op.body.outputs), "the body must return the condition, and then the other carried values")


def check_results(op: Primitive, operands: Sequence[Value], results: Sequence[TensorType]) -> None:
    """After `infer`. Sizes that are the operands' own, or sums of those, are not negative."""
    inherited = {size for value in operands for size in value.shape}
    for size in () if isinstance(op, Concat) else (size for type in results for size in type.shape):
        if size not in inherited:
            constraints().guard(size, ">=", 0, "a size is negative")


def _need(holds: bool, cause: str) -> None:
    if not holds:
        raise ShapeError(cause)


@cache
def _operand_counts(infer: Callable[..., object]) -> tuple[int, bool]:
    """How many operands `infer` needs, and whether it takes more."""
    _, *parameters = inspect.signature(infer).parameters.values()
    is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return len(parameters) - is_variadic, is_variadic


def _check_count(op: Primitive, count: int) -> None:
    least, takes_more = (op.row.arity, False) if isinstance(op, Elementwise) else _operand_counts(type(op).infer)
    least += isinstance(op, Concat | Gather | Scatter | While)  # their lists cannot be empty
    wanted = f"{'at least ' * takes_more}{least} operand{'s' * (least != 1)}"
    _need(count == least or (takes_more and count > least), f"{op.name} takes {wanted}, not {count}")


def _check_rank(x: TensorType, **lists: Sequence[object]) -> None:
    for name, entries in lists.items():
        _need(len(entries) == x.rank, f"the length of {name} is {len(entries)}, but {x} has rank {x.rank}")


def _check_axes(axes: Sequence[int], x: TensorType) -> None:
    for axis in axes:
        _need(0 <= axis < x.rank, f"axis {axis} is out of range for {x}")
    _need(len(set(axes)) == len(axes), f"an axis is repeated in {axes}")


def _check_region(x: TensorType, starts: Shape, steps: Sequence[int], shape: Shape) -> None:
    _check_rank(x, starts=starts, steps=steps, shape=shape)
    _need(0 not in steps, "a step cannot be zero")
    known = constraints()
    for axis, (size, first, step, count) in enumerate(zip(x.shape, starts, steps, shape, strict=True)):
        known.guard(count, ">=", 0, "a size is negative")
        lowest, highest = (first, first + step * (count - 1))[:: 1 if step > 0 else -1]
        if known.prove(lowest, ">=", 0) and known.prove(highest, "<", size):
            continue
        # The last two follow from the first two, unless a huge start or count makes `highest` wrap round.
        for margin in lowest, size - 1 - highest, size - 1 - lowest, size // abs(step) + 1 - count:
            if not known.prove(margin, ">=", 0):  # an empty region may lie anywhere
                known.guard(dim_min(count, 1) * margin, ">=", 0, f"the region lies outside axis {axis} of {x}")


def _check_windows(op: Windows, x: TensorType) -> None:
    rank = len(op.taps)
    same_lengths = {len(op.counts), len(op.strides), len(op.dilations)} == {rank}
    _need(same_lengths and 0 < rank < x.rank, f"the lists must each have an entry for each spatial axis of {x}")
    _need(min(*op.strides, *op.dilations) > 0, "strides and dilations must be at least 1")
    known = constraints()
    axes = zip(x.shape[-1 - rank : -1], op.counts, op.taps, op.strides, op.dilations, strict=True)
    for size, count, taps, stride, dilation in axes:
        known.guard(taps, ">=", 1, "a window is empty")
        highest = (count - 1) * stride + (taps - 1) * dilation
        # As for a region, the last two keep `highest` from wrapping round.
        for margin in size - 1 - highest, size // stride + 1 - count, size // dilation + 1 - taps:
            if not known.prove(margin, ">=", 0):
                known.guard(dim_min(count, 1) * margin, ">=", 0, f"a window lies outside {x}")


def _check_mix(op: Mix, x: TensorType) -> None:
    _check_axes([op.axis], x)
    _need(x.dtype in (dtypes.f32, dtypes.f64), f"mix takes f32 or f64, not {x}")
    is_matrix = len(set(map(len, op.matrix))) == 1 and all(map(any, op.matrix))
    _need(is_matrix and len(op.matrix) <= MAX_CONTENTS, "the matrix needs a few equally long rows, none all zeros")


def _check_combiner(combine: str, x: TensorType) -> None:
    _need(combine in _COMBINERS, f"combine is one of {', '.join(_COMBINERS)}, not {combine!r}")
    _need(x.dtype in FUNCTIONS[combine].accepts, f"{combine} does not combine {x}")


def _check_reduction(op: Reduce, x: TensorType) -> None:
    _check_combiner(op.combine, x)
    _check_axes(op.axes, x)
    if isinstance(op, UnrolledReduce):
        count = product(x.shape[axis] for axis in op.axes)
        _need(isinstance(count, int) and 0 < count <= MAX_CONTENTS, f"{count} elements cannot be unrolled")


def _check_product(op: Matmul | Attention, types: Sequence[TensorType]) -> None:
    accepted = {dtypes.f32, dtypes.f64} | (dtypes.INTEGERS if isinstance(op, Matmul) else set())
    for x in types[:3]:
        _need(x.rank >= 2 and x.dtype in accepted, f"{op.name} does not take {x}")
    if isinstance(op, Attention):
        score = op.score
        _check_body(score, [x.with_shape(()) for x in (types[0], *types[3:])])
        _need([x.type for x in score.outputs] == [types[0].with_shape(())], "the score is a scalar of the same dtype")
        is_scalar = all(x.op.kind in (Kind.SOURCE, Kind.ELEMENTWISE) and x.output.rank == 0 for x in score.nodes)
        has_sizes = score.requirements or any(node.op.has_symbols for node in score.nodes)
        _need(is_scalar and not has_sizes, "the score is an elementwise graph on scalars, without symbols")
        from_product = {score.inputs[0]}
        for node in score.nodes:
            if not from_product.isdisjoint(node.inputs):
                from_product.add(node.output)
        _need(score.outputs[0] in from_product, "the score must depend on its first input, the product")


def _check_condition(x: TensorType) -> None:
    _need(x == _CONDITION, f"a condition is {_CONDITION}, not {x}")


def _check_body(body: Graph, given: Sequence[TensorType]) -> None:
    _need(len(body.inputs) == len(given), f"a body has {len(body.inputs)} inputs, but is given {len(given)}")
    for value, type in zip(body.inputs, given, strict=True):
        require_same_dtype(type, value.type)
        require_same_shape(type, value.type)
