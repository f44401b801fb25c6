"""The section of a video study's report on the signal quality of its pulses."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle

from kinpipe.datasets.recording_kinds import VIDEO
from kinpipe.reporting import figures
from kinpipe.reporting.page import Section
from kinpipe.rppg.roi_grid import CELL_SIZE, ROI_CELLS, ROI_COUNT, get_cell_centers
from kinpipe.rppg.spectral import compute_snr_db
from kinpipe.rppg.tables import PulseWindows

_MAX_MAP_WINDOW_COUNT = 300  # Enough for a median.
_WORST_VIDEO_COUNT = 10


def _plot_snr_map(pulses: PulseWindows) -> Figure:
    """Return a map of each ROI's median SNR, over the windows in which it is not masked."""
    rows = range(0, len(pulses.signals), 1 + len(pulses.signals) // _MAX_MAP_WINDOW_COUNT)
    window_snrs_db = [
        np.where(
            pulses.signals[row].any(1),
            compute_snr_db(pulses.signals[row], pulses.fps, pulses.table["bpm"].iloc[row] / 60),
            np.nan,
        )
        for row in rows
    ]
    medians = np.broadcast_to(pd.DataFrame(window_snrs_db).median().to_numpy(), ROI_COUNT)
    figure, ax = figures.create_axes("")
    low, high = np.floor(np.nanmin(medians)), np.ceil(np.nanmax(medians) + 1e-6)
    colormap = colormaps["viridis"]
    norm = BoundaryNorm(np.linspace(low, high, 9), 256)
    for (x, y), value in zip(get_cell_centers(ROI_CELLS), np.ma.masked_invalid(medians), strict=True):
        if value is not np.ma.masked:
            ax.add_patch(
                Rectangle(
                    (x - CELL_SIZE / 2, y - CELL_SIZE / 2),
                    CELL_SIZE,
                    CELL_SIZE,
                    facecolor=colormap(norm(value)),
                    edgecolor="white",
                )
            )
    for x, y, width, height in (
        (0, 0.33, 2.3, 3.05),
        (-0.5, 0, 0.4, 0.14),
        (0.5, 0, 0.4, 0.14),
        (0, 1.1, 0.85, 0.25),
    ):
        ax.add_patch(Ellipse((x, y), width, height, fill=False, edgecolor=figures.GREY))
    ax.set(xlim=(-1.3, 1.3), ylim=(1.95, -1.3), aspect="equal")
    ax.set_axis_off()
    figure.colorbar(ScalarMappable(norm, colormap), ax=ax, label="Median SNR (dB)", shrink=0.8, format="%.1f")
    return figure


def _plot_example_windows(pulses: PulseWindows) -> Figure:
    figure, ax = figures.create_axes("Time (s)")
    ranked = pulses.table["snr_db"].argsort().to_numpy()
    labels = []
    for offset, (name, quantile) in enumerate((("Worst", 0), ("Median", 0.5), ("Best", 1))):
        row = ranked[round(quantile * (len(ranked) - 1))]
        pulse = pulses.signals[row].mean(0)
        ax.plot(
            np.arange(len(pulse)) / pulses.fps,
            offset + 0.4 * pulse / (np.abs(pulse).max() + 1e-9),
            color=figures.BLUE,
        )
        labels.append(f"{name}\n{pulses.table['snr_db'].iloc[row]:.1f} dB")
    ax.set_yticks(range(3), labels)
    return figure


def _format_quality_summary(quality: pd.DataFrame) -> str:
    clear_count = (quality["bpm"] != "").sum()
    damaged_count = (quality["damaged_s"].astype(float) > 0).sum()
    text = f"{clear_count} of the {len(quality)} videos used had a clear pulse. The table lists the least confident."
    return f"{text} {damaged_count} had damaged frames, which were excluded." if damaged_count else text


def _build_worst_video_table(quality: pd.DataFrame) -> pd.DataFrame:
    worst = quality.astype({"confidence": float, "snr_db": float}).nsmallest(
        _WORST_VIDEO_COUNT, ["confidence", "snr_db"]
    )
    rates = worst["bpm"].where(worst["no_rate"] == "", worst["no_rate"])
    columns = {"Video": worst["video"], "Confidence": worst["confidence"], "SNR (dB)": worst["snr_db"]}
    return pd.DataFrame({**columns, "Heart rate (bpm), or why it is withheld": rates})


def build_quality_section(pulses: PulseWindows, quality: pd.DataFrame, kind_counts: dict[str, int]) -> Section:
    """Return the section on signal quality.

    Args:
        pulses: The model's input windows.
        quality: The rows of quality.csv, as text.
        kind_counts: The number of recordings of each kind.
    """
    plots = [
        (_plot_example_windows(pulses), "The model's input windows, averaged over ROIs. They should be periodic."),
    ]
    if list(kind_counts) == [VIDEO]:  # The ROI positions of a signal file are unknown.
        caption = "SNR on a schematic face. In real videos it is highest on the forehead and cheeks."
        plots.insert(0, (_plot_snr_map(pulses), caption))
    return Section("Pulse quality", _format_quality_summary(quality), plots, [_build_worst_video_table(quality)])
