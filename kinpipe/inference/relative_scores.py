"""The scale that the cross-validation models and the final model share, and its calibration.

Every model measures the same reference pairs. Their mean distance is its reference distance, and a pair's relative
score is `-distance / reference_distance`. The scale of the study's test scores does not carry over from one model to
another: it depends on each model's validation families, which may be only two.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from kinpipe.evaluation.calibration import cross_validate_cllr, fit_calibration
from kinpipe.evaluation.likelihood import Calibration

_MAX_REFERENCE_PAIR_COUNT = 4000  # The mean's standard error is then under 1%.
_MIN_REFERENCE_DISTANCE = 1e-12  # For a model that maps all inputs to one embedding.


def select_reference_pairs(final_pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the non-kin pairs among `make_final_pairs`, which are those of the final model, or a sample of them."""
    non_kin = final_pairs[~final_pairs["kin"]]
    return non_kin.sample(min(len(non_kin), _MAX_REFERENCE_PAIR_COUNT), random_state=0)


def compute_reference_distance(distances: np.ndarray, reference_pairs: pd.DataFrame) -> float:
    """Return the weighted mean of `distances`, which has one element for each of `reference_pairs`."""
    return max(float(np.average(distances, weights=reference_pairs["weight"])), _MIN_REFERENCE_DISTANCE)


def calibrate_relative_scores(rows: pd.DataFrame) -> tuple[Calibration, float]:
    """Return the calibration of held-out `rows`, whose `score` is relative, and its cross-validated Cllr.

    The fit is to the cube root, which brings kin and non-kin distances near to equal variance. On raw distances the
    wider non-kin distribution pulls the threshold towards itself.
    """
    transformed = rows.assign(score=np.cbrt(rows["score"]))
    return replace(fit_calibration(transformed), radicand=np.array([1.0, 0.0])), cross_validate_cllr(transformed)
