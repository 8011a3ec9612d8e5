"""NumPy's functions, written on graph values. Importing a module registers the functions in it."""

from zimt.frontends.numpy.library import creation, products, reductions, shaping, ufuncs

__all__ = ["creation", "products", "reductions", "shaping", "ufuncs"]
