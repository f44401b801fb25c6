"""The HTML report of a sensor evaluation."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kinpipe.evaluation.sensor.alignment import SAMPLE_RATE_HZ
from kinpipe.evaluation.sensor.evaluate import SensorEvaluation
from kinpipe.reporting import figures
from kinpipe.reporting.page import Headline, Page, Section, write_page
from kinpipe.reporting.sensor_text import format_metric_tables, format_summary, format_window_length
from kinpipe.rppg.confidence import TOLERANCE_BPM

_WORST_RECORDING_COUNT = 10
_MAX_POINT_COUNT = 1500  # In one plot, to limit the page's size.
_AGREEMENT_Z = 1.96  # The 95% limits of agreement, in standard deviations.


def _plot_bland_altman(method: str, windows: pd.DataFrame) -> tuple[Figure, str]:
    """Return the plot and its caption."""
    figure, axes = figures.create_axes("Mean of estimate and sensor (bpm)", "Estimate minus sensor (bpm)", height=3)
    rows = windows.assign(
        error=windows["bpm"] - windows["sensor_bpm"], mean=(windows["bpm"] + windows["sensor_bpm"]) / 2
    )
    points = rows.iloc[:: 1 + len(rows) // _MAX_POINT_COUNT]
    withheld, reported = points[~points["given"]], points[points["given"]]
    axes.plot(withheld["mean"], withheld["error"], "x", color=figures.GREY, markersize=4, label="Withheld")
    axes.plot(reported["mean"], reported["error"], ".", color=figures.BLUE, label="Given")
    bias = rows["error"].mean()
    half_width = _AGREEMENT_Z * rows["error"].std(ddof=0)
    low, high = bias - half_width, bias + half_width
    for level, linestyle in ((bias, "-"), (low, "--"), (high, "--")):
        axes.axhline(level, color=figures.ORANGE, linestyle=linestyle, linewidth=1)
    axes.set_title(method, loc="left", parse_math=False)
    axes.legend(frameon=False, fontsize=9, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
    return figure, f"{method}: bias {bias:+.1f} bpm, with limits of agreement of {low:+.1f} to {high:+.1f}."


def _plot_waveforms(excerpts: dict[str, np.ndarray]) -> Figure:
    """Plot each method's pulse over the reference, one row for each method."""
    figure, axes = figures.create_axes("Time (s)", height=1.2 + 0.5 * len(excerpts))
    for row_index, waveforms in enumerate(excerpts.values()):
        pulse, reference = waveforms / (6 * waveforms.std(1, keepdims=True) + 1e-30)
        time_s = np.arange(len(pulse)) / SAMPLE_RATE_HZ
        axes.plot(time_s, reference - row_index, color=figures.ORANGE, linewidth=1)
        axes.plot(time_s, pulse - row_index, color=figures.BLUE, linewidth=1)
    axes.set_yticks(-np.arange(len(excerpts)), list(excerpts), parse_math=False)
    return figure


def _build_waveform_section(evaluation: SensorEvaluation) -> Section:
    videos = evaluation.windows.groupby("video")["wave_r"].mean().dropna().sort_values().index
    if videos.empty:
        return Section("Waveforms", "The sensor gives heart rates only, so there is no reference waveform.")
    ranks = {videos[0]: "worst", videos[len(videos) // 2]: "median", videos[-1]: "best"}
    plots = []
    for video, rank in reversed(ranks.items()):
        excerpts = {method: waveforms for (name, method), waveforms in evaluation.excerpts.items() if name == video}
        plots.append((_plot_waveforms(excerpts), f"The {rank} match: the middle of {video}."))
    return Section("Waveforms", "Each method's pulse is blue, and the sensor's, shifted by its lag, is orange.", plots)


def _build_worst_section(evaluation: SensorEvaluation) -> Section:
    windows = evaluation.windows
    errors = windows.assign(error=(windows["bpm"] - windows["sensor_bpm"]).abs())
    mae_table = errors.pivot_table("error", "video", "method", sort=False)
    worst_rows = mae_table.loc[mae_table.mean(axis=1).nlargest(_WORST_RECORDING_COUNT).index]
    tables = [worst_rows.map("{:.1f}".format).replace("nan", "").reset_index(names="Recording")]
    if exclusions := evaluation.metrics["unusable"]:
        tables.append(pd.DataFrame(exclusions).set_axis(["Not compared", "Reason"], axis=1))
    return Section("The worst recordings", "Each method's mean absolute error (bpm).", tables=tables, wide=True)


def write_sensor_report(evaluation: SensorEvaluation, path: Path) -> None:
    """Write `evaluation` to `path` as one HTML file, with metrics, Bland-Altman plots and example waveforms."""
    metrics, provenance = evaluation.metrics, evaluation.provenance
    mae_by_method = {method: values["mae_bpm"] for method, values in metrics["methods"].items()}
    best_method = min(mae_by_method, key=mae_by_method.__getitem__)
    title = f"The lowest mean absolute error is {mae_by_method[best_method]:.1f} bpm, with {best_method}"
    definitions = (
        "Errors are over every window, whether or not its heart rate would be withheld. A given rate is wrong if its "
        f"error exceeds {TOLERANCE_BPM:g} bpm. Wave r is the correlation with the sensor's waveform, and shape r that "
        "of the harmonics above the fundamental, on which kinship verification would depend."
    )
    plots = [_plot_bland_altman(method, rows) for method, rows in evaluation.windows.groupby("method", sort=False)]
    sections = [
        Section("Agreement with the sensor", definitions, tables=format_metric_tables(metrics), wide=True),
        Section("Bland-Altman plots", "Each point is a window. Look for large errors among the given rates.", plots),
        _build_waveform_section(evaluation),
        _build_worst_section(evaluation),
    ]
    metadata = {**asdict(provenance), "protocol": format_window_length(metrics)}
    headline = Headline("plain", title, [format_summary(metrics)])
    write_page(Page(headline, metadata, provenance.synthetic, sections), path)
