"""Converts a signal file to traces: RGB means from another tool, or pulse waveforms from an extractor or a sensor."""

from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recording_kinds import COLOURS, PULSE
from kinpipe.datasets.recordings import MAX_DURATION_S
from kinpipe.datasets.source import Source
from kinpipe.rppg.roi_grid import ROI_COUNT
from kinpipe.rppg.signal_files.cells import is_parquet, require_row_count
from kinpipe.rppg.signal_files.table import read_signal_table
from kinpipe.rppg.signal_files.times import TIME_UNIT_HINT
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import KinpipeError, Unusable, require_file
from kinpipe.runtime.tables import open_parquet

_MAX_SAMPLE_RATE_HZ = 250  # A faster signal is downsampled to 125 to 250 Hz, which is ample for a pulse.
_MIN_SAMPLE_RATE_HZ = 2.0  # A slower signal has times in milliseconds, or holds heart rates.
_MAX_REPEATED_FRACTION = 0.1  # Of rows with a repeated timestamp, as when a camera delivers a frame twice.
_MAX_NEGATIVE_FRACTION = 0.1  # Of RGB values. With more, the traces were filtered.
_MIN_UNIQUE_FRACTION = 0.25  # Of timestamps. A coarse clock repeats some of them; interleaved channels repeat all.
_MIN_SPAN_S = 1.0  # No window fits in less, and the times are probably in minutes, hours or days.
_MIN_CHANNEL_RATIO = 0.01  # A colour channel this much darker than the brightest has no usable signal.
_FINGERTIP_RED_RATIO = 3  # To green. Tissue transmits little but red; light reflected by a face has about 1.4.
_MAX_UNIT_SCALE_LEVEL = 1.5  # RGB values below this are on a scale of 0 to 1.
_MAX_8_BIT_LEVEL = 300  # Higher values have more than 8 bits. A tool's arithmetic can slightly exceed 255.
_DEFAULT_HEAD_SPEED = 0.05  # That of a subject who sits still. A signal file does not record head motion.


def _is_traces_file(path: Path) -> bool:
    """Return whether `Traces.save` wrote the file at `path`."""
    if not is_parquet(path):
        return False
    with open_parquet(path) as file:
        return b"run_starts" in (file.metadata.metadata or {}).get(b"kinpipe", b"")


def _select_value_columns(table: pd.DataFrame) -> list[str]:
    has_colours = set("rgb") <= set(table)
    if has_colours and "pulse" in table:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            "it has both a pulse and colours. Remove either pulse, or r, g and b"
        )
    if "bpm" in table:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            "it holds heart rates, and a recording needs a waveform in a column pulse"
        )
    if not has_colours and "pulse" not in table:
        names = " and ".join(name for name in "rgb" if name in table)
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"it needs all of r, g and b, and has {names}. Name a single waveform pulse"
        )
    return list("rgb") if has_colours else ["pulse"]


def _require_three_colours(colours: np.ndarray) -> None:
    """Reject `colours`, shape (row_count, 3), with a black channel or only one that varies: projections need three."""
    levels = np.abs(colours).mean(0)
    is_black = levels < _MIN_CHANNEL_RATIO * levels.max()
    has_signal = ~is_black & (np.ptp(colours, axis=0) > 0)
    if has_signal.sum() == 1 or (has_signal.any() and is_black.any()):
        names = [name for name, is_present in zip("rgb", has_signal, strict=True) if is_present]
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"of its colours, only {' and '.join(names)} can hold a pulse, as with a fingertip on a "
            f"camera. Name the column {names[0]} pulse"
        )


def _reject_repeated_times(table: pd.DataFrame) -> None:
    is_repeat = table.dropna(subset="time_s").drop_duplicates().duplicated(["time_s", "roi"])
    if (
        is_repeat.mean() > _MAX_REPEATED_FRACTION
        and (table.groupby(["time_s", "roi"]).size() == 1).mean() < _MIN_UNIQUE_FRACTION
    ):
        raise ExclusionReason.NO_FRAME_RATE.build_error(
            "its rows repeat their times. Add a column roi if they are channels, or else give `fps`"
        )


