"""Ops that move pixels between space and depth, or read bits as another type."""

from zimt.frontends.onnx.arguments import choose
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.heads import require_rank
from zimt.ops.views import invert, reshape, transpose
from zimt.shapes import dtypes

# The axes of [batch, channel, row, row in the block, column, column in the block] in a deep tensor's order.
_DEEP_ORDERS = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}


def _deep_order(x: Value, blocksize: int, mode: str) -> tuple[int, ...]:
    require_rank("the input", x, 4)
    constraints().require(blocksize, ">=", 1, "a block is empty")
    return choose("mode", mode, _DEEP_ORDERS)


@op("DepthToSpace")
def depth_to_space(x: Value, blocksize: int, mode: str = "DCR") -> Value:
    order, (batch, depth, height, width) = _deep_order(x, blocksize, mode), x.shape
    constraints().require(depth % blocksize**2, "==", 0, "the area of a block must divide the channels")
    split = batch, depth // blocksize**2, height, blocksize, width, blocksize
    blocks = transpose(reshape(x, [split[axis] for axis in order]), invert(order))
    return reshape(blocks, [*split[:2], height * blocksize, width * blocksize])


@op("SpaceToDepth")
def space_to_depth(x: Value, blocksize: int, mode: str = "DCR") -> Value:
    order = _deep_order(x, blocksize, mode)
    for size in x.shape[2:]:
        constraints().require(size % blocksize, "==", 0, "the block must divide the height and the width")
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = transpose(reshape(x, [batch, channels, rows, blocksize, columns, blocksize]), order)
    return reshape(blocks, [batch, channels * blocksize**2, rows, columns])


@op("BitCast")
def bitcast(x: Value, to: int) -> Value:
    dtype = dtype_of(to)
    x = e.cast(x, dtypes.u8) if x.dtype == dtypes.boolean else x
    return e.cast(e.bitcast(x, dtypes.u8), dtype) if dtype == dtypes.boolean else e.bitcast(x, dtype)
