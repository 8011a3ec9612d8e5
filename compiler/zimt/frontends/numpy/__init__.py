"""Traces plain NumPy code into a graph.

trace        the entry points                      control      cond, while_loop, scan
capture      what code sees for each object        functions    copies of the user's functions
proxies      objects, containers and modules       namespaces   NumPy, math and the builtins
guards       the Python that runs at each call     inputs       graph inputs, and writes to them
tracer       arrays                                scalars      ints and floats
aliasing     views and mutation as SSA             subscripts   indexing
dispatch     from a name to its implementation     registry     how `library` implements NumPy
operands     promotion, shapes and axes            trees        nested results and loop states
arrays       the caller's memory
"""

from zimt.frontends.numpy import library, subscripts
from zimt.frontends.numpy.arrays import as_array, is_array
from zimt.frontends.numpy.control import cond, scan, while_loop
from zimt.frontends.numpy.trace import Traced, call_traced, trace_call, trace_types

__all__ = [
    "Traced",
    "as_array",
    "call_traced",
    "cond",
    "is_array",
    "library",
    "scan",
    "subscripts",
    "trace_call",
    "trace_types",
    "while_loop",
]
