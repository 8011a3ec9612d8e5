"""Traces plain NumPy code into a graph."""

from zimt.frontends.numpy import library, subscripts
from zimt.frontends.numpy.arrays import as_array, is_array
from zimt.frontends.numpy.trace import Traced, trace_call

__all__ = ["Traced", "as_array", "is_array", "library", "subscripts", "trace_call"]
