"""NumPy's functions, written on graph values. Importing a module registers the functions in it.

A parameter named `out` only holds that argument's place in NumPy's signature: the registry stores the result.
"""

from zimt.frontends.numpy.library import (  # noqa: F401
    creation,
    introspection,
    joining,
    picking,
    pointwise,
    products,
    reductions,
    series,
    shaping,
    sorting,
    statistics,
    ufuncs,
)
