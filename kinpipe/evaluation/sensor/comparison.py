"""Compares one recording's pulses, under every rPPG method, with its contact sensor, window by window."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recording_kinds import PULSE
from kinpipe.evaluation.sensor.alignment import (
    SAMPLE_RATE_HZ,
    compute_sensor_start,
    correlate_waveforms,
    is_covered,
    resample_pulse,
    shift_to_best_lag,
)
from kinpipe.evaluation.sensor.datasets import Recording
from kinpipe.evaluation.sensor.readers import SensorData
from kinpipe.rppg.heart_rate import HeartRateEstimate, estimate_heart_rate_in_all_segments
from kinpipe.rppg.methods import ADAPTIVE, METHOD_NAMES
from kinpipe.rppg.quality import SelectParams, assess_quality
from kinpipe.rppg.spectral import compute_snr_db
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import Unusable

POLARITIES = {"same": 1, "inverted": -1}  # Of the sensor's waveform, relative to the estimated pulse.
MIN_WINDOW_S = 2.5  # The step between two heart-rate estimates.
_PRECOMPUTED_METHOD = "given"  # The method name for a signal file that already holds a pulse.
_EXCERPT_SAMPLE_COUNT = 8 * SAMPLE_RATE_HZ
_MAX_FRAME_COUNT_DIFFERENCE = 2  # Between a video and its list of frame timestamps.
_ESTIMATE_RADIUS_S = 2.5  # Half of the window from which one heart rate is estimated.
_MIN_LOG_RADIUS_S = 1.0  # A device updates its heart rate about once a second, however often it is logged.

WindowRow = dict[str, str | float | bool]


@dataclass
class RecordingComparison:
    """The comparison of one recording with its sensor.

    Attributes:
        rows: One for each method and window, with `wave_r` and `shape_r` under each polarity.
        excerpts: The middle of the pulse and of the aligned reference, shape (2, sample_count), by method and polarity.
        unreferenced_window_count: The number of windows in which the sensor gives no heart rate.
        reason: The exclusion reason if there are no rows, else "".
        is_start_assumed: Whether the sensor was assumed to start with the recording.
        motion_checked: Whether the recording has head-motion signals.
    """

    rows: list[WindowRow] = field(default_factory=list)
    excerpts: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    unreferenced_window_count: int = 0
    reason: str = ""
    is_start_assumed: bool = False
    motion_checked: bool = True


class _Window(NamedTuple):
    start_s: float
    stop_s: float


@dataclass
class _Reference:
    """A sensor on the recording's clock."""

    rates: pd.DataFrame  # `time_s` and `bpm` of each reliable heart rate, in time order.
    radius_s: float  # Each rate represents the times within this distance of its `time_s`.
    estimate: HeartRateEstimate | None  # From the sensor's waveform, if it has one.
    start_s: float
    stop_s: float
    is_start_assumed: bool

    def covers(self, time_s: np.ndarray) -> np.ndarray:
        """Return whether the sensor has a reliable heart rate at each of `time_s`."""
        return is_covered(time_s, self.rates["time_s"].to_numpy(), self.radius_s)


def _split_windows(duration_s: float, window_s: float) -> list[_Window]:
    """Return non-overlapping windows, or the whole duration if it is shorter than `window_s` or that is 0."""
    count = int(duration_s / window_s + 0.01) if window_s else 0  # The tolerance keeps a window that lacks one frame.
    return [_Window(index * window_s, (index + 1) * window_s) for index in range(count)] or [_Window(0, duration_s)]


def _select_window_rates(rates: pd.DataFrame, window: _Window) -> pd.DataFrame:
    """Return the `rates` whose `time_s` is in `window` or, if there is none, within one estimation step of it."""
    start_s, stop_s = window
    distance_s = (rates["time_s"] - (start_s + stop_s) / 2).abs() - (stop_s - start_s) / 2
    return rates[distance_s <= (0 if (distance_s <= 0).any() else MIN_WINDOW_S)]


