"""Symbolic dims, what is known about them, and tensor types."""

from zimt.shapes.constraints import Constraint, Constraints
from zimt.shapes.dim import Dim, Symbol, SymDim, evaluate, substitute, symbol, symbols_of
from zimt.shapes.piecewise import ceil_div, dim_max, dim_min, exact_quotient
from zimt.shapes.proof import prove, surely
from zimt.shapes.types import Shape, TensorType, product

__all__ = [
    "Constraint",
    "Constraints",
    "Dim",
    "Shape",
    "SymDim",
    "Symbol",
    "TensorType",
    "ceil_div",
    "dim_max",
    "dim_min",
    "evaluate",
    "exact_quotient",
    "product",
    "prove",
    "substitute",
    "surely",
    "symbol",
    "symbols_of",
]
