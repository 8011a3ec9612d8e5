"""Math functions in kernel IR, for float32 and float64 at any lane count.

Each is within 4 ulp, subnormals included, and follows C99 at zeros, infinities and NaN. None calls a library,
and no lane's result depends on another lane.
"""

from collections.abc import Callable

from zimt.kernel.ir import Val
from zimt.kernel.math.exponential import exp, exp2, exp_nonpositive, expm1
from zimt.kernel.math.logarithm import log, log1p, log2, log10
from zimt.kernel.math.power import power
from zimt.kernel.math.remainder import remainder
from zimt.kernel.math.sigmoids import erf, tanh
from zimt.kernel.math.trigonometry import atan2, cos, sin, tan

__all__ = ["FUNCTIONS", "exp_nonpositive"]

FUNCTIONS: dict[str, Callable[..., Val]] = {
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "log": log,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "atan2": atan2,
    "tanh": tanh,
    "erf": erf,
    "pow": power,
    "rem": remainder,
}
