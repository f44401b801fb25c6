"""Builds synthetic signal files with a known heart rate and waveform."""

import numpy as np
import pandas as pd

_PBV_SIGNATURE = np.array([0.35, 1.0, 0.6])  # The pulse's relative amplitude in R, G and B.


def simulate_waveform(time_s, bpm=72, second_phase=0.8):
    """Return a waveform with two harmonics. `second_phase` is the phase of the second, in radians."""
    phase = 2 * np.pi * bpm / 60 * time_s
    return np.cos(phase) + 0.4 * np.cos(2 * phase + second_phase)


def make_pulse_table(seconds=8, fps=30, bpm=72, noise=0.05, seed=0, **waveform_options):
    """Return the columns `time_s` and `pulse`, with Gaussian noise of standard deviation `noise`."""
    time_s = np.arange(round(seconds * fps)) / fps
    pulse = simulate_waveform(time_s, bpm, **waveform_options) + np.random.default_rng(seed).normal(
        0, noise, len(time_s)
    )
    return pd.DataFrame({"time_s": time_s, "pulse": pulse})


def make_colour_table(seconds=8, fps=30, bpm=72, seed=0, **waveform_options):
    """Return the columns `time_s`, `r`, `g` and `b` of one skin ROI, in 8-bit levels."""
    time_s = np.arange(round(seconds * fps)) / fps
    rgb = [180, 130, 100] * (1 + 0.005 * np.outer(simulate_waveform(time_s, bpm, **waveform_options), _PBV_SIGNATURE))
    rgb += np.random.default_rng(seed).normal(0, 0.02, rgb.shape)
    return pd.DataFrame({"time_s": time_s, **dict(zip("rgb", rgb.T, strict=True))})


def make_multichannel_table(make_table, roi_count, **options):
    """Return `roi_count` tables from `make_table`, with independent noise, concatenated with a column `roi`."""
    return pd.concat([make_table(seed=roi, **options).assign(roi=f"patch {roi}") for roi in range(roi_count)])


def save_table(table, path):
    """Write `table` as Parquet or CSV, by the suffix of `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, index=False)
    return path