def _correct_frame_rate(traces: Traces, sensor: SensorData) -> Traces:
    """Return `traces` at the sensor's sample rate if it has one sample for each frame, else unchanged."""
    waveform = sensor.waveform
    if (
        waveform
        and sensor.has_sample_per_frame
        and abs(waveform.video_frames - traces.video_frames) <= _MAX_FRAME_COUNT_DIFFERENCE
    ):
        return traces.rescale_to_fps((waveform.video_frames - 1) / waveform.time_s[-1])
    return traces


def _align_sensor(sensor: SensorData, traces: Traces) -> _Reference:
    if waveform := sensor.waveform:
        try:
            estimate = estimate_heart_rate_in_all_segments(assess_quality(waveform, SelectParams()), ADAPTIVE)
        except Unusable as error:
            raise ExclusionReason.NO_SENSOR.build_error(f"{error}") from None
        clock_s, duration_s, radius_s = waveform.clock_start_s, waveform.video_seconds, _ESTIMATE_RADIUS_S
        rates = pd.DataFrame(vars(estimate.rates)).query("clear")
    else:
        assert sensor.rates is not None
        estimate = None
        clock_s = sensor.rates["time_s"].min()
        rates = sensor.rates.assign(time_s=sensor.rates["time_s"] - clock_s)
        duration_s = rates["time_s"].max()
        radius_s = np.fmax(rates["time_s"].drop_duplicates().diff().median(), _MIN_LOG_RADIUS_S)
    known_start_s = clock_s if sensor.is_aligned else compute_sensor_start(clock_s, traces.clock_start_s)
    start_s = known_start_s or 0.0
    rates = rates.assign(time_s=rates["time_s"] + start_s)
    return _Reference(rates, radius_s, estimate, start_s, start_s + duration_s, known_start_s is None)


def _get_reference_bpm(reference: _Reference, estimate_time_s: np.ndarray, window: _Window) -> float:
    """Return the sensor's median rate over the part of `window` that has estimates; NaN if it covers too little."""
    covered_s = reference.covers(np.arange(*window, 1 / SAMPLE_RATE_HZ)).sum() / SAMPLE_RATE_HZ
    if covered_s < min((window.stop_s - window.start_s) / 2, MIN_WINDOW_S):
        return np.nan
    rates = _select_window_rates(reference.rates, window)
    window_time_s = _select_window_rates(pd.DataFrame({"time_s": estimate_time_s}), window)["time_s"].to_numpy()
    if not len(window_time_s):  # The window is kept, and counts as one in which no face was tracked.
        return rates["bpm"].median()
    if not reference.covers(window_time_s).any():
        return np.nan
    radius_s = max(_ESTIMATE_RADIUS_S, reference.radius_s)
    return rates.loc[is_covered(rates["time_s"].to_numpy(), window_time_s, radius_s), "bpm"].median()


def _explain_missing_reference(reference: _Reference, duration_s: float) -> str:
    if min(reference.stop_s, duration_s) - max(reference.start_s, 0) >= MIN_WINDOW_S:
        return "it shows no clear pulse while the recording lasts"
    return (
        f"it runs from {reference.start_s:.1f} to {reference.stop_s:.1f} s on the recording's clock, and "
        f"the recording from 0 to {duration_s:.1f} s. Check the time zone and time unit, or give `sensor_start_s`"
    )


