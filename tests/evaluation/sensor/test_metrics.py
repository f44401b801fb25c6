"""Agreement metrics, against closed-form values and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kinpipe.evaluation.sensor.metrics import compute_method_metrics

ERRORS_BPM = np.array([1.0, 1, -3, -3, 10, 10, 2, 2])
SENSOR_BPM = np.array([60.0, 62, 70, 72, 80, 82, 90, 92])


@pytest.fixture(scope="module")
def metrics():
    windows = pd.DataFrame({"subject": list("aabbccdd"), "sensor_bpm": SENSOR_BPM, "bpm": SENSOR_BPM + ERRORS_BPM})
    return compute_method_metrics(
        windows.assign(snr_db=ERRORS_BPM, given=windows.index < 5, wave_r=0.5, shape_r=np.nan)
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mae_bpm", 4),
        ("rmse_bpm", round(28.5**0.5, 3)),
        ("bias_bpm", 2.5),
        ("given_share", 0.625),
        ("wrong_share", 0.2),
    ],
)
def test_metric_equals_closed_form(name, expected, metrics):
    assert metrics[name] == expected


def test_undefined_metric_is_none(metrics):
    assert metrics["shape_r"] is None


def test_correlation_equals_pearson_r(metrics):
    expected = stats.pearsonr(SENSOR_BPM, SENSOR_BPM + ERRORS_BPM).statistic
    assert metrics["correlation"] == pytest.approx(expected, abs=1e-3)


def test_interval_of_mean_equals_t_interval_over_subjects(metrics):
    expected = stats.ttest_1samp([1, -3, 10, 2], 0).confidence_interval()
    assert metrics["intervals"]["snr_db"] == pytest.approx(expected, abs=1e-3)
