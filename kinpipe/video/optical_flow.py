"""Sub-pixel estimation of a face's motion relative to a reference patch, by Lucas-Kanade optical flow."""

import cv2
import numpy as np

from kinpipe.rppg.roi_grid import Raster

_PATCH_RASTER = Raster(left=-1.2, top=-1.0, px_per_unit=40, width=96, height=112)
_INNER_FACE = np.s_[16:96, 16:80]  # Of a patch: from the eyebrows to the mouth, without background.
_PATCH_TO_FACE, _FACE_TO_PATCH = _PATCH_RASTER.to_face, np.linalg.inv(_PATCH_RASTER.to_face)
_THUMBNAIL_STRIDE = 4  # Patch pixels per thumbnail pixel.
_THUMBNAIL_INNER_FACE = np.s_[4:24, 4:20]
_SEARCH_RADIUS_PX = 40  # Patch pixels: about half a face width per frame.
_SEARCH_RASTER = Raster(
    _PATCH_RASTER.left - 0.6, _PATCH_RASTER.top - 0.6, 40, 64 + 2 * _SEARCH_RADIUS_PX, 80 + 2 * _SEARCH_RADIUS_PX
)
_MAX_SCALE_ROTATION_CHANGE = 0.3  # Relative scale, or radians. No head rotates or zooms that much in one frame.
_MIN_FEATURE_COUNT = 4
_LUCAS_KANADE_OPTIONS = {"winSize": (16, 16), "maxLevel": 1, "criteria": (3, 10, 0.02), "minEigThreshold": 1e-6}


def warp_to_raster(plane: np.ndarray, face_to_plane: np.ndarray, raster: Raster) -> np.ndarray:
    """Resample `plane` bilinearly on `raster`, to shape (raster.height, raster.width).

    Args:
        plane: One plane of a crop, shape (height, width).
        face_to_plane: Transform from canonical coordinates to pixels of `plane`, shape (3, 3).
        raster: The output grid on the canonical face.
    """
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = (face_to_plane @ raster.to_face)[:2]
    return cv2.warpAffine(plane, matrix, (raster.width, raster.height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


class FacePatch:
    """One frame's `luma` crop, warped to the canonical face by `face_to_luma`, a transform of shape (3, 3).

    Attributes:
        pixels: The warped luma, shape (112, 96).
        thumbnail: `pixels` downsampled by 4, shape (28, 24).
        descriptor: The inner face of `thumbnail`, flattened and normalized to zero mean and unit norm.
    """

    def __init__(self, luma: np.ndarray, face_to_luma: np.ndarray) -> None:
        self.pixels = warp_to_raster(luma, face_to_luma, _PATCH_RASTER)
        self.thumbnail = cv2.pyrDown(cv2.pyrDown(self.pixels))
        centered = self.thumbnail[_THUMBNAIL_INNER_FACE].ravel().astype(np.float32)
        centered -= centered.sum() / len(centered)
        self.descriptor = centered / (np.sqrt(centered @ centered) + 1e-3)

    def compute_correlation(self, other: "FacePatch") -> float:
        """Return the normalized cross-correlation (NCC) with `other`, in [-1, 1]."""
        return float(self.descriptor @ other.descriptor)

    def match_template(self, luma: np.ndarray, face_to_luma: np.ndarray) -> np.ndarray:
        """Locate this patch in another frame. The search is coarser than optical flow, but has a longer range.

        Args:
            luma: The other frame's luma crop, shape (height, width).
            face_to_luma: The transform around which to search, shape (3, 3).

        Returns:
            The translation in canonical units, shape (3, 3).
        """
        search_region = cv2.pyrDown(cv2.pyrDown(warp_to_raster(luma, face_to_luma, _SEARCH_RASTER)))
        correlations = cv2.matchTemplate(search_region, self.thumbnail[_THUMBNAIL_INNER_FACE], cv2.TM_CCOEFF_NORMED)
        peak_location = cv2.minMaxLoc(correlations)[3]
        x, y = (np.array(peak_location) * _THUMBNAIL_STRIDE - _SEARCH_RADIUS_PX) / _PATCH_RASTER.px_per_unit
        return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


class FlowReference:
    """A reference `patch` with its Shi-Tomasi corner features."""

    def __init__(self, patch: FacePatch) -> None:
        self.patch = patch
        corners = cv2.goodFeaturesToTrack(patch.pixels[_INNER_FACE], 24, 0.002, 10, blockSize=7)
        self._features = np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2) + np.float32(16)
        self._complex_features = self._features.view(np.complex64)[:, 0].astype(complex)  # x + iy

    def estimate_motion(self, patch: FacePatch) -> np.ndarray:
        """Return the similarity transform from the reference to `patch`, in canonical units, shape (3, 3).

        With points as complex numbers, `target = gain * source + offset` is fitted by iteratively reweighted least
        squares. Outliers, such as features on an eyelid or a lip, are downweighted smoothly, because a hard rejection
        would cause jitter. The result is the identity if there are too few features or the fit is implausible.
        """
        if len(self._features) < _MIN_FEATURE_COUNT:
            return np.eye(3)
        tracked_features, status, _ = cv2.calcOpticalFlowPyrLK(
            self.patch.pixels, patch.pixels, self._features, None, **_LUCAS_KANADE_OPTIONS
        )
        source = self._complex_features
        target = tracked_features.reshape(-1, 2).view(np.complex64)[:, 0]
        prior_weights = status.ravel() + 1e-6
        displacements = target - source
        residuals = np.abs(displacements - prior_weights @ displacements / prior_weights.sum())
        median_index = len(target) // 2
        for _ in range(2):
            median_residual = np.partition(residuals, median_index)[median_index]
            weights = prior_weights / (residuals**2 + max(0.01, median_residual**2))
            weights /= weights.sum()
            centroid = weights @ source
            weighted_conjugates = (source - centroid).conj() * weights
            gain = (weighted_conjugates @ target) / (weighted_conjugates @ source).real
            offset = weights @ target - gain * centroid
            residuals = np.abs(target - gain * source - offset)
        if abs(gain - 1) > _MAX_SCALE_ROTATION_CHANGE:
            return np.eye(3)
        similarity = np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag], [0, 0, 1]])
        return _PATCH_TO_FACE @ similarity @ _FACE_TO_PATCH
