"""Measurement of the background color, a reference signal that contains changes of illumination but no pulse."""

from typing import NamedTuple

import numpy as np

from kinpipe.video.planes import TILES_PER_SIDE


class _HeadMask(NamedTuple):
    """An ellipse on the canonical face, and a vertical strip below its center for the neck. In canonical units."""

    half_width: float
    half_height: float
    neck_half_width: float


_MASK_CENTER_Y = 0.3
_HEAD_MASK = _HeadMask(1.4, 2.0, 1.2)  # Includes the ears and the hair.
_FACE_MASK = _HeadMask(1.15, 1.55, 0.0)
# 8-bit levels of green. A tile outside this range is underexposed or saturated, and does not respond to illumination.
_MIN_GREEN_LEVEL, _MAX_GREEN_LEVEL = 12, 250
_MAX_SKIN_CHROMA_DISTANCE = 0.3  # Range of the channels' log ratios to the skin. Within one face it is below 0.22.
_MIN_SKIN_BRIGHTNESS_RATIO = 0.35  # Hair can have the hue of the skin, but is darker.
_NOISE_FLOOR = 10  # 8-bit levels. Noise in a darker channel would be a large relative change.
_MAX_POSE_COUNT = 200  # Uniformly subsampled poses of a tracklet at which the mask is evaluated.


def _find_unmasked_tiles(mask: _HeadMask, poses: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Return whether each tile is outside `mask` at all `poses`, shape (tile_count,).

    The selection is constant over a tracklet, because a change in it would cause a step in the background signal.
    """
    relative_centers = (np.arange(TILES_PER_SIDE) + 0.5) / TILES_PER_SIDE
    centers = np.stack(np.meshgrid(relative_centers * frame_size[0], relative_centers * frame_size[1])).reshape(2, -1)
    poses = poses[:: 1 + len(poses) // _MAX_POSE_COUNT]
    frame_to_face = np.linalg.inv(poses[:, :, :2])
    offsets = frame_to_face @ (centers - poses[:, :, 2:]) - [[0], [_MASK_CENTER_Y]]
    tile_half_size = np.abs(frame_to_face) @ (np.array(frame_size)[:, None] / TILES_PER_SIDE / 2)
    distance_x, distance_y = np.maximum(np.abs(offsets) - tile_half_size, 0).swapaxes(0, 1)
    overlaps_head = np.hypot(distance_x / mask.half_width, distance_y / mask.half_height) < 1
    overlaps_neck = (distance_x < mask.neck_half_width) & (offsets[:, 1] > 0)
    return ~(overlaps_head | overlaps_neck).any(0)


def _find_non_skin_tiles(mean_rgb: np.ndarray, skin_rgb: np.ndarray) -> np.ndarray:
    ratios = (np.maximum(mean_rgb, 0) + _NOISE_FLOOR) / (skin_rgb + _NOISE_FLOOR)
    return (np.ptp(np.log(ratios), axis=1) > _MAX_SKIN_CHROMA_DISTANCE) | (ratios[:, 1] < _MIN_SKIN_BRIGHTNESS_RATIO)


def select_background_tiles(
    tile_rgb: np.ndarray, skin_rgb: np.ndarray, poses: np.ndarray, frame_size: tuple[int, int]
) -> np.ndarray:
    """Return the well-exposed tiles outside the head, shape (frame_count, selected_count, 3).

    If a close-up has none, return those outside the face that are not skin-colored: hair, clothes or a corner of wall.

    Args:
        tile_rgb: Mean RGB of each tile over one tracklet, shape (frame_count, tile_count, 3).
        skin_rgb: Mean RGB of the face, shape (3,).
        poses: Transforms from canonical coordinates to frame pixels, shape (frame_count, 2, 3).
        frame_size: Width and height in pixels.
    """
    mean_rgb = tile_rgb.mean(0)
    is_well_exposed = (mean_rgb[:, 1] > _MIN_GREEN_LEVEL) & (mean_rgb[:, 1] < _MAX_GREEN_LEVEL)
    is_selected = is_well_exposed & _find_unmasked_tiles(_HEAD_MASK, poses, frame_size)
    if not is_selected.any():
        is_outside_face = _find_unmasked_tiles(_FACE_MASK, poses, frame_size)
        is_selected = is_well_exposed & is_outside_face & _find_non_skin_tiles(mean_rgb, skin_rgb)
    return tile_rgb[:, is_selected]


def compute_background_colors(tile_rgb: np.ndarray) -> np.ndarray:
    """Return the mean and a robust estimate of the background RGB, shape (frame_count, 2, 3).

    The robust estimate is the temporal mean scaled by the tiles' median relative change. It follows the illumination,
    and ignores objects that move in a few tiles.

    Args:
        tile_rgb: The background tiles of one tracklet, shape (frame_count, tile_count, 3). If there are none, the
            result is NaN.
    """
    if not tile_rgb.size:
        return np.full((len(tile_rgb), 2, 3), np.nan)
    baseline_rgb = np.maximum(tile_rgb.mean(0), _NOISE_FLOOR)
    relative_change = np.median((tile_rgb - tile_rgb.mean(0)) / baseline_rgb, axis=1)
    return np.stack([tile_rgb.mean(1), baseline_rgb.mean(0) * (1 + relative_change)], axis=1)
