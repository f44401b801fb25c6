"""Reads a signal file into a numeric table, telling a waveform from a heart-rate log by its values."""

from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.names import casefold_name
from kinpipe.datasets.sheets import normalize_cell
from kinpipe.rppg.signal_files.cells import Columns, parse_numbers, read_columns
from kinpipe.rppg.signal_files.columns import VALUE_ROLES, require_single_candidate
from kinpipe.rppg.signal_files.times import generate_times, read_times

_MAX_CHANNEL_COUNT = 1000
_VALID_BPM_RANGE = (20, 250)  # Devices write a value outside it, such as 0, 255 or 511, for "no reading".
_MIN_CHANGES_PER_S = 5  # A logged heart rate changes at most once per beat.
_MIN_EXTREMA_PER_S = 1.1  # A waveform at 40 bpm has 1.33; an interpolated heart rate has about two per breath.
_MIN_ACTIVE_FRACTION = 0.1  # Of the duration. A waveform is flat while the sensor is detached.


def _get_single_column(columns: Columns, role: str) -> pd.Series | None:
    candidates = columns.get(role, [])
    require_single_candidate(role, [str(column.name) for column in candidates])
    return candidates[0] if candidates else None


def _get_channel_indices(rois: pd.Series, has_values: pd.Series) -> pd.Series:
    """Return indices in the sort order of the ROI names, so that a channel has one index in every file."""
    codes, spellings = pd.factorize(rois)
    if len(spellings) > _MAX_CHANNEL_COUNT:
        raise ExclusionReason.TOO_LARGE.build_error(
            f"it has {len(spellings)} ROIs, and the limit is {_MAX_CHANNEL_COUNT}"
        )
    if (is_unnamed := has_values & rois.isna()).any():
        raise ExclusionReason.NOT_A_SIGNAL.build_error(f"roi is empty in row {is_unnamed.idxmax()}")
    names = pd.Series([" ".join(normalize_cell(str(spelling)).split()) for spelling in spellings])
    numbers = pd.to_numeric(names, errors="coerce")
    keys = numbers if numbers.notna().all() else names.groupby(names.map(casefold_name)).transform("min")
    return pd.Series(pd.factorize(keys, sort=True)[0][codes], rois.index)[codes >= 0]


def _is_oscillating(values: pd.Series, table: pd.DataFrame) -> bool:
    """Return whether `values` rise and fall as often as a pulse waveform does, in the first channel of `table`."""
    samples = table.assign(value=values)[table["roi"] == 0].dropna().sort_values("time_s", kind="stable")
    if samples.empty:
        return False
    signs = np.sign(np.diff(samples["value"]))
    seconds = (samples["time_s"].to_numpy()[1:] - samples["time_s"].iloc[0]) // 1
    is_extremum = np.diff(signs[signs != 0], prepend=0) != 0
    per_second = pd.Series(is_extremum).groupby(seconds[signs != 0]).agg(["size", "sum"])
    active = per_second[per_second["size"] >= _MIN_CHANGES_PER_S]
    return len(active) > _MIN_ACTIVE_FRACTION * len(np.unique(seconds)) and active["sum"].mean() >= _MIN_EXTREMA_PER_S


def _select_waveform(candidates: list[pd.Series], table: pd.DataFrame) -> pd.Series | None:
    """Return the candidate that holds a waveform, or None if they hold heart rates, as an oximeter's "Pulse" does."""
    if len(candidates) == 1:  # Oscillation is not required of it: a flat signal is reported later, as flat.
        (values,) = candidates
        is_rate = values.between(*_VALID_BPM_RANGE).any() and not (values < 0).any()
        return None if is_rate and not _is_oscillating(values, table) else values
    waveforms = [values for values in candidates if _is_oscillating(values, table)]
    waveforms = [values for values in waveforms if values.name == "pulse"] or waveforms
    require_single_candidate("pulse", [str(values.name) for values in waveforms])
    return waveforms[0] if waveforms else None


def _select_rates(candidates: list[pd.Series], table: pd.DataFrame) -> pd.Series:
    """Return the candidate that holds heart rates, with NaN for "no reading" codes."""
    in_range = [values for values in candidates if values.between(*_VALID_BPM_RANGE).any()]
    require_single_candidate("bpm", [str(values.name) for values in in_range])
    values = (in_range or candidates)[0]
    if _is_oscillating(values, table):
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{values.name!r} names a heart rate, but its values oscillate like a waveform. "
            "If it is one, name the column pulse"
        )
    if not in_range:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{values.name!r} must hold heart rates from {_VALID_BPM_RANGE[0]} to {_VALID_BPM_RANGE[1]} "
            f"bpm; got {values.min():g} to {values.max():g}"
        )
    return values.where(values.between(*_VALID_BPM_RANGE))


def _read_time_and_channel(columns: Columns, fps: float | None) -> pd.DataFrame:
    value_columns = [column for role in VALUE_ROLES for column in columns.get(role, [])]
    has_values = pd.concat(value_columns, axis=1).notna().any(axis=1)
    if not has_values.any():
        raise ExclusionReason.EMPTY.build_error("the file has no row with a value")
    rois = _get_single_column(columns, "roi")
    has_rois = rois is not None and rois.notna().any()
    channels = _get_channel_indices(rois, has_values) if has_rois else pd.Series(0, has_values.index)
    if fps:
        times, frames = (columns[role][0][channels.index] if role in columns else None for role in ("time_s", "frame"))
        time_s = generate_times(fps, times, frames, channels)
    elif (times := _get_single_column(columns, "time_s")) is not None:
        time_s = read_times(times[channels.index], channels.to_numpy())
    else:
        raise ExclusionReason.NO_FRAME_RATE.build_error(
            "it has no column time_s. Add one, or give its sample rate as `fps`"
        )
    return pd.DataFrame({"time_s": time_s, "roi": channels})


def read_signal_table(path: Path, fps: float | None = None) -> pd.DataFrame:
    """Return `time_s`, the channel index `roi`, and the file's `pulse`, `r`, `g` and `b`, or else its `bpm`.

    Args:
        path: A delimited text file or a Parquet file.
        fps: The sample rate, which replaces the file's own times.
    """
    columns = read_columns(path)
    table = _read_time_and_channel(columns, fps)
    values = {
        role: parse_numbers(column) for role in "rgb" if (column := _get_single_column(columns, role)) is not None
    }
    pulse_candidates = list(map(parse_numbers, columns.get("pulse", [])))
    if (waveform := _select_waveform(pulse_candidates, table)) is not None:
        values["pulse"] = waveform
    elif len(values) < 3 and (rate_candidates := list(map(parse_numbers, columns.get("bpm", []))) or pulse_candidates):
        values["bpm"] = _select_rates(rate_candidates, table)
    return table.assign(**values)
