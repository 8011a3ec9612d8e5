"""Ops on boxes."""

from collections.abc import Sequence
from functools import partial

from zimt.frontends.onnx.arguments import choose, scalar
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import regions
from zimt.ops.control import require_false
from zimt.ops.heads import require_rank
from zimt.shapes import dtypes


@op("RoiAlign", since=16)
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    mode: str = "avg",
    coordinate_transformation_mode: str = "half_pixel",
) -> Value:
    combine = choose("mode", mode, {"avg": "add", "max": "max"})
    origins = {"half_pixel": True, "output_half_pixel": False}
    aligned = choose("coordinate_transformation_mode", coordinate_transformation_mode, origins)
    bins = output_height, output_width
    return regions.roi_align(x, rois, batch_indices, bins, spatial_scale, sampling_ratio, aligned, combine)


op("RoiAlign")(partial(roi_align, coordinate_transformation_mode="output_half_pixel"))


@op("MaxRoiPool")
def roi_max_pool(x: Value, rois: Value, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Value:
    return regions.roi_max_pool(x, rois, pooled_shape, spatial_scale)


@op("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    center_point_box: int = 0,
) -> Value:
    require_rank("the boxes", boxes, 3)
    require_rank("the scores", scores, 3)
    constraints().require(boxes.shape[0], "==", scores.shape[0], "the batch sizes differ")
    constraints().require(boxes.shape[1], "==", scores.shape[2], "each box must have a score")
    columns = regions.coordinates(boxes)
    if center_point_box:
        edges = [move(columns[axis], e.mul(columns[axis + 2], 0.5)) for move in (e.sub, e.add) for axis in (0, 1)]
    else:  # either pair of opposite corners
        edges = [pick(columns[axis], columns[axis + 2]) for pick in (e.minimum, e.maximum) for axis in (0, 1)]
    overlap = scalar(iou_threshold) if iou_threshold else e.scalar(0, boxes.dtype)
    require_false(e.bit_or(e.less(overlap, 0), e.less(1, overlap)), "iou_threshold must be between 0 and 1")
    eligible = e.less(scalar(score_threshold), scores) if score_threshold else e.equal(scores, scores)
    return regions.suppress_overlaps(
        edges, scores, eligible, scalar(limit) if limit else e.scalar(0, dtypes.i64), overlap
    )
