"""What a BLAS library can do of a fused matrix product."""

from zimt.kernel.expr import Expr, Form, walk
from zimt.kernel.fused import quotients_in
from zimt.shapes import dtypes
from zimt.shapes.dim import atoms_of


def suits_library(product: Expr) -> bool:
    """Not integers, nor the windows of an image, whose depth is several axes and whose copy would be far larger."""
    quotients = quotients_in([dim for expr in walk(product.args[:1]) for dim in expr.dims])
    is_windowed = any(not quotient.leaves.isdisjoint(atoms_of(product.dims[0])) for quotient in quotients)
    return product.dtype in dtypes.FLOATS and not is_windowed


def unwidened(operand: Expr) -> Expr:
    """The half-precision value that the operand is a cast of, or else itself."""
    return operand.args[0] if operand.detail == "cast" and operand.args[0].dtype in dtypes.HALVES else operand


def narrow_operands(product: Expr, count: int = 2) -> tuple[Expr, ...]:
    """In half precision, if all of them were widened from the same."""
    narrow = tuple(map(unwidened, product.args[:count]))
    return narrow if len({x.dtype for x in narrow}) == 1 and product.dtype == dtypes.f32 else product.args[:count]


def library_form(value: Expr, product: Expr) -> tuple[bool, Expr | None]:
    """Whether the library gives this function of the product with the same roundings, and the bias that it adds."""
    operand_dtype = narrow_operands(product)[0].dtype
    if value is product or (value.detail == "cast" and value.args == (product,) and value.dtype == operand_dtype):
        return True, None
    if value.detail == "add" and value.form is Form.APPLY and product in value.args and operand_dtype == dtypes.f32:
        bias = value.args[value.args[0] is product]
        if bias.form is Form.LOAD and not bias.children and len(atoms_of(bias.dims[0])) == 1:
            return True, bias
    return False, None
