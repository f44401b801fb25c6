"""Spatial averaging of each ROI of the aligned face. All arithmetic after the 8-bit crop is in floating point."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from kinpipe.rppg.excluded_intervals import OTHER_PERSON, TRACKING_FAILURE, ExcludedInterval, merge_excluded_frames
from kinpipe.rppg.roi_grid import (
    CELL_SIZE,
    COLUMN_X,
    ROI_CELLS,
    ROI_COUNT,
    ROW_Y,
    SKIN_CELLS,
    Raster,
    get_cell_centers,
)
from kinpipe.rppg.traces import Traces
from kinpipe.video.alignment import Alignment, compute_relative_motion
from kinpipe.video.background import compute_background_colors, select_background_tiles
from kinpipe.video.crops import CropChunk
from kinpipe.video.decode import VideoMetadata
from kinpipe.video.planes import TILES_PER_SIDE

_MIN_VISIBLE_FRACTION = 0.9  # Of a tracklet's frames, for a skin cell that leaves the frame to be averaged.
# The averaged regions are the ROIs followed by the skin cells. Homogeneous coordinates, shape (region_count, 3).
_REGION_CENTERS = np.column_stack(
    [np.vstack([get_cell_centers(ROI_CELLS), get_cell_centers(SKIN_CELLS)]), np.ones(ROI_COUNT + len(SKIN_CELLS[0]))]
)


@dataclass(frozen=True)
class RoiParams:
    """The section `roi` of params.yaml.

    Attributes:
        size: Side of each square ROI, in interocular distances.
    """

    size: float = field(default=0.19, metadata={"ge": 0.05, "le": 0.4})


@cache
def _build_box_filters(px_per_unit: int, roi_size: float) -> tuple[Raster, np.ndarray, np.ndarray]:
    """Return a raster over the ROI grid, and the row and column weights of a separable box filter on it.

    `row_weights @ image @ column_weights` holds the means over squares of side `roi_size` in its top-left quadrant, and
    the means over the grid cells in its bottom-right quadrant.
    """
    margin = max(roi_size, CELL_SIZE) / 2
    width, height = (int(np.ceil((np.ptp(axis) + 2 * margin) * px_per_unit)) for axis in (COLUMN_X, ROW_Y))
    raster = Raster(COLUMN_X[0] - margin, ROW_Y[0] - margin, px_per_unit, width, height)

    def compute_weights(centers: np.ndarray, origin: float, pixel_count: int) -> np.ndarray:
        edges = origin + np.arange(pixel_count + 1) / px_per_unit
        clipped_edges = [
            np.clip(edges, center - side / 2, center + side / 2) for side in (roi_size, CELL_SIZE) for center in centers
        ]
        return (np.diff(clipped_edges) / np.ptp(clipped_edges, axis=1, keepdims=True)).astype(np.float32)

    return raster, compute_weights(ROW_Y, raster.top, height), compute_weights(COLUMN_X, raster.left, width).T.copy()


def _compute_region_means(images: np.ndarray, face_to_plane: np.ndarray, roi_size: float) -> np.ndarray:
    """Return one plane's mean in each region, shape (frame_count, region_count).

    `images`, shape (frame_count, height, width), are warped by `face_to_plane`, shape (frame_count, 3, 3), at no less
    than their stored resolution.
    """
    stored_px_per_unit = np.sqrt(abs(np.linalg.det(face_to_plane[0, :2, :2])))
    px_per_unit = 8 * int(np.clip(np.ceil(stored_px_per_unit / 8), 3, 32))
    raster, row_weights, column_weights = _build_box_filters(px_per_unit, roi_size)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    means = np.empty((len(images), len(row_weights), column_weights.shape[1]), np.float32)
    for image, matrix, frame_means in zip(images, (face_to_plane @ raster.to_face)[:, :2], means, strict=True):
        warped_image = cv2.warpAffine(
            image.astype(np.float32),
            matrix,
            (raster.width, raster.height),
            flags=flags,
            borderMode=cv2.BORDER_REPLICATE,
        )
        np.matmul(row_weights @ warped_image, column_weights, out=frame_means)
    skin_cell_means = means[:, SKIN_CELLS[0] + len(ROW_Y), SKIN_CELLS[1] + len(COLUMN_X)]
    return np.concatenate([means[:, ROI_CELLS[0], ROI_CELLS[1]], skin_cell_means], axis=1)


def _find_visible_regions(chunk: CropChunk, poses: np.ndarray, roi_size: float) -> np.ndarray:
    """Return whether each region is entirely inside the crop, and so the frame, shape (frame_count, region_count)."""
    centers = poses @ _REGION_CENTERS.T
    half_size = np.abs(poses[:, :, :2]).sum(2, keepdims=True) * max(roi_size, CELL_SIZE) / 2
    top_left = np.array(chunk.rect[:2])[:, None] - 0.5
    bottom_right = top_left + np.array(chunk.rect[2:])[:, None]
    return ((centers - half_size >= top_left) & (centers + half_size <= bottom_right)).all(1)


def _compute_region_rgb(chunk: CropChunk, frame_indices: np.ndarray, poses: np.ndarray, roi_size: float) -> np.ndarray:
    """Return the mean RGB of each region, or NaN if it is not visible, shape (frame_count, region_count, 3)."""
    homogeneous_poses = np.concatenate([poses, np.broadcast_to([0, 0, 1], (len(frame_indices), 1, 3))], axis=1)
    plane_means = [
        _compute_region_means(images[frame_indices], frame_to_plane @ homogeneous_poses, roi_size)
        for images, frame_to_plane in zip(chunk.planes, chunk.frame_to_plane, strict=True)
    ]
    is_visible = _find_visible_regions(chunk, poses, roi_size)
    return np.where(is_visible[..., None], chunk.convert_to_rgb(np.stack(plane_means, axis=-1)), np.nan)


def _average_skin_cells(cell_rgb: np.ndarray) -> np.ndarray:
    """Average one tracklet's `cell_rgb`, shape (frame_count, cell_count, 3), to shape (frame_count, 3).

    The set of cells is constant, because a change in it would cause a step in the mean. It is those that are always
    visible or, if they are too few, those that are mostly visible. Frames that lack one of the set are then NaN.
    """
    visible_fraction = np.isfinite(cell_rgb[..., 0]).mean(0)
    is_always_visible = visible_fraction == 1
    is_mostly_visible = visible_fraction >= _MIN_VISIBLE_FRACTION
    is_selected = is_always_visible if 2 * is_always_visible.sum() >= is_mostly_visible.sum() else is_mostly_visible
    return cell_rgb[:, is_selected].mean(1) if is_selected.any() else np.full((len(cell_rgb), 3), np.nan)


def _list_excluded_intervals(
    crop_time_s: np.ndarray, metadata: VideoMetadata, alignment: Alignment
) -> list[ExcludedInterval]:
    """Return the intervals that decoding excluded, merged with the frames at `crop_time_s` that are not aligned."""
    time_s = np.concatenate([crop_time_s, [interval.start_s for interval in metadata.excluded_intervals]])
    unaligned_causes = np.where(np.isin(crop_time_s, alignment.other_person_s), OTHER_PERSON, TRACKING_FAILURE)
    causes = [
        *np.where(np.isin(crop_time_s, alignment.time_s), "", unaligned_causes),
        *(interval.cause for interval in metadata.excluded_intervals),
    ]
    order = time_s.argsort()
    return merge_excluded_frames(time_s[order].tolist(), [str(causes[index]) for index in order], metadata.duration_s)


def compute_roi_traces(
    chunks: Iterable[CropChunk], metadata: VideoMetadata, alignment: Alignment, params: RoiParams
) -> Traces:
    """Return the RGB traces and the nuisance signals of one video.

    Args:
        chunks: The crops of the main track.
        metadata: The result of decoding the video.
        alignment: The face's pose in each frame. The traces have exactly these frames.
        params: The ROI size.
    """
    frame_count = len(alignment.time_s)
    region_rgb = np.full((frame_count, len(_REGION_CENTERS), 3), np.nan, np.float32)
    tile_rgb = np.empty((frame_count, TILES_PER_SIDE**2, 3), np.float32)
    key_age_s = np.empty((frame_count, 1))
    crop_times_s = []
    for chunk in chunks:
        crop_times_s.append(chunk.time_s)
        rows = slice(*np.searchsorted(alignment.time_s, [chunk.time_s[0], np.nextafter(chunk.time_s[-1], np.inf)]))
        if rows.start == rows.stop:
            continue
        frame_indices = np.searchsorted(chunk.time_s, alignment.time_s[rows])
        region_rgb[rows] = _compute_region_rgb(chunk, frame_indices, alignment.to_frame[rows], params.size)
        key_age_s[rows, 0] = chunk.key_age_s[frame_indices]
        tile_rgb[rows] = chunk.convert_to_rgb(chunk.tile_means[frame_indices].reshape(len(frame_indices), -1, 3))

    tracklet_starts = np.flatnonzero(np.diff(alignment.run)) + 1
    arrays_by_tracklet = (np.split(array, tracklet_starts) for array in (region_rgb, tile_rgb, alignment.to_frame))
    backgrounds = []
    motions = []
    for tracklet_rgb, tracklet_tiles, poses in zip(*arrays_by_tracklet, strict=True):
        # `tracklet_rgb` is a view of `region_rgb`. The whole-skin mean overwrites the first skin cell.
        tracklet_rgb[:, ROI_COUNT] = _average_skin_cells(tracklet_rgb[:, ROI_COUNT:])
        skin_rgb = np.ma.masked_invalid(tracklet_rgb[:, ROI_COUNT]).mean(0).filled(np.nan)
        background_tiles = select_background_tiles(tracklet_tiles, skin_rgb, poses, metadata.frame_size)
        backgrounds.append(compute_background_colors(background_tiles))
        motions.append(compute_relative_motion(poses[0], poses))
    background = np.concatenate(backgrounds).reshape(frame_count, -1)
    return Traces(
        time_s=alignment.time_s,
        rgb=region_rgb[:, : ROI_COUNT + 1],
        run=alignment.run,
        video_frames=metadata.frame_count,
        video_seconds=metadata.duration_s,
        movement=float(np.median(np.linalg.norm(alignment.compute_velocity(), axis=1))),
        surroundings=np.hstack([background, np.concatenate(motions), key_age_s], dtype=np.float32),
        bits_per_pixel=metadata.bits_per_pixel,
        losses=_list_excluded_intervals(np.concatenate(crop_times_s), metadata, alignment),
    )
