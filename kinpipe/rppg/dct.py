"""Analysis windows of a segment as DCT coefficients, whose number does not grow with the frame rate."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from kinpipe.rppg.segments import Segment

WINDOW_S = 5.0  # Short enough that the heart rate and the noise are about stationary.
_BAND_HZ = (0.6, 4.0)
_REFERENCE_FPS = 10  # Coefficients are scaled to this rate, so that variances do not depend on the frame rate.
_PER_MILLE = 1000
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_MAX_CHANNEL_GAIN = 5  # A channel that is darker than the brightness by more than this factor is clipped.
_BACKGROUND_OFFSET = 10  # In 8-bit levels. Keeps the noise of a dark background from counting as a change of lighting.
_MAX_RAMP_S = 1.5  # After a key frame, a codec's colours drift for up to this long.
_SETTLING_TIME_CONSTANT_S = 0.15  # Alternatively, they settle exponentially with this time constant.


def compute_dct(signals: np.ndarray, fps: float, coefficient_count: int) -> np.ndarray:
    """Return DCT-II coefficients 1 to `coefficient_count` of `signals`, shape (..., frame_count), sampled at `fps`."""
    return fft.dct(signals, norm="ortho")[..., 1 : coefficient_count + 1] * np.sqrt(_REFERENCE_FPS / fps)


def get_dct_frequencies(frame_count: int, fps: float, max_hz: float) -> np.ndarray:
    """Return the frequency of each DCT coefficient of `frame_count` samples at `fps`, from the first to `max_hz`."""
    coefficient_count = min(round(2 * max_hz * frame_count / fps), frame_count - 1)
    return np.arange(1, coefficient_count + 1) * fps / (2 * frame_count)


def is_in_band(hz: np.ndarray) -> np.ndarray:
    """Return whether each of the frequencies `hz` is in the band where the pulse is modelled."""
    return (hz > _BAND_HZ[0]) & (hz < _BAND_HZ[1])


@dataclass
class DctWindow:
    """One analysis window. Colours are in per mille of their mean, and last axes index the DCT coefficients."""

    frames: slice  # Within its segment.
    fps: float
    hz: np.ndarray  # The frequency of each coefficient.
    rois: np.ndarray  # Shape (usable_roi_count, 3, coefficient_count), with the whole skin last.
    skin: np.ndarray  # The median RGB of the ROIs in 8-bit levels, shape (3,).
    background: np.ndarray  # Shape (6, coefficient_count): mean RGB, then median RGB. Zero if not measured.
    motion: np.ndarray  # Shape (4, coefficient_count), in per mille of the inter-eye distance.
    key_frame_drifts: np.ndarray  # Shape (2, coefficient_count): the drifts that repeat with the key frames.
    bits_per_pixel: float

    @property
    def length(self) -> int:
        """The number of frames."""
        return self.frames.stop - self.frames.start

    @property
    def brightness(self) -> float:
        """The luma of the skin, in 8-bit levels."""
        return float(_LUMA_WEIGHTS @ self.skin)

    @property
    def luma_fractions(self) -> np.ndarray:
        """The fraction of `brightness` that each channel contributes, shape (3,)."""
        return _LUMA_WEIGHTS * self.skin / self.brightness

    @property
    def channel_gains(self) -> np.ndarray:
        """The relative size of one 8-bit level in each channel over that in `brightness`. Dark skin has little blue."""
        return self.brightness / np.maximum(self.skin, self.brightness / _MAX_CHANNEL_GAIN)

    @property
    def in_band(self) -> np.ndarray:
        """Whether each coefficient is in the pulse band."""
        return is_in_band(self.hz)

    def invert_dct(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the time-domain signals of `coefficients`, shape (..., frame_count), as fractions of the mean."""
        with_mean = np.concatenate([np.zeros_like(coefficients[..., :1]), coefficients], axis=-1)
        return fft.idct(with_mean, n=self.length, norm="ortho") * np.sqrt(self.fps / _REFERENCE_FPS) / _PER_MILLE


def _transform_window(segment: Segment, frames: slice, max_hz: float) -> DctWindow:
    rgb = segment.rgb[segment.usable, frames].swapaxes(1, 2).astype(float)
    hz = get_dct_frequencies(rgb.shape[-1], segment.fps, max_hz)
    mean_rgb = np.maximum(rgb.mean(-1, keepdims=True), 1e-3)
    background, motion, key_age_s = (
        np.nan_to_num(signal[..., frames]).astype(float) for signal in segment.nuisance_signals
    )
    key_frame_drifts = np.array([np.minimum(key_age_s, _MAX_RAMP_S), np.exp(-key_age_s / _SETTLING_TIME_CONSTANT_S)])
    relative_background = _PER_MILLE * background / (background.mean(1, keepdims=True) + _BACKGROUND_OFFSET)
    return DctWindow(
        frames=frames,
        fps=segment.fps,
        hz=hz,
        rois=compute_dct(_PER_MILLE * rgb / mean_rgb, segment.fps, len(hz)),
        skin=np.median(mean_rgb[..., 0], axis=0),
        background=compute_dct(relative_background, segment.fps, len(hz)),
        motion=compute_dct(_PER_MILLE * motion, segment.fps, len(hz)),
        key_frame_drifts=compute_dct(key_frame_drifts, segment.fps, len(hz)),
        bits_per_pixel=segment.bits_per_pixel,
    )


def split_into_windows(frame_count: int, fps: float) -> list[slice]:
    """Return equal windows that cover `frame_count` frames at `fps`, and overlap by about half.

    A segment that is only slightly longer than WINDOW_S is one window.
    """
    window_count = round(2 * frame_count / (WINDOW_S * fps)) - 1
    length = round(WINDOW_S * fps) if window_count > 1 else frame_count
    starts = np.linspace(0, frame_count - length, max(window_count, 1)).round().astype(int).tolist()
    return [slice(start, start + length) for start in starts]


def transform_windows(segment: Segment, max_hz: float) -> list[DctWindow]:
    """Return the analysis windows of `segment`, with coefficients up to the frequency `max_hz`."""
    return [
        _transform_window(segment, frames, max_hz) for frames in split_into_windows(segment.rgb.shape[1], segment.fps)
    ]