def _pivot_channels(time_s: np.ndarray, channels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique times, and `values` in shape (time_count, channel_count, column_count), with NaN in gaps."""
    unique_time_s, time_indices = np.unique(time_s, return_inverse=True)
    channel_count = channels.max() + 1
    require_row_count(len(unique_time_s) * channel_count)
    grid = np.full((len(unique_time_s), channel_count, values.shape[1]), np.nan)
    grid[time_indices, channels] = values
    return unique_time_s, grid


def _downsample_signal(time_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average over time bins, to at most `_MAX_SAMPLE_RATE_HZ`. Unlike a filter, this needs no uniform sampling."""
    step_s = float(np.median(np.diff(time_s)))
    if 1 / step_s < _MIN_SAMPLE_RATE_HZ:
        raise ExclusionReason.FRAME_RATE_TOO_LOW.build_error(f"its times are {step_s:g} s apart. {TIME_UNIT_HINT}")
    factor = np.ceil(0.99 / step_s / _MAX_SAMPLE_RATE_HZ)  # With 1% tolerance for rounded timestamps at the limit.
    if factor == 1:
        return time_s, values
    _, starts, counts = np.unique((time_s + step_s / 2) // (factor * step_s), return_index=True, return_counts=True)
    return np.add.reduceat(time_s, starts) / counts, np.add.reduceat(values, starts) / counts[:, None, None]


def _scale_to_8_bits(colours: np.ndarray) -> np.ndarray:
    """Return `colours` on a scale of 0 to 255, from a scale of 0 to 1, or of 8, 10, 12, 14 or 16 bits."""
    if np.nanmean(colours < 0) > _MAX_NEGATIVE_FRACTION:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            "its colours are negative. Give them as measured, before any filter"
        )
    peak_level = np.nanquantile(colours, 0.99)
    if peak_level < _MAX_UNIT_SCALE_LEVEL:
        return 255 * colours
    return colours / 4 ** np.ceil(np.emath.logn(4, peak_level / 256)) if peak_level > _MAX_8_BIT_LEVEL else colours


def _append_mean_channel(values: np.ndarray) -> np.ndarray:
    """Append the mean over channels. Each channel is centred first, so that a dropout causes no step in the mean."""
    if values.shape[1] == ROI_COUNT + 1:  # kinpipe's own ROI grid, which already ends with the whole face.
        return values
    channels = np.ma.masked_invalid(values)
    levels = channels.mean(0)
    mean_channel = (channels - levels).mean(1, keepdims=True) + levels.mean(0)
    return np.concatenate([values, mean_channel.filled(np.nan)], axis=1)


def build_traces(table: pd.DataFrame) -> Traces:
    """Return the traces of a numeric `table` with `time_s`, `pulse` or `r`, `g` and `b`, and optionally `roi`."""
    columns = _select_value_columns(table)
    kind = PULSE if columns == ["pulse"] else COLOURS
    channels = pd.factorize(table["roi"], sort=True)[0] if "roi" in table else np.zeros(len(table), int)
    _reject_repeated_times(table.assign(roi=channels))
    row_time_s, row_values = table["time_s"].to_numpy(), table[columns].to_numpy()
    is_valid = np.isfinite(row_time_s) & np.isfinite(row_values).all(1)
    if kind == COLOURS:
        is_valid &= row_values.any(1)  # Some tools write black for an untracked ROI.
    if len(np.unique(row_time_s[is_valid])) < 2:
        raise ExclusionReason.EMPTY.build_error("the file has fewer than two rows with values")
    if kind == COLOURS:
        _require_three_colours(row_values[is_valid])
    time_s, values = _pivot_channels(row_time_s[is_valid], channels[is_valid], row_values[is_valid])
    clock_start_s = float(time_s[0])
    if time_s[-1] - time_s[0] < _MIN_SPAN_S:
        raise ExclusionReason.TOO_SHORT.build_error(
            f"its {len(time_s)} rows span {time_s[-1] - time_s[0]:.2g} s. {TIME_UNIT_HINT}"
        )
    time_s, values = _downsample_signal(time_s - clock_start_s, values)
    duration_s = float(time_s[-1] + np.median(np.diff(time_s)))
    if duration_s > MAX_DURATION_S + 1:
        raise ExclusionReason.TOO_LONG.build_error(
            f"it lasts {duration_s / 60:.0f} minutes, and the limit is {MAX_DURATION_S // 60}"
        )
    # A pulse is standardized, since its unit is arbitrary and a sensor's offset would exhaust float32 precision.
    values = (values - np.nanmean(values)) / (np.nanstd(values) or 1) if kind == PULSE else _scale_to_8_bits(values)
    frame_count = len(time_s)
    rgb = _append_mean_channel(values).astype(np.float32)
    tracklet_ids = np.zeros(frame_count, int)
    return Traces(
        time_s, rgb, tracklet_ids, frame_count, duration_s, _DEFAULT_HEAD_SPEED, kind=kind, clock_start_s=clock_start_s
    )


def add_fingertip_hint(reason: str, traces: Traces) -> str:
    """Return the `reason` why `traces` give no heart rate, with advice if their colours are those of a fingertip."""
    if traces.kind != COLOURS:
        return reason
    red, green, _ = np.nanmean(traces.rgb[:, -1], axis=0)
    hint = ". If this is a fingertip on a camera, name the column r pulse"
    return reason + hint if red > _FINGERTIP_RED_RATIO * green else reason


def read_signal(source: Source) -> Traces:
    """Return the traces in the signal file `source`. Traces that kinpipe saved keep their background and motion.

    Raises:
        Unusable: If the file is missing, unreadable or invalid.
    """
    try:
        require_file(source.path)
        if not _is_traces_file(source.path):
            return build_traces(read_signal_table(source.path, source.fps))
        traces = Traces.load(source.path)
    except Unusable:
        raise
    except (KinpipeError, PermissionError) as error:
        detail = str(error).replace(str(source.path), source.path.name)  # A stored reason must not contain a path.
        raise ExclusionReason.NOT_A_SIGNAL.build_error(detail.rstrip(".")) from None
    return traces.rescale_to_fps(source.fps) if source.fps else traces
