"""Clustering of a video's tracklets by appearance, to select one person where several appear at the same position.

It compares texture and color within one video. It is not face recognition, and it excludes ambiguous tracklets.
"""

from bisect import bisect

import cv2
import numpy as np

from kinpipe.rppg.roi_grid import Raster
from kinpipe.video.crops import CropChunk
from kinpipe.video.optical_flow import warp_to_raster

_CHEEK_RASTER = Raster(left=-0.7, top=0.25, px_per_unit=10, width=14, height=4)
_FOREHEAD_RASTER = Raster(left=-0.4, top=-0.8, px_per_unit=10, width=8, height=4)
_UPPER_FACE_ROWS = slice(2, 14)  # Of a thumbnail: the forehead and the eyes.
_LOG_OFFSET = 10  # 8-bit levels added before the logarithm, so that noise in dark pixels is not a change of color.
_COLOR_WEIGHT = 3.0  # One person's log color varies about a third as much as their texture distance.
# Of texture distance plus weighted color distance. Between 2 s intervals of one person, 90% are below 0.32.
_SAME_PERSON_THRESHOLD = 0.42
_MAX_CLUSTER_COUNT = 8  # The main person is among those with the longest tracklets.


def _to_log_color(rgb: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(rgb, 0) + _LOG_OFFSET)


def _measure_log_color(chunk: CropChunk, frame_index: int, pose: np.ndarray, region: Raster) -> np.ndarray:
    patches = (
        warp_to_raster(chunk.planes[plane_index][frame_index], chunk.frame_to_plane[plane_index] @ pose, region)
        for plane_index in range(3)
    )
    return _to_log_color(chunk.convert_to_rgb(np.array([cv2.mean(patch)[0] for patch in patches])))


def measure_cheek_color(chunk: CropChunk, frame_index: int, pose: np.ndarray) -> np.ndarray:
    """Return the logarithm of the mean RGB of the nose and cheeks, shape (3,).

    Args:
        chunk: The face crops.
        frame_index: Index of the frame in `chunk`.
        pose: Transform from canonical coordinates to frame pixels, shape (3, 3).
    """
    return _measure_log_color(chunk, frame_index, pose, _CHEEK_RASTER)


def _standardize_image(image: np.ndarray) -> np.ndarray:
    mean, standard_deviation = cv2.meanStdDev(image)
    return (image - mean.item()) / (standard_deviation.item() + 1e-3)


def compute_median_absolute_difference(image_a: np.ndarray, image_b: np.ndarray) -> float:
    """Return the texture distance of `image_a` and `image_b`, which have the same 2-D shape.

    Each is standardized to zero mean and unit variance first. The median is robust to local changes, such as a blink.
    """
    differences = np.abs(_standardize_image(image_a) - _standardize_image(image_b)).ravel()
    return float(np.partition(differences, len(differences) // 2)[len(differences) // 2])


class Appearance:
    """The mean texture and color of the face in one tracklet, and the background color in its `first_chunk`."""

    def __init__(self, first_chunk: CropChunk) -> None:
        self.frame_count = 0
        edge_tiles = first_chunk.tile_means[0][:, [0, -1]]
        self._background_colors = _to_log_color(first_chunk.convert_to_rgb(edge_tiles)).reshape(-1, 3)
        self._thumbnail_sum = np.zeros(())
        self._cheek_color_sum = np.zeros(3)
        self._forehead_colors: list[np.ndarray] = []

    def add_frame(self, thumbnail: np.ndarray, cheek_color: np.ndarray) -> None:
        """Accumulate one frame's face `thumbnail`, shape (28, 24), and its `cheek_color` as log RGB, shape (3,)."""
        self.frame_count += 1
        self._thumbnail_sum = self._thumbnail_sum + thumbnail.astype(float)
        self._cheek_color_sum += cheek_color

    def add_key_frame(self, chunk: CropChunk, pose: np.ndarray) -> None:
        """Accumulate the forehead color in the first frame of `chunk`, where the face has `pose`, shape (3, 3)."""
        self._forehead_colors.append(_measure_log_color(chunk, 0, pose, _FOREHEAD_RASTER))

    def matches_face(self, other: "Appearance") -> bool:
        """Return whether `other` is the same person. A color change that the background shares is illumination."""
        color_change = self._cheek_color_sum / self.frame_count - other._cheek_color_sum / other.frame_count
        illumination_change = np.median(self._background_colors - other._background_colors, axis=0)
        color_distance = min(np.abs(color_change).max(), np.abs(color_change - illumination_change).max())
        texture_distance = compute_median_absolute_difference(self._thumbnail_sum, other._thumbnail_sum)
        return texture_distance + _COLOR_WEIGHT * color_distance < _SAME_PERSON_THRESHOLD

    def matches_upper_face(self, other: "Appearance") -> bool:
        """Return whether `other` has the same forehead and eyes, which an object over the mouth leaves visible."""
        color_change = np.mean(self._forehead_colors, axis=0) - np.mean(other._forehead_colors, axis=0)
        texture_distance = compute_median_absolute_difference(
            self._thumbnail_sum[_UPPER_FACE_ROWS], other._thumbnail_sum[_UPPER_FACE_ROWS]
        )
        return texture_distance + _COLOR_WEIGHT * np.abs(color_change).max() < _SAME_PERSON_THRESHOLD


def find_main_person(appearances: list[Appearance]) -> list[bool]:
    """Return, for each of the tracklets' `appearances`, whether it shows the person with the most frames.

    Tracklets are clustered greedily, longest first. The longest tracklet of a cluster is its exemplar.
    """
    clusters: dict[int, list[int]] = {}  # Tracklet indices, by the index of their exemplar.
    for index in sorted(range(len(appearances)), key=lambda index: -appearances[index].frame_count):
        exemplar_index = next((key for key in clusters if appearances[index].matches_face(appearances[key])), index)
        if exemplar_index in clusters or len(clusters) < _MAX_CLUSTER_COUNT:
            clusters.setdefault(exemplar_index, []).append(index)
    main_cluster = set(
        max(clusters.values(), key=lambda cluster: sum(appearances[index].frame_count for index in cluster))
    )
    return [index in main_cluster for index in range(len(appearances))]


def find_other_people(appearances: list[Appearance], is_main: list[bool]) -> list[bool]:
    """Return, for each of the tracklets' `appearances`, whether it shows another person.

    `is_main` is the result of `find_main_person`. A tracklet whose upper face matches the main person's previous or
    next tracklet is a partial occlusion, not another person.
    """
    main_indices = np.flatnonzero(is_main).tolist()

    def is_occlusion(index: int) -> bool:
        position = bisect(main_indices, index)
        neighbor_indices = main_indices[max(position - 1, 0) : position + 1]
        return any(appearances[index].matches_upper_face(appearances[neighbor]) for neighbor in neighbor_indices)

    return [not (is_main[index] or is_occlusion(index)) for index in range(len(appearances))]
