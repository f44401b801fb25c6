"""Covariate adjustment: selects the controls that may confound the score, and subtracts what they explain.

docs/verdicts.md has the formulas. The constants were set on `benchmarks.verdicts`, seeds under 2000.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kinpipe.protocol.tables import Adjustment

# Pairs of families overlap, so their cluster-robust standard errors are off by these factors for an unrelated control.
_SLOPE_ERROR_FACTOR = 1.33
_KIN_EFFECT_ERROR_FACTOR = 0.84
# A control is selected if kin_effect.z + _SLOPE_WEIGHT * min(slope.z, _MAX_SLOPE_Z) exceeds the threshold, as an
# unrelated one does in under 1% of studies. The cap keeps out a control that moves the score but is not shared.
_SELECTION_THRESHOLD = 2.95
_SLOPE_WEIGHT = 0.5
_MAX_SLOPE_Z = 2.5
_EXPLANATORY_Z = 3.1  # A slope with a one-sided p-value under 0.001 explains the score.
_NOISELESS_KIN_EFFECT = 1.6  # In standard deviations: that of a strongly shared confounder, measured without error.
_MAX_DISATTENUATION = 10.0  # A larger factor would only amplify the control's noise.
_NONLINEARITY_MARGIN = 1.75  # A confounder need not reach the score linearly.
_SLOPE_ERROR_MARGIN = 1.5  # Standard errors added to the slope of a noisy control.
_EPSILON = 1e-12


class _Coefficient(NamedTuple):
    value: float
    standard_error: float

    @property
    def z(self) -> float:
        return self.value / (self.standard_error + _EPSILON)


class _PairRegression:
    """Weighted simple regressions over the rows of a pair table, with errors clustered by pair of families."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._is_kin = rows["kin"].to_numpy(bool)
        repeat_counts = rows.groupby(["video_a", "video_b"])["weight"].transform("size")  # Several models score a pair.
        self._weights = (rows["weight"] / repeat_counts).to_numpy(float)
        self._non_kin_weights = self._weights * ~self._is_kin
        self._models, self._relations = (pd.factorize(rows[column])[0] for column in ("model", "relation"))
        self._single_group = np.zeros(len(rows), int)
        low, high = np.sort(rows[["family_a", "family_b"]].to_numpy(int), axis=1).T
        self._clusters = pd.factorize(low * (high.max() + 1) + high)[0]

    def standardize_score(self, score: np.ndarray) -> np.ndarray:
        """Return `score` z-scored on each model's non-kin rows, since every model has its own scale."""
        return self._standardize(score, self._models, self._models)

    def standardize_control(self, control: np.ndarray) -> np.ndarray:
        """Return `control` z-scored on the non-kin rows, centred by relation, since pairs are only compared in one."""
        return self._standardize(control, self._relations, self._single_group)

    def fit_slope(self, control: np.ndarray, score: np.ndarray) -> _Coefficient:
        """Return the slope of `score` on `control` among the non-kin rows of each model."""
        return self._fit(control, score, self._non_kin_weights, self._models, _SLOPE_ERROR_FACTOR)

    def fit_kin_effect(self, control: np.ndarray) -> _Coefficient:
        """Return the mean of `control` in kin rows minus its mean in non-kin rows."""
        return self._fit(self._is_kin * 1.0, control, self._weights, self._single_group, _KIN_EFFECT_ERROR_FACTOR)

    def _standardize(self, values: np.ndarray, mean_groups: np.ndarray, scale_groups: np.ndarray) -> np.ndarray:
        centred = values - _compute_group_means(values, self._non_kin_weights, mean_groups)
        scale = np.sqrt(_compute_group_means(centred**2, self._non_kin_weights, scale_groups))
        return centred / np.where(scale > 1e-9, scale, 1)

    def _fit(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: np.ndarray, error_factor: float
    ) -> _Coefficient:
        """Regress `y` on `x` with an intercept for each of `groups`, over the rows where both are known."""
        weights = weights * np.isfinite(x + y)
        x, y = (np.nan_to_num(values - _compute_group_means(values, weights, groups)) for values in (x, y))
        sum_of_squares = weights @ x**2
        if sum_of_squares < _EPSILON:
            return _Coefficient(0.0, 0.0)
        slope = weights @ (x * y) / sum_of_squares
        cluster_scores = np.bincount(self._clusters, weights * x * (y - slope * x))
        return _Coefficient(float(slope), float(error_factor * np.linalg.norm(cluster_scores) / sum_of_squares))


def _compute_group_means(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each row, the weighted mean of the finite `values` in its group."""
    weights = weights * np.isfinite(values)
    totals = np.bincount(groups, weights * np.nan_to_num(values))
    return (totals / np.maximum(np.bincount(groups, weights), _EPSILON))[groups]


def _correct_for_attenuation(slope: _Coefficient, kin_effect: float) -> float:
    """Return an upper estimate of the confounder's slope, given the `slope` of a control that measures it with error.

    Measurement error shrinks the control's slope and its `kin_effect` alike, so the latter bounds its reliability.
    """
    factor = float(np.clip((_NOISELESS_KIN_EFFECT / max(kin_effect, _EPSILON)) ** 2, 1, _MAX_DISATTENUATION))
    error_margin = _SLOPE_ERROR_MARGIN * slope.standard_error * (factor - 1)
    return max(0.0, _NONLINEARITY_MARGIN * factor * slope.value + error_margin)


def adjust_scores(rows: pd.DataFrame, controls: dict[str, np.ndarray]) -> tuple[np.ndarray, Adjustment]:
    """Return the scores of `rows` minus what the selected `controls` explain, and which controls those are.

    Args:
        rows: Held-out pairs with a `score`.
        controls: Each control's similarity for every row. A row in which any is NaN gets a NaN score.
    """
    regression = _PairRegression(rows)
    score = regression.standardize_score(rows["score"].to_numpy(float))
    controls = {name: regression.standardize_control(values) for name, values in controls.items()}
    kin_effects = {name: regression.fit_kin_effect(values) for name, values in controls.items()}
    slope_z = {name: regression.fit_slope(values, score).z for name, values in controls.items()}
    evidence = {name: kin_effects[name].z + _SLOPE_WEIGHT * min(slope_z[name], _MAX_SLOPE_Z) for name in controls}
    selected = [name for name in controls if evidence[name] > _SELECTION_THRESHOLD]

    adjusted = np.where(np.isfinite([score, *controls.values()]).all(0), score, np.nan)
    residual = score
    for name in sorted(selected, key=lambda name: -kin_effects[name].value):
        slope = regression.fit_slope(controls[name], residual)  # Stepwise, so that correlated controls count once.
        residual = residual - max(slope.value, 0) * controls[name]
        adjusted -= _correct_for_attenuation(slope, kin_effects[name].value) * controls[name]
    explanatory = [name for name in selected if slope_z[name] > _EXPLANATORY_Z]
    return adjusted, Adjustment(adjusted_for=selected, explained_by=explanatory)
