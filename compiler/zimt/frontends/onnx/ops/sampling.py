"""Ops that read an image at points that come from data, or put patches back into one."""

from typing import Any

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import choose, dims, fixed, require_count
from zimt.frontends.onnx.ops.windows import read_slides
from zimt.frontends.onnx.registry import op, takes_attributes_of
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import interpolation, patches
from zimt.ops.convolution import transposed_size
from zimt.ops.heads import require_rank
from zimt.ops.indexing import scatter
from zimt.ops.interpolation import LINEAR, cubic
from zimt.ops.views import reshape
from zimt.shapes import dtypes, product

_FILTERS = {"nearest": None, "linear": LINEAR, "bilinear": LINEAR, "cubic": cubic(), "bicubic": cubic()}


@op("GridSample")
def grid_sample(
    x: Value, grid: Value, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Value:
    borders = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if align_corners else "symmetric"}
    filter, border = choose("mode", mode, _FILTERS), choose("padding_mode", padding_mode, borders)
    return interpolation.grid_sample(x, grid, filter, border, bool(align_corners))


@op("AffineGrid")
def affine_grid(theta: Value, size: Value, align_corners: int = 0) -> Value:
    require_rank("theta", theta, 3)
    sizes = dims(size)
    if len(sizes) not in (4, 5):
        raise ShapeError(f"the size must have 4 or 5 numbers, not {len(sizes)}")
    constraints().require(sizes[0], "==", theta.shape[0], "the batch sizes differ")
    return interpolation.affine_grid(theta, sizes[2:], bool(align_corners))


@op("DeformConv")
@takes_attributes_of(read_slides)
def deformable_conv(
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **window: Any,
) -> Value:
    return patches.deformable_conv(x, weight, offset, bias, mask, read_slides(x, weight, **window), group, offset_group)


@op("Col2Im")
@takes_attributes_of(read_slides)
def columns_to_image(columns: Value, image_shape: Value, block_shape: Value, **window: Any) -> Value:
    require_rank("the input", columns, 3)
    sizes = dims(image_shape)
    image = e.full([1, 1, *sizes], 0, columns.dtype)
    return patches.fold(columns, sizes, read_slides(image, kernel_shape=fixed(block_shape, "block shape"), **window))


@op("MaxUnpool")
@takes_attributes_of(read_slides)
def max_unpool(x: Value, indices: Value, output_shape: Value | None = None, **window: Any) -> Value:
    e.require_same_shape(x.type, indices.type)
    shape = [*x.shape[:2], *map(transposed_size, x.shape[2:], read_slides(x, **window))]
    shape = dims(output_shape) if output_shape else shape
    require_count("sizes in output_shape", shape, x.rank)
    places = e.cast(indices, dtypes.u64)  # so that a negative one is out of range
    return reshape(scatter(e.full([product(shape)], 0, x.dtype), [places], x), shape)
