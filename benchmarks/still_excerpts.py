"""Excerpts of the still faces at several qualities, each with a reference heart rate from the original clip."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_clips import QUALITIES, STILL_FACES, read_clip, write_clip
from kinpipe import api
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass, resample_uniformly
from kinpipe.rppg.projections import METHODS
from kinpipe.rppg.spectral import compute_power_spectrum

DURATIONS_S = (2.6, 5.0)
MAX_EXCERPT_COUNT = 6  # Per duration and person, evenly spaced, so that long recordings get no more weight.
_MIN_STEP_S = 0.4  # Between the starts of two excerpts.
_MAX_RATE_DEVIATION = 0.18  # Breathing changes a resting heart rate by up to this fraction of its mean.


def _estimate_reference_bpm(traces: api.Traces, start_s: float, stop_s: float, mean_bpm: float) -> float:
    """Return the median over GREEN, POS and CHROM of the excerpt's spectral peak near `mean_bpm`, the clip's rate."""
    rgb, fps = resample_uniformly(traces.time_s, traces.rgb[:, -1].T)
    time_s = traces.time_s[0] + np.arange(rgb.shape[1]) / fps
    peaks = []
    for method in ("green", "pos", "chrom"):
        pulse = apply_band_pass(METHODS[method](rgb.T, fps), fps, PULSE_BAND_HZ)
        hz, power = compute_power_spectrum(pulse[(time_s >= start_s) & (time_s < stop_s)], fps, taper=False)
        is_near = np.abs(60 * hz / mean_bpm - 1) <= _MAX_RATE_DEVIATION
        peaks.append(60 * hz[is_near][power[is_near].argmax()])
    return float(np.median(peaks))


def make_excerpts(data_directory: Path, output_directory: Path) -> pd.DataFrame:
    """Return `video`, `person`, `held_out`, `length`, `quality` and `bpm` of each excerpt, generating them once.

    The clips are read from `data_directory`, and the excerpts are written to `output_directory`.
    """
    listing_path = output_directory / "pieces.csv"
    if listing_path.exists():
        return pd.read_csv(listing_path)
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for person, face in STILL_FACES.items():
        images, fps = read_clip(data_directory / face.path)
        original = api.traces(write_clip(output_directory / f"{person}.mp4", images, fps, "lossless"))
        spans = [("whole", 0, len(images))]
        for duration_s in DURATIONS_S:
            frame_count = round(duration_s * fps)
            excerpt_count = np.clip(1 + (len(images) - frame_count) // round(_MIN_STEP_S * fps), 0, MAX_EXCERPT_COUNT)
            starts = np.linspace(0, len(images) - frame_count, excerpt_count).round().astype(int)
            spans += [(f"{duration_s:g} s", start, start + frame_count) for start in starts]
        for length, start, stop in spans:
            bpm = _estimate_reference_bpm(original, float(start / fps), float(stop / fps), face.bpm)
            for quality in QUALITIES:
                video = f"{person}-{quality}-{start}-{stop}.mp4"
                if not (output_directory / video).exists():
                    write_clip(output_directory / video, images[start:stop], fps, quality)
                rows.append((video, person, face.held_out, length, quality, round(bpm, 1)))
    excerpts = pd.DataFrame(rows, columns=["video", "person", "held_out", "length", "quality", "bpm"])
    excerpts.to_csv(listing_path, index=False)
    return excerpts


def load_excerpt_traces(video_path: Path) -> api.Traces:
    """Return the traces of the excerpt at `video_path`. They are extracted once, and cached in its directory."""
    traces_path = video_path.with_suffix(".parquet")
    if not traces_path.exists():
        api.traces(video_path).save(traces_path)
    return api.Traces.load(traces_path)
