"""The converters, one op family in each module. Importing a family registers it.

These are the common families. The registry imports the others when it misses an op.
"""

from zimt.frontends.onnx.ops import (  # noqa: F401
    activations,
    elementwise,
    indexing,
    networks,
    quantization,
    random,
    reductions,
    slicing,
    sources,
    views,
    windows,
)
