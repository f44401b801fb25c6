"""Synthetic colour traces with a known pulse."""

import numpy as np

from kinpipe.rppg.heart_rate import build_reading
from kinpipe.rppg.quality import SelectParams, assess_quality
from kinpipe.rppg.selection import select_windows
from kinpipe.rppg.traces import Traces
from kinpipe.rppg.windowing import RppgParams, extract_windows

SKIN_RGB = np.array([180, 130, 100])


def compute_waveform(phase):
    """Return a pulse of two harmonics at `phase`, in radians."""
    return np.cos(phase) + 0.35 * np.cos(2 * phase + 0.8)


def make_pulse_traces(seconds=4.0, fps=30, bpm=70, phase=0.0, noise=0.02):
    """Return the traces of 100 ROIs with one pulse, plus white noise of standard deviation `noise` in 8-bit levels."""
    time_s = np.arange(int(np.ceil(seconds * fps))) / fps
    pulse = compute_waveform(2 * np.pi * bpm / 60 * time_s + phase)[:, None, None] * [0.33, 0.77, 0.53]
    rgb = SKIN_RGB * (1 + 0.01 * pulse) + np.random.default_rng(0).normal(0, noise, (len(time_s), 101, 3))
    return Traces(time_s, rgb.astype(np.float32), np.zeros(len(time_s), int), len(time_s), len(time_s) / fps, 0.05)


def extract_default_windows(recording, **rppg_params):
    """Return the windows that the default `SelectParams` give for `recording`, shape (windows, channels, samples)."""
    spans = select_windows(recording, SelectParams()).windows
    return extract_windows(recording, spans, 2.5, RppgParams(**rppg_params))[0]


def read_pulse(traces, method="adaptive", min_snr_db=None, only_clear=True):
    return build_reading(assess_quality(traces, SelectParams()), method, min_snr_db, only_clear)