def _compare_window(
    window: _Window,
    reference_bpm: float,
    rates: pd.DataFrame,
    pulse: np.ndarray,
    has_reference: np.ndarray,
    reference_waveforms: dict[str, np.ndarray],
) -> WindowRow:
    """Return the metrics of one method in one window.

    Args:
        window: The time span, on the recording's clock.
        reference_bpm: The sensor's heart rate in `window`.
        rates: The method's estimates, with `time_s`, `bpm`, `clear` and `has_reference`.
        pulse: The method's waveform for the whole recording, at `SAMPLE_RATE_HZ`.
        has_reference: Whether the sensor covers each sample of `pulse`.
        reference_waveforms: The sensor's waveform, aligned to `pulse`, by polarity. Empty if it has only rates.
    """
    rates = _select_window_rates(rates, window)
    rates = rates[rates["has_reference"]]
    is_reported = bool(rates["clear"].any())
    span = slice(round(window.start_s * SAMPLE_RATE_HZ), round(window.stop_s * SAMPLE_RATE_HZ))
    covered_pulse = np.trim_zeros(pulse[span] * has_reference[span])
    has_snr = len(covered_pulse) > SAMPLE_RATE_HZ
    row: WindowRow = {
        "start_s": window.start_s,
        "sensor_bpm": reference_bpm,
        "bpm": (rates[rates["clear"]] if is_reported else rates)["bpm"].median(),
        "given": is_reported,
        "snr_db": float(compute_snr_db(covered_pulse, SAMPLE_RATE_HZ, reference_bpm / 60)) if has_snr else np.nan,
    }
    for polarity, waveform in reference_waveforms.items():
        correlations = correlate_waveforms(pulse[span], waveform[span], reference_bpm / 60)
        row[f"wave_r.{polarity}"], row[f"shape_r.{polarity}"] = correlations
    return row


def _compare_traces(traces: Traces, sensor: SensorData, window_s: float) -> RecordingComparison:
    traces = _correct_frame_rate(traces, sensor)
    reference = _align_sensor(sensor, traces)
    windows = _split_windows(traces.video_seconds, window_s)
    assessment = assess_quality(traces, SelectParams())
    estimate_time_s = estimate_heart_rate_in_all_segments(
        assessment, ADAPTIVE
    ).rates.time_s  # The same for every method.
    reference_rates = {
        window: bpm for window in windows if np.isfinite(bpm := _get_reference_bpm(reference, estimate_time_s, window))
    }
    if not reference_rates:
        explanation = _explain_missing_reference(reference, traces.video_seconds)
        raise ExclusionReason.NO_SENSOR.build_error(explanation)
    comparison = RecordingComparison(
        unreferenced_window_count=len(windows) - len(reference_rates),
        is_start_assumed=reference.is_start_assumed,
        motion_checked=traces.has_motion,
    )
    sample_count = round(traces.video_seconds * SAMPLE_RATE_HZ)
    signed_waveforms = {}
    if reference.estimate:
        sensor_waveform = resample_pulse(reference.estimate, sample_count, reference.start_s)
        signed_waveforms = {polarity: sign * sensor_waveform for polarity, sign in POLARITIES.items()}
    has_reference = reference.covers(np.arange(sample_count) / SAMPLE_RATE_HZ)
    excerpt_start = max(0, (sample_count - _EXCERPT_SAMPLE_COUNT) // 2)
    excerpt_span = slice(excerpt_start, excerpt_start + _EXCERPT_SAMPLE_COUNT)
    for method in [_PRECOMPUTED_METHOD] if traces.kind == PULSE else METHOD_NAMES:
        estimate = estimate_heart_rate_in_all_segments(assessment, ADAPTIVE if traces.kind == PULSE else method)
        rates = pd.DataFrame(vars(estimate.rates)).assign(has_reference=reference.covers(estimate.rates.time_s))
        pulse = resample_pulse(estimate, sample_count)
        aligned = {polarity: shift_to_best_lag(waveform, pulse) for polarity, waveform in signed_waveforms.items()}
        for polarity, waveform in aligned.items():
            comparison.excerpts[method, polarity] = np.array([pulse, waveform])[:, excerpt_span]
        comparison.rows += [
            {"method": method, **_compare_window(window, bpm, rates, pulse, has_reference, aligned)}
            for window, bpm in reference_rates.items()
        ]
    return comparison


def compare_recording(recording: Recording, traces_path: Path, window_s: float) -> RecordingComparison:
    """Compare the traces at `traces_path` with the sensor of `recording`, in windows of `window_s`, or whole if 0."""
    try:
        return _compare_traces(Traces.load(traces_path), recording.read_sensor(), window_s)
    except Unusable as error:
        return RecordingComparison(reason=str(error))
