"""Gives a half-precision product's constant operand its half precision back, which folding had widened."""

from zimt.kernel import expr
from zimt.kernel.expr import Buffer, Expr, Form
from zimt.kernel.fused import Style
from zimt.kernel.products import unwidened
from zimt.kernel.program import Program
from zimt.passes.packing import is_exact_in
from zimt.passes.stages import weight_buffer
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType


def narrow_weights(program: Program) -> Program:
    """Tensor cores take two operands of one half-precision type."""
    narrowed: dict[tuple[Buffer, DType], Buffer | None] = {}

    def as_half(operand: Expr, dtype: DType) -> Expr:
        if operand.form is not Form.LOAD or operand.detail.data is None:
            return operand
        key = operand.detail, dtype
        if key not in narrowed:
            narrowed[key] = _exact_copy(*key)
        half = narrowed[key]
        return operand if half is None else expr.widen(expr.load(half, operand.dims[0]))

    for launch in program.launches:
        if launch.kernel.style is Style.MATMUL:
            product = launch.kernel.anchor
            for dtype in {unwidened(operand).dtype for operand in product.args} & dtypes.HALVES:
                operands = tuple(as_half(operand, dtype) for operand in product.args)
                swaps = {product: expr.make(Form.ANCHOR, product.dtype, product.detail, operands, product.dims)}
                launch.kernel = launch.kernel.rewritten(swap=lambda old, swaps=swaps: swaps.get(old, old))  # type: ignore[misc]
    return program


def _exact_copy(weight: Buffer, dtype: DType) -> Buffer | None:
    """With the same strides, so that offsets into the one are offsets into the other."""
    assert weight.data is not None
    if weight.type.dtype != dtypes.f32 or not is_exact_in(dtype, weight.data):
        return None
    half = weight.data.astype(dtype)
    copy = weight_buffer(half, weight.type.with_dtype(dtype))
    steps = zip(copy.strides, weight.strides, half.shape, strict=True)
    return copy if all(new == old or size == 1 for new, old, size in steps) else None
