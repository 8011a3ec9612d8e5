"""Matrix products."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.operands import ufunc_loop
from zimt.frontends.numpy.registry import implements
from zimt.graph import Value
from zimt.ops import products


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Value:
    operands, _ = ufunc_loop(np.matmul, [a, b])
    return products.matmul(*operands)
