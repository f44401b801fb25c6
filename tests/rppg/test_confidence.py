"""The calibration of the confidence."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.fit_confidence import fit_coefficients
from kinpipe.rppg.confidence import FEATURE_NAMES
from kinpipe.rppg.confidence_coefficients import COEFFICIENTS


def test_every_built_in_method_has_its_own_calibration():
    assert set(COEFFICIENTS) == {"adaptive", "green", "omit", "chrom", "lgi", "pos", "given", "other"}
    assert {len(coefficients) for coefficients in COEFFICIENTS.values()} == {len(FEATURE_NAMES)}


def test_confidence_fit_recovers_known_coefficients():
    rng = np.random.default_rng(0)
    expected = np.array([0.5, 1.0, 0.0, 0.3, 2.0, 0.7, -1.0])
    features = np.column_stack([rng.normal(size=(20_000, 6)), np.ones(20_000)])
    is_correct = rng.logistic(size=20_000) < features @ expected
    windows = pd.DataFrame(
        {"features": list(features), "is_correct": is_correct, "source": "synthetic", "method": "pos"}
    )
    assert fit_coefficients(windows) == pytest.approx(expected, abs=0.08)
