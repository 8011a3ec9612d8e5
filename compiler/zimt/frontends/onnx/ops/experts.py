"""The product of a mixture of experts. The op's own function body would copy a matrix for each token."""

from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.control import as_dim, require_false, while_loop
from zimt.ops.heads import require_rank
from zimt.ops.indexing import scatter, take
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.selection import flat_nonzero
from zimt.ops.views import broadcast_to, move_axes, narrow, reshape, squeeze
from zimt.shapes import dtypes


@op("GroupedMatMul")
def grouped_matmul(x: Value, weights: Value, choices: Value, bias: Value | None = None, transB: int = 0) -> Value:
    """Each group multiplies the tokens that chose it, and reads its matrix where it lies."""
    for what, operand, rank in ("the input", x, 2), ("the weights", weights, 3), ("the group indices", choices, 2):
        require_rank(what, operand, rank)
    weights = move_axes(weights, [1], [2]) if transB else weights
    constraints().require(x.shape[0], "==", choices.shape[0], "each token must have its choices")
    constraints().require(x.shape[1], "==", weights.shape[1], "the contracted sizes differ")
    (groups, _, columns), flat = weights.shape, e.cast(reshape(choices, [choices.type.size]), dtypes.i64)
    require_false(reduce("max", e.bit_or(e.less(flat, 0), e.less_equal(groups, flat))), "a group index is out of range")

    def next_group(state: list[Value]) -> list[Value]:
        group, result = state
        slots = flat_nonzero(e.equal(flat, group))
        matrix = squeeze(narrow(weights, 0, as_dim(group, "group"), 1), [0])
        products = matmul(e.widen(take(x, e.div(slots, choices.shape[1]), 0)), e.widen(matrix))
        return [e.add(group, 1), scatter(result, [slots], products)]

    start = [e.scalar(0, dtypes.i64), e.full([flat.shape[0], columns], 0, dtypes.accumulator(x.dtype))]
    _, result = while_loop(lambda state: e.less(state[0], groups), next_group, start)
    if bias:
        result = e.add(result, take(broadcast_to(e.widen(bias), [groups, columns]), flat, 0))
    return e.cast(reshape(result, [*choices.shape, columns]), x.dtype)
