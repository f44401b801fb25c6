"""Plots of scores and AUCs, for video and photo studies."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinpipe.evaluation.auc import FALSE_POSITIVE_RATES
from kinpipe.evaluation.intervals import Estimate
from kinpipe.runtime.files import write_atomically

BLUE, ORANGE, GREY = "#1f5fa8", "#d9791a", "#66717f"
_TRUETYPE_FONT_TYPE = 42


def create_axes(x_label: str, y_label: str = "", height: float = 3.5) -> tuple[Figure, Axes]:
    """Return a figure `height` inches high, and its axes, labelled `x_label` and `y_label`."""
    figure = Figure((4.6, height), layout="constrained")
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x_label, ylabel=y_label)
    return figure, ax


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    """Write `figure` to `path` at `dpi`, in the format of its suffix.

    A PDF embeds TrueType fonts, since publishers reject Type 3, and has no creation date, so it is reproducible.
    """
    metadata = {"CreationDate": None} if path.suffix == ".pdf" else None
    with write_atomically(path) as temporary_path, mpl.rc_context({"pdf.fonttype": _TRUETYPE_FONT_TYPE}):
        figure.savefig(temporary_path, format=path.suffix[1:], dpi=dpi, metadata=metadata)


def plot_forest(aucs: dict[str, Estimate]) -> Figure:
    """Return a forest plot of `aucs` with their confidence intervals. The first is highlighted."""
    figure, ax = create_axes("AUC", height=min(3.5, 1 + 0.4 * len(aucs)))
    ax.axvline(0.5, color=GREY, linestyle=":")
    for row_index, auc in enumerate(aucs.values()):
        colour = BLUE if row_index == 0 else GREY
        ax.plot([auc.low, auc.high], [row_index, row_index], color=colour, linewidth=2)
        ax.plot(auc.value, row_index, "o", color=colour, clip_on=False)
    ax.set_yticks(range(len(aucs)), list(aucs))
    ax.set(xlim=(min(0.3, *(auc.low for auc in aucs.values())), 1), ylim=(len(aucs) - 0.5, -0.5))
    return figure


def plot_roc(curves: dict[str, np.ndarray], styles: dict[str, dict[str, Any]] | None = None) -> Figure:
    """Return a plot of the ROC `curves`, sampled at `FALSE_POSITIVE_RATES`, with optional line `styles` by name."""
    figure, ax = create_axes("False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
    for name, tpr in curves.items():
        style = {"color": "black", "linewidth": 2.2} if name == "mean" else {"linewidth": 1.2}
        ax.plot([0, *FALSE_POSITIVE_RATES], [0, *tpr], label=name, **(styles[name] if styles else style))
    ax.set(xlim=(0, 1), ylim=(0, 1.01))
    ax.legend(loc="lower right", frameon=False, fontsize=9, ncols=1 + (len(curves) > 5))
    return figure


def plot_losses(history: dict[str, list[float]]) -> Figure:
    """Return a plot of `train_loss` and `val_loss` against `epoch`, which are keys of `history`."""
    figure, ax = create_axes("Epoch", "Loss")
    ax.plot(history["epoch"], history["train_loss"], color=BLUE, label="Training")
    ax.plot(history["epoch"], history["val_loss"], color=ORANGE, label="Validation")
    ax.legend(frameon=False)
    return figure


def plot_score_distributions(scores: pd.DataFrame) -> Figure:
    """Return weighted histograms of the kin and the non-kin `scores`."""
    figure, ax = create_axes("Score (higher means kin)", "Density")
    edges = np.histogram_bin_edges(scores["score"].quantile([0.005, 0.995]), 30).tolist()
    for kin, name, colour in ((False, "Non-kin", ORANGE), (True, "Kin", BLUE)):
        rows = scores[scores["kin"] == kin]
        clipped = rows["score"].clip(edges[0], edges[-1])
        ax.hist(
            clipped,
            edges,
            weights=rows["weight"],
            density=True,
            histtype="stepfilled",
            alpha=0.55,
            color=colour,
            label=name,
        )
    ax.legend(frameon=False)
    return figure
