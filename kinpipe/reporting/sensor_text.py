"""Formats the metrics of a sensor evaluation, for the terminal and for the HTML page."""

import pandas as pd

from kinpipe.runtime.tables import Metadata

# The heading and the format specifier of each metric, in two tables so that each fits a terminal.
_TABLE_COLUMNS = [
    {
        "mae_bpm": ("MAE (bpm)", ".1f"),
        "rmse_bpm": ("RMSE (bpm)", ".1f"),
        "correlation": ("Correlation", "z.2f"),
        "snr_db": ("SNR (dB)", "z.1f"),
    },
    {
        "given_share": ("Rate given", ".0%"),
        "wrong_share": ("Wrong if given", ".0%"),
        "wave_r": ("Wave r", "z.2f"),
        "shape_r": ("Shape r", "z.2f"),
    },
]


def _format_metric(method_metrics: Metadata, name: str, spec: str) -> str:
    if method_metrics[name] is None:
        return "-"
    limits = method_metrics["intervals"][name]
    return f"{method_metrics[name]:{spec}}" + (f" ({limits[0]:{spec}} to {limits[1]:{spec}})" if limits else "")


def format_metric_tables(metrics: Metadata) -> list[pd.DataFrame]:
    """Return tables of text with one row for each method in `metrics`, the contents of validation.json."""
    return [
        pd.DataFrame(
            {"Method": method} | {label: _format_metric(values, name, spec) for name, (label, spec) in columns.items()}
            for method, values in metrics["methods"].items()
        )
        for columns in _TABLE_COLUMNS
    ]


def format_window_length(metrics: Metadata) -> str:
    """Return the unit of comparison in `metrics`, such as "windows of 10 s"."""
    return f"windows of {metrics['window_s']:g} s" if metrics["window_s"] else "whole recordings"


def format_summary(metrics: Metadata) -> str:
    """Return a paragraph on the data that `metrics` cover, with any exclusions and assumptions."""
    text = "{dataset}: {recordings} recordings of {people} people".format(**metrics)
    text += f", in {format_window_length(metrics)}."
    if unreferenced_count := metrics["windows_without_truth"]:
        text += f" {unreferenced_count} windows are excluded, since the sensor shows no clear pulse in them."
    if untracked_count := max(values["windows_without_pulse"] for values in metrics["methods"].values()):
        text += f" In {untracked_count} windows no face was tracked: they have no error, and count as no rate given."
    if names := metrics["assumed_sensor_start"]:
        text += (
            f" For {len(names)} recordings, such as {names[0]}, only the sensor has a wall clock, so it is assumed "
            "to start with the recording; give sensor_start_s if it does not."
        )
    if not metrics["motion_checked"]:
        text += " In recordings without motion signals, motion could not be checked."
    return f"{text} Confidence intervals are 95%, clustered by subject."
