"""The features of the controls: confounders that relatives may share besides a pulse, measured in each video.

No feature may depend on the pulse. Controls are z-scored, so the adjustment for even a weak leak would remove signal.
"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.recording_kinds import PULSE, VIDEO
from kinpipe.datasets.samples import Samples
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.measures import Measures
from kinpipe.rppg.segments import Segment, extract_segment
from kinpipe.rppg.spectral import compute_power_spectrum
from kinpipe.rppg.tables import Span, WindowIndex
from kinpipe.rppg.traces import VELOCITY_INTERVAL_S, Traces, estimate_worker_count
from kinpipe.runtime.parallel import map_parallel

_FREQUENCIES_HZ = np.arange(PULSE_BAND_HZ[0], PULSE_BAND_HZ[1], 0.1)
_WINDOW_MARGIN_S = 0.5  # A window is shifted to start on a beat, so this much on either side of it is measured too.
# The heartbeat moves the head (ballistocardiography), and its colour change biases the tracker. Real still faces show
# a velocity amplitude of about 0.006 eye distances per second at the heart rate. This floor is a nod of about 0.6 mm.
_MOTION_FLOOR = 0.05
# Bare skin, auto-exposure and the codec copy some of the pulse into the background. A quarter of the pulse's RGB
# amplitude is about this multiple of its chrominance amplitude, which head motion disturbs less.
_CROSSTALK_RATIO = 0.75
_MAX_CROSSTALK = 0.003  # Relative amplitude: a quarter of a strong pulse. Anything above it counts as flicker.
_NOISE_FLOOR = 1e-6  # Relative standard deviation; keeps the logarithm of a noiseless trace finite.
_RATE_STEP = 0.1  # In log Hz. Signal files whose sampling rates are within about 10% count as from one device.
_MIN_BACKGROUND_RANGE = 1e-3  # In 8-bit levels. A background that changes less is artificial, and cannot show flicker.


def _compute_amplitude_spectrum(filtered: np.ndarray, fps: float) -> np.ndarray:
    """Return the joint amplitude of the rows of `filtered` at `_FREQUENCIES_HZ`. A unit sinusoid peaks at 1."""
    hz, power = compute_power_spectrum(filtered, fps)
    return (
        np.sqrt(np.interp(_FREQUENCIES_HZ, hz, power.sum(0))) * 4 / filtered.shape[-1]
    )  # The Hann window's gain is frames / 4.


def _compute_spectral_shape(filtered: np.ndarray, fps: float, floor: float) -> np.ndarray:
    """Return the amplitude spectrum in excess of `floor`, with a norm that rises from 0 toward 1."""
    excess = np.maximum(_compute_amplitude_spectrum(filtered, fps) - floor, 0)
    return excess / (np.linalg.norm(excess) + floor + 1e-30)


def _estimate_log_noise(relative_rgb: np.ndarray) -> np.ndarray:
    """Return the log standard deviation of the high-frequency noise in each ROI of `(ROIs, frames, 3)`.

    The second difference still passes the pulse's harmonics. Those lie along one colour direction, so the noise is
    read from the smallest principal component.
    """
    differences = np.diff(np.nan_to_num(relative_rgb).astype(float), 2, axis=1)
    variances = np.linalg.eigvalsh(differences.swapaxes(1, 2) @ differences / differences.shape[1])[:, 0]
    return np.log(np.maximum(variances, _NOISE_FLOOR**2)) / 2


def _make_colour_blocks(rgb: np.ndarray) -> list[np.ndarray]:
    """Return three blocks for the colour `rgb`: log green, and the log ratios of red and of blue to green."""
    red, green, blue = np.log(np.maximum(rgb, 1))
    return [np.array([value]) for value in (green, red - green, blue - green)]


def _measure_skin(segment: Segment, frames: np.ndarray) -> Measures:
    """Return the level and the pattern over ROIs of skin colour and noise. A precomputed pulse has neither."""
    rgb = np.full((len(segment.rgb), frames.sum(), 3), np.nan) if segment.kind == PULSE else segment.rgb[:, frames]
    mean_rgb = np.maximum(np.where(segment.usable[:, None], rgb.mean(1), np.nan), 1)
    skin = mean_rgb[segment.usable].mean(0)
    noise = np.where(np.isfinite(mean_rgb).all(1), _estimate_log_noise(rgb / mean_rgb[:, None]), np.nan)
    mean_noise = noise[segment.usable].mean(keepdims=True)
    return {
        "skin_colour": [*_make_colour_blocks(skin), np.log(mean_rgb / skin).ravel()],
        "roi_noise": [mean_noise, noise - mean_noise],
    }


def _measure_windows(segment: Segment, offsets_s: list[float], window_s: float) -> Iterator[Measures]:
    """Yield the features of each window of `segment` that starts at one of `offsets_s` and lasts `window_s`."""
    velocity = _compute_head_velocity(segment)
    background = segment.nuisance_signals.background[:3]
    light, skin = (rgb / np.maximum(rgb.mean(1, keepdims=True), 1) for rgb in (background, segment.rgb[-1].T))
    flicker, motion, chrominance = (
        apply_band_pass(np.nan_to_num(signals), segment.fps, PULSE_BAND_HZ)
        for signals in (light, velocity, skin - skin.mean(0))
    )
    for offset_s in offsets_s:
        frames = np.abs(segment.time_s - segment.start_s - offset_s - window_s / 2) <= window_s / 2 + _WINDOW_MARGIN_S
        has_background = np.ptp(background[:, frames], axis=1).max() > _MIN_BACKGROUND_RANGE  # False for NaN.
        has_motion = np.isfinite(velocity[:, frames]).all()
        crosstalk = _CROSSTALK_RATIO * _compute_amplitude_spectrum(chrominance[:, frames], segment.fps).max()
        flicker_shape = _compute_spectral_shape(flicker[:, frames], segment.fps, min(crosstalk, _MAX_CROSSTALK))
        motion_shape = _compute_spectral_shape(motion[:, frames], segment.fps, _MOTION_FLOOR)
        log_speed = np.log(np.maximum(velocity[:, frames].std(1), _MOTION_FLOOR / np.sqrt(2)))
        yield {
            **_measure_skin(segment, frames),
            "background_colour": _make_colour_blocks(background[:, frames].mean(1)),
            "background_rhythm": [np.where(has_background, flicker_shape, np.nan)],
            "head_motion": [log_speed, np.where(has_motion, motion_shape, np.nan)],
        }


def _stack_padded(rows: tuple[np.ndarray, ...]) -> np.ndarray:
    """Stack `rows`, padding with NaN those of recordings that have fewer ROIs."""
    block = np.full((len(rows), max(map(len, rows))), np.nan)
    for target, row in zip(block, rows, strict=True):
        target[: len(row)] = row
    return block


def _stack_measures(rows: list[Measures]) -> Measures:
    """Return each block with one row per element of `rows`."""
    return {name: list(map(_stack_padded, zip(*(row[name] for row in rows), strict=True))) for name in rows[0]}


def _average_windows(block: np.ndarray) -> np.ndarray:
    """Average `block` over its rows, as the model does a video's embeddings. An all-NaN row makes the result NaN."""
    if np.isnan(block).all(1).any():
        return np.full(block.shape[1], np.nan)
    return np.ma.masked_invalid(block).mean(0).filled(np.nan)


