"""Chooses the numbers that products are computed on: half precision where asked for, and a CPU's kind of byte."""

from collections.abc import Callable
from functools import partial

from zimt.graph import Node, Value, emit
from zimt.kernel.dots import group_size, has_dot
from zimt.kernel.target import Target
from zimt.ops.elementwise import add, cast, mul, widen
from zimt.ops.products import Attention, Matmul, WideningMatmul
from zimt.ops.quantized import column_sums, with_other_sign
from zimt.ops.views import Broadcast
from zimt.ops.windows import padding_of, windows_under
from zimt.passes.rewrite import Rules
from zimt.shapes.dtypes import DType, bf16, f32, u8

sign_bytes = Rules("sign_bytes")


@sign_bytes.rule(WideningMatmul)
def sign_left_bytes(node: Node) -> Value | None:
    """Arm's dot product takes two signed operands."""
    a, b = node.inputs
    if a.dtype != u8:
        return None
    return add(emit(node.op, _beneath_repeats(with_other_sign, a), b), mul(column_sums(b), 128))


def mixed_precision(half: DType, cpu: Target | None) -> Rules:
    """A pass that rounds the float32 operands of products. Sums stay float32. Without a CPU, it is for a GPU."""
    rules = Rules("mixed_precision")
    takes_dots = cpu is not None and half == bf16 and has_dot(cpu, half)

    def round_operands(node: Node) -> Value | None:
        count = 3 if isinstance(node.op, Attention) else 2
        operands, extras = node.inputs[:count], node.inputs[count:]
        if node.output.dtype != f32 or rounded.issuperset(operands):
            return None
        patches = windows_under(operands[0])
        if takes_dots and (patches is None or patches.shape[-1] % group_size(half) == 0):
            return emit(WideningMatmul(), *(_beneath_repeats(partial(cast, dtype=half), x) for x in operands))
        operands = tuple(_beneath_repeats(lambda x: widen(cast(x, half)), x) for x in operands)
        rounded.update(operands)
        return emit(node.op, *operands, *extras)

    rounded: set[Value] = set()
    # A CPU's attention has no quicker way with halves, so it would only lose accuracy.
    rules.rule(*([Matmul] if cpu else [Matmul, Attention]))(round_operands)
    return rules


def _beneath_repeats(function: Callable[[Value], Value], value: Value) -> Value:
    """Applies an elementwise function before broadcasts, windows and padding, which thus stay views."""
    if value.op and (isinstance(value.op, Broadcast) or windows_under(value) or padding_of(value) is not None):
        return emit(value.op, *(_beneath_repeats(function, operand) for operand in value.operands))
    return function(value)
