"""Converts a signal file's time column, or its row order and sample rate, to seconds."""

from contextlib import suppress

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recordings import MAX_DURATION_S
from kinpipe.rppg.signal_files.cells import get_texts, parse_numbers, require_parsed
from kinpipe.rppg.signal_files.columns import parse_time_unit
from kinpipe.runtime.errors import Unusable

SECONDS_PER_DAY = 86400
TIME_UNIT_HINT = "time_s must be in seconds; name the column time_ms, time_us, time_ns or time_min for another unit"
# The years 2001 to 2096. The range spans less than a factor of 1000, so at most one unit puts a timestamp in it.
_UNIX_TIME_RANGE_S = (1e9, 4e9)
_MAX_STEP_S = 120  # Wearables log a heart rate at least once a minute.
# Milliseconds read as seconds span over an hour. So does a long heart-rate log, which must declare its unit.
_MAX_LONG_DECLARED_STEP_S = 1.5
_MAX_LONG_UNDECLARED_STEP_S = 0.1
_MIN_RESTART_S = 1.0  # A smaller backward step is timestamp jitter.
_MAX_RESTART_FRACTION = 0.1  # With more backward steps, the rows are reversed or unsorted.
# The date before a time of day is ignored, since 01/02/2024 is ambiguous. "mm:ss.f" is how Excel saves timestamps.
_TIME_OF_DAY = (
    r"(?i)(?:^|\s)(?:(?P<hours>\d+):|(?=\d+:\d\d\.))(?P<minutes>\d\d?):(?P<seconds>\d\d(?:\.\d+)?)\s*(?P<half>[ap]m)?$"
)


def is_unix_time(time_s: float) -> bool:
    """Return whether `time_s` is a plausible Unix timestamp in seconds."""
    return _UNIX_TIME_RANGE_S[0] <= time_s <= _UNIX_TIME_RANGE_S[1]


def is_wall_clock(start_s: float) -> bool:
    """Return whether a file whose times begin at `start_s` has a clock that does not count from a recording's start."""
    return start_s > MAX_DURATION_S


def _to_unix_time(datetimes: pd.Series) -> pd.Series:
    return (datetimes - pd.Timestamp(0, tz=datetimes.dt.tz)).dt.total_seconds()


def _parse_text_times(texts: pd.Series) -> pd.Series:
    """Return Unix times for ISO 8601 datetimes, and seconds since the first midnight for times of day."""
    normalized = texts.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if texts.iloc[:1].str.match(r"\d{4}[-/]").all():
        time_s = _to_unix_time(pd.to_datetime(normalized, format="ISO8601", utc=True, errors="coerce"))
        require_parsed(texts, time_s, "an ISO 8601 datetime")
        return time_s
    parts = normalized.str.extract(_TIME_OF_DAY)
    hours = parts["hours"].astype(float).fillna(0)
    hours = hours.where(parts["half"].isna(), hours % 12 + 12 * parts["half"].isin(["pm", "PM"]))
    time_s = 3600 * hours + 60 * parts["minutes"].astype(float) + parts["seconds"].astype(float)
    require_parsed(texts, time_s, "seconds, an ISO 8601 datetime or hh:mm:ss.fff")
    unwrapped_s = np.unwrap(time_s, period=SECONDS_PER_DAY)
    if np.ptp(unwrapped_s) > SECONDS_PER_DAY / 2:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{texts.name} spans over 12 hours, so it needs ISO 8601 dates, as in 2024-01-31"
        )
    return pd.Series(unwrapped_s, time_s.index)


def _is_numeric(column: pd.Series) -> bool:
    """Return whether `column` holds numbers, possibly as text, and not datetimes or durations."""
    return column.dtype.kind not in "mM" and ":" not in str(next(iter(column.dropna()), ""))


def _parse_times(column: pd.Series) -> pd.Series:
    if _is_numeric(column):
        numbers = parse_numbers(column)
        median = numbers.median()
        unix_unit_s = next((unit_s for unit_s in (1e-3, 1e-6, 1e-9) if is_unix_time(unit_s * median)), 1.0)
        return numbers * (parse_time_unit(str(column.name)) or unix_unit_s)
    if column.dtype.kind == "M":
        return _to_unix_time(column)
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    return _parse_text_times(get_texts(column)).reindex(column.index)


def _require_plausible_unit(time_s: pd.Series, header: str) -> None:
    step_s = pd.Series(np.unique(time_s)).diff().median()
    span_s = time_s.max() - time_s.min()
    max_step_s: float = _MAX_STEP_S
    if span_s > MAX_DURATION_S and not is_unix_time(time_s.min()):
        max_step_s = _MAX_LONG_DECLARED_STEP_S if parse_time_unit(header) else _MAX_LONG_UNDECLARED_STEP_S
    if step_s > max_step_s:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{header!r} gives steps of {step_s:g} s over {span_s:.0f} s. Check the time unit: {TIME_UNIT_HINT}"
        )


def read_times(column: pd.Series, channels: np.ndarray) -> pd.Series:
    """Return `column` in seconds. Raise if the clock restarts, or if its steps imply an undeclared unit."""
    time_s = _parse_times(column)
    steps_s = time_s.groupby(channels).diff()
    if (steps_s < -_MIN_RESTART_S).any() and (steps_s < 0).mean() < _MAX_RESTART_FRACTION:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"its time starts again in row {steps_s.idxmin()}. Save one recording in a file"
        )
    if _is_numeric(column):
        _require_plausible_unit(time_s, str(column.name))
    return time_s


def _get_sample_indices(frames: pd.Series | None, channels: pd.Series, is_reversed: bool) -> pd.Series:
    """Return the `frames` column if it counts the samples, so that omitted rows are gaps; else the row order."""
    if frames is not None:
        numbers = pd.to_numeric(frames, errors="coerce")
        steps = numbers.groupby(channels).diff().dropna()
        if numbers.notna().all() and steps.abs().median() == 1 and ((steps > 0).all() or (steps < 0).all()):
            return numbers - numbers.min()
    row_counts = channels.value_counts()
    if row_counts.max() - row_counts.min() > 1:
        raise ExclusionReason.NO_FRAME_RATE.build_error(
            f"its ROIs have {row_counts.min()} to {row_counts.max()} rows, so `fps` cannot align them. "
            "Add a column frame"
        )
    return channels.groupby(channels).cumcount(ascending=not is_reversed)


def generate_times(fps: float, times: pd.Series | None, frames: pd.Series | None, channels: pd.Series) -> pd.Series:
    """Return evenly spaced times in seconds, keeping only the direction and the wall-clock start of `times`."""
    file_time_s = pd.Series(dtype=float)
    if times is not None:
        with suppress(Unusable):  # `fps` is also the remedy for unreadable times.
            file_time_s = _parse_times(times).dropna()
    is_reversed = file_time_s.is_monotonic_decreasing and file_time_s.nunique() > 1
    start_s = file_time_s.min() if is_wall_clock(file_time_s.min()) else 0.0
    return start_s + _get_sample_indices(frames, channels, is_reversed) / fps
