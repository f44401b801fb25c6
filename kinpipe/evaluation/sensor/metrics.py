"""Agreement metrics of one rPPG method with a contact sensor, with 95% confidence intervals clustered by subject."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from kinpipe.evaluation.accuracy import compute_clustered_proportion
from kinpipe.evaluation.intervals import estimate_proportion_interval, estimate_t_interval
from kinpipe.evaluation.sensor.alignment import compute_correlation
from kinpipe.rppg.confidence import TOLERANCE_BPM
from kinpipe.runtime.tables import Metadata

_UNBOUNDED, _NON_NEGATIVE, _CORRELATION_BOUNDS = (-np.inf, np.inf), (0, np.inf), (-1, 1)


class _Metric(NamedTuple):
    """A value and its confidence limits, each NaN if undefined."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def _jackknife_by_subject(rows: pd.DataFrame, statistic: Callable[..., float], bounds: tuple[float, float]) -> _Metric:
    """Return `statistic` of the columns other than `subject`, with a leave-one-subject-out t interval in `bounds`."""
    rows = rows.dropna()
    if rows.empty:
        return _Metric()
    subject_indices, subjects = pd.factorize(rows["subject"])
    columns = rows.drop(columns="subject").to_numpy(float).T
    value = float(statistic(*columns))
    if len(subjects) < 2:
        return _Metric(value)
    replicates = np.array([statistic(*columns[:, subject_indices != index]) for index in range(len(subjects))])
    standard_error = float(np.sqrt((len(subjects) - 1) * replicates.var()))
    estimate = estimate_t_interval(value, standard_error, len(subjects) - 1)
    return _Metric(value, *np.clip([estimate.low, estimate.high], *bounds).tolist())


def _estimate_proportion(outcomes: pd.Series, subjects: pd.Series) -> _Metric:
    """Return the mean of the boolean `outcomes`, with a Wilson interval, which has a non-zero width at 0 and 1."""
    if subjects.nunique() < 2:
        return _Metric(float(outcomes.mean()))
    estimate = estimate_proportion_interval(compute_clustered_proportion(outcomes, subjects))
    return _Metric(estimate.value, estimate.low, estimate.high)


def _round_for_json(value: float) -> float | None:
    return None if np.isnan(value) else round(value, 3)


def compute_method_metrics(windows: pd.DataFrame) -> Metadata:
    """Return one method's entry of validation.json.

    Args:
        windows: One row for each window, with `subject`, `sensor_bpm`, `bpm`, `snr_db`, `wave_r`, `shape_r` and
            `given`, which is whether the heart rate is confident enough to be reported.
    """
    errors = windows[["subject"]].assign(error=windows["bpm"] - windows["sensor_bpm"])
    reported_errors = errors[windows["given"]]
    rate_pairs = windows[["subject", "bpm", "sensor_bpm"]]
    metrics = {
        "mae_bpm": _jackknife_by_subject(errors, lambda error: np.abs(error).mean(), _NON_NEGATIVE),
        "rmse_bpm": _jackknife_by_subject(errors, lambda error: np.sqrt((error**2).mean()), _NON_NEGATIVE),
        "bias_bpm": _jackknife_by_subject(errors, np.mean, _UNBOUNDED),
        "correlation": _jackknife_by_subject(rate_pairs, compute_correlation, _CORRELATION_BOUNDS),
        "snr_db": _jackknife_by_subject(windows[["subject", "snr_db"]], np.mean, _UNBOUNDED),
        "given_share": _estimate_proportion(windows["given"], windows["subject"]),
        "wrong_share": _estimate_proportion(reported_errors["error"].abs() > TOLERANCE_BPM, reported_errors["subject"]),
        "wave_r": _jackknife_by_subject(windows[["subject", "wave_r"]], np.mean, _CORRELATION_BOUNDS),
        "shape_r": _jackknife_by_subject(windows[["subject", "shape_r"]], np.mean, _CORRELATION_BOUNDS),
    }
    return {
        **{name: _round_for_json(metric.value) for name, metric in metrics.items()},
        "intervals": {
            name: None if np.isnan(limits).any() else list(map(_round_for_json, limits))
            for name, (_, *limits) in metrics.items()
        },
        "windows": len(windows),
        "windows_without_pulse": int(windows["bpm"].isna().sum()),
    }
