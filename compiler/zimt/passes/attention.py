"""Finds attention: a product, any elementwise score function, a softmax over the last axis, and a product."""

from zimt.graph import Builder, Graph, Kind, Node, Value, emit
from zimt.ops.elementwise import Cast, Elementwise, Select, mul, not_equal, widen
from zimt.ops.products import Attention, Matmul
from zimt.ops.reductions import Reduce
from zimt.ops.sources import constant, uniform_value
from zimt.ops.views import Broadcast
from zimt.passes.rewrite import Rules
from zimt.shapes.dtypes import HALVES, f32

recognize_attention = Rules("recognize_attention")

_SINGLE_AND_HALVES = HALVES | {f32}
_MAX_SCORE_DEPTH = 16
_LEAST_MOVED_SCALE = 1 / 256


@recognize_attention.rule(Matmul)
def fuse_attention(node: Node) -> Value | None:
    weights, values = node.inputs
    guarded = _with_nan_zeroed(_unrounded(weights))
    scores = _softmax_input(guarded or weights)
    product = scores and _product_under(scores)
    if scores is None or product is None or product.dtype != values.dtype:
        return None
    score, extras = _score_function(scores, product)
    return emit(
        Attention(score, zeroes_nan=guarded is not None), *_with_unscaled_keys(*product.operands), values, *extras
    )


def _with_unscaled_keys(queries: Value, keys: Value) -> tuple[Value, Value]:
    """Scaling the keys would copy their whole cache. The queries take a factor that cannot make them overflow."""
    if keys.op == Elementwise("mul"):
        for unscaled, factor in keys.operands, keys.operands[::-1]:
            if (number := uniform_value(factor)) is not None and _LEAST_MOVED_SCALE <= abs(number) <= 1:
                return mul(queries, constant(number)), unscaled
    return queries, keys


def _with_nan_zeroed(value: Value) -> Value | None:
    """The x for which value is select(x != x, 0, x), which is how torch exports its softmax of masked scores."""
    if not isinstance(value.op, Select):
        return None
    condition, replacement, x = value.operands
    tests_nan = condition.op == Elementwise(not_equal.name) and condition.operands == (x, x)
    return x if tests_nan and uniform_value(replacement) == 0 else None


def _softmax_input(weights: Value) -> Value | None:
    exponentials = _combined_with_own_row(weights, "div", "add")
    if exponentials is None or exponentials.op != Elementwise("exp"):
        return None
    return _combined_with_own_row(exponentials.operands[0], "sub", "max")


def _unrounded(value: Value) -> Value:
    """Without casts between float32 and half precision. An online softmax has no such values to round."""
    while isinstance(value.op, Cast) and {value.dtype, value.operands[0].dtype} <= _SINGLE_AND_HALVES:
        (value,) = value.operands
    return value


def _combined_with_own_row(value: Value, function: str, combine: str) -> Value | None:
    """The x for which value is function(x, reduce(x, last axis))."""
    value = _unrounded(value)
    if value.op != Elementwise(function):
        return None
    x, row = value.operands[0], _unrounded(value.operands[1])
    if isinstance(row.op, Broadcast):
        row = _unrounded(row.operands[0])
    if row.op != Reduce(combine, (x.rank - 1,)):
        return None
    (reduced,) = row.operands
    return x if reduced is x or (isinstance(reduced.op, Cast) and reduced.operands == (x,)) else None


def _is_elementwise(value: Value) -> bool:
    return value.op is not None and value.op.kind is Kind.ELEMENTWISE


def _product_under(scores: Value) -> Value | None:
    layer = [scores]
    for _ in range(_MAX_SCORE_DEPTH):
        for value in layer:
            if isinstance(value.op, Matmul):
                return value
        layer = list(dict.fromkeys(x for value in layer if _is_elementwise(value) for x in value.operands))
    return None


def _score_function(scores: Value, product: Value) -> tuple[Graph, list[Value]]:
    """The ops from the product to the scores as a graph on scalars, and the other tensors that they read."""
    extras: list[Value] = []
    reaches = {product: True}

    def uses_product(value: Value, depth: int = 0) -> bool:
        if value not in reaches:
            near = depth < _MAX_SCORE_DEPTH and _is_elementwise(value)
            reaches[value] = near and any(uses_product(x, depth + 1) for x in value.operands)
        return reaches[value]

    def scalar(value: Value) -> Value:
        if value not in scalars:
            if value.op and uses_product(value):
                scalars[value] = emit(value.op, *map(scalar, value.operands))
            elif (number := uniform_value(value)) is not None:
                scalars[value] = constant(number)
            else:
                extras.append(value)
                scalars[value] = builder.input(value.type.with_shape(()))
        return scalars[value]

    with Builder(scores.graph.constraints) as builder:
        scalars = {product: builder.input(product.type.with_shape(()))}
        return builder.finish([widen(scalar(scores))]), extras
