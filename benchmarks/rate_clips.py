"""Clips with a known heart rate, from every real source, for fitting and for evaluating the rate estimators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.implanted_clips import make_implanted_clips
from benchmarks.sensor_traces import SETTLING_S, load_sensor_recordings
from benchmarks.still_excerpts import load_excerpt_traces, make_excerpts
from benchmarks.ubfc_traces import load_ubfc_recordings
from kinpipe.datasets.recording_kinds import COLOURS
from kinpipe.rppg.traces import Traces

SYNTHETIC_PULSE = "Synthetic pulse"  # The source of real talking faces with an implanted pulse.
CLIP_DURATIONS_S = (2.6, 5.0)  # The paper's clip length, and one analysis window.
_RATE_RANGE_BPM = (42, 205)
_SPEED_RANGE = (0.5, 2.5)  # Slower playback would take 23 fps near the limit of 10 fps.
_WHOLE_FACE_CLIP_COUNT = 10  # Of each duration, for each recording.
_DEFAULT_HEAD_SPEED = 0.05  # As for any signal file.
_REGION_SLICES = (slice(0, 30), slice(30, 55), slice(55, 80))  # Three bands of kinpipe's ROIs, above the mouth.


@dataclass
class RateClip:
    """Traces with their reference rate."""

    source: str
    person: str
    traces: Traces
    bpm: float
    duration_s: float  # Nominal. Infinite for a whole recording.
    get_interval_bpm: Callable[[float, float], float] | None = None  # From a start and a stop time, if the rate varies.

    @property
    def roi_count(self) -> int:
        """The number of ROIs, without the whole skin."""
        return self.traces.rgb.shape[1] - 1


def make_colour_traces(rgb: np.ndarray, fps: float) -> Traces:
    """Return `rgb`, shape (frames, ROIs, 3), as the traces of a signal file: no motion, background or bit rate."""
    frame_count = len(rgb)
    with_mean = np.concatenate([rgb, rgb.mean(1, keepdims=True)], axis=1).astype(np.float32)
    time_s = np.arange(frame_count) / fps
    run = np.zeros(frame_count, int)
    return Traces(time_s, with_mean, run, frame_count, frame_count / fps, _DEFAULT_HEAD_SPEED, kind=COLOURS)


def _crop_traces(traces: Traces, start_s: float, duration_s: float) -> Traces:
    rows = (traces.time_s >= start_s) & (traces.time_s < start_s + duration_s)
    return replace(
        traces,
        time_s=traces.time_s[rows] - start_s,
        rgb=traces.rgb[rows],
        run=traces.run[rows],
        surroundings=None if traces.surroundings is None else traces.surroundings[rows],
        video_frames=round(duration_s * traces.video_frames / traces.video_seconds),
        video_seconds=duration_s,
        losses=[],
    )


def _iter_roi_variants(clip: RateClip) -> Iterator[RateClip]:
    """Yield a clip of 100 ROIs, then its averages over 3 ROIs and over 1 ROI, as another tool would export them."""
    yield clip
    visible = np.isfinite(clip.traces.rgb.sum((0, 2)))
    if all(visible[region].any() for region in _REGION_SLICES):
        regions = np.stack([clip.traces.rgb[:, region][:, visible[region]].mean(1) for region in _REGION_SLICES], 1)
        for reduced in (regions, regions.mean(1, keepdims=True)):
            traces = make_colour_traces(reduced, clip.traces.recording_format.rate_hz)
            yield replace(clip, traces=replace(traces, time_s=clip.traces.time_s))


def iter_ubfc_clips(data_directory: Path, held_out: bool) -> Iterator[RateClip]:
    """Yield consecutive clips of UBFC-rPPG with 3 ROIs and with their mean, as recorded and at a random speed."""
    for recording in load_ubfc_recordings(data_directory):
        if recording.held_out != held_out:
            continue
        rng = np.random.default_rng(recording.subject)
        median_bpm = 60 / np.median(np.diff(recording.beat_times_s))
        for source, duration_s in ((name, s) for name in ("UBFC", "UBFC, 40 to 210 bpm") for s in CLIP_DURATIONS_S):
            start = 0
            while True:
                speed = 1 if source == "UBFC" else np.clip(rng.uniform(*_RATE_RANGE_BPM) / median_bpm, *_SPEED_RANGE)
                stop = start + round(duration_s * speed * recording.fps)
                if stop >= len(recording.time_s):
                    break
                bpm = speed * recording.get_reference_bpm(recording.time_s[start], recording.time_s[stop])
                rgb = recording.rgb[start:stop]
                for rois in (rgb, rgb.mean(1, keepdims=True)) if 40 <= bpm <= 210 else ():
                    traces = make_colour_traces(rois, speed * recording.fps)
                    yield RateClip(source, f"ubfc{recording.subject}", traces, bpm, duration_s)
                start = stop


def iter_sensor_recordings(data_directory: Path, held_out: bool) -> Iterator[RateClip]:
    """Yield each whole recording of UBFC-rPPG, and the first minute of each whole-face trace."""
    for ubfc in load_ubfc_recordings(data_directory):
        if ubfc.held_out == held_out:
            traces = make_colour_traces(ubfc.rgb, ubfc.fps)
            yield RateClip("UBFC", f"ubfc{ubfc.subject}", traces, np.nan, np.inf, ubfc.get_reference_bpm)
    for recording in load_sensor_recordings(data_directory):
        if recording.held_out == held_out:
            traces = make_colour_traces(recording.rgb[: round(60 * recording.fps), None], recording.fps)
            yield RateClip("Whole face", recording.person, traces, np.nan, np.inf, recording.get_reference_bpm)


def iter_whole_face_clips(data_directory: Path, held_out: bool) -> Iterator[RateClip]:
    """Yield evenly spread clips of the whole-face traces that have an ECG or a contact sensor."""
    for recording in load_sensor_recordings(data_directory):
        for duration_s in CLIP_DURATIONS_S if recording.held_out == held_out else ():
            last_start_s = len(recording.rgb) / recording.fps - duration_s
            for start_s in np.linspace(SETTLING_S, last_start_s, _WHOLE_FACE_CLIP_COUNT):
                rgb = recording.rgb[round(start_s * recording.fps) :][: round(duration_s * recording.fps), None]
                bpm = recording.get_reference_bpm(start_s, start_s + duration_s)
                yield RateClip("Whole face", recording.person, make_colour_traces(rgb, recording.fps), bpm, duration_s)


def iter_still_face_clips(data_directory: Path, work_directory: Path, held_out: bool) -> Iterator[RateClip]:
    """Yield the still-face excerpts."""
    directory = work_directory / "pieces"
    for excerpt in make_excerpts(data_directory, directory).query("held_out == @held_out").itertuples():
        traces = load_excerpt_traces(directory / excerpt.video)
        duration_s = np.inf if excerpt.length == "whole" else float(excerpt.length.removesuffix(" s"))
        yield from _iter_roi_variants(RateClip("Still faces", excerpt.person, traces, excerpt.bpm, duration_s))


def iter_implanted_clips(data_directory: Path, work_directory: Path, held_out: bool) -> Iterator[RateClip]:
    """Yield the talking faces with synthetic pulses: each clip whole, and its first and last 2.6 s."""
    directory = work_directory / "implanted"
    listing: pd.DataFrame = make_implanted_clips(data_directory, directory, "held-out" if held_out else "tuning")
    short_s, long_s = CLIP_DURATIONS_S
    for row in listing.itertuples():
        traces = Traces.load(directory / row.file)
        spare_s = traces.video_seconds - short_s
        crops = [(_crop_traces(traces, start_s, short_s), short_s) for start_s in (0, spare_s) if spare_s >= 0]
        for crop, duration_s in [(traces, long_s), *crops]:
            if len(crop.time_s) > 1:
                yield from _iter_roi_variants(RateClip(SYNTHETIC_PULSE, row.person, crop, row.bpm, duration_s))


def load_rate_clips(data_directory: Path, work_directory: Path, held_out: bool) -> list[RateClip]:
    """Return the clips of every source, of the held-out people or of the tuning people."""
    return [
        *iter_ubfc_clips(data_directory, held_out),
        *iter_sensor_recordings(data_directory, held_out),
        *iter_whole_face_clips(data_directory, held_out),
        *iter_still_face_clips(data_directory, work_directory, held_out),
        *iter_implanted_clips(data_directory, work_directory, held_out),
    ]