def _compute_head_velocity(segment: Segment) -> np.ndarray:
    """Return the head's velocity per second in x, y, scale and rotation, shape (4, frame_count)."""
    frames = np.arange(len(segment.time_s))
    later_frames = np.minimum(frames + round(VELOCITY_INTERVAL_S * segment.fps), frames[-1])
    return (segment.nuisance_signals.motion[:, later_frames] - segment.nuisance_signals.motion) / VELOCITY_INTERVAL_S


def _measure_file(traces_path: Path, spans: list[Span], window_s: float) -> Measures:
    traces = Traces.load(traces_path)
    window_measures: list[Measures] = []
    for (start_s, stop_s), group in groupby(spans, key=lambda span: span[:2]):
        offsets_s = [offset_s for _, _, offset_s in group]
        window_measures += _measure_windows(extract_segment(traces, start_s, stop_s), offsets_s, window_s)
    return {name: list(map(_average_windows, blocks)) for name, blocks in _stack_measures(window_measures).items()}


def _measure_recording_kind(videos: pd.DataFrame) -> list[np.ndarray]:
    """Return blocks for the kind, channel count and sampling rate of each of `videos`.

    The rate counts only for signal files: differences between cameras appear in the other controls.
    """
    rate_steps = np.round(np.log(videos["rate_hz"]) / _RATE_STEP).where(videos["kind"] != VIDEO, 0)
    tables = (pd.get_dummies(videos["kind"]), np.log(videos[["channels"]]), rate_steps.to_frame())
    return [table.to_numpy(float) for table in tables]


def measure_controls(videos: Samples, windows: WindowIndex, traces_directory: Path) -> Measures:
    """Return the features of each control, with one row for each of `videos`.

    They are measured on the traces in `traces_directory`, in the same `windows` that the model receives.
    """
    spans = windows.group_by_clip()
    directory = traces_directory.absolute()
    jobs = [(directory / f"{clip}.parquet", spans[clip], windows.seconds) for clip in videos.table["clip"]]
    max_workers = estimate_worker_count([job[0] for job in jobs])
    measures = _stack_measures(
        map_parallel(_measure_file, jobs, description="Measuring controls", max_workers=max_workers)
    )
    measures["age"] = [np.log1p(videos.table[["age"]].to_numpy(float))]  # The pulse changes fastest in childhood.
    # Sex needs no block: the relation fixes it, so it is the same in every pair of a fold.
    measures["age_sex_length"] = [*measures["age"], np.log(videos.table[["video_seconds"]].to_numpy(float)).round(3)]
    measures["heart_rate"] = [np.log(videos.table[["likeliest_bpm"]].to_numpy(float))]
    if videos.provenance.kinds.keys() - {VIDEO}:
        measures["recording_kind"] = _measure_recording_kind(videos.table)
    return measures
