"""A fitted calibration, and the cost of its likelihood ratios. Both need nothing but numpy."""

from dataclasses import dataclass

import numpy as np

UNINFORMATIVE_CLLR = 1.0  # The cost of always answering with a likelihood ratio of 1.
MIN_CALIBRATION_FAMILY_COUNT = 10  # The smallest study on which calibration has been measured.


def compute_cllr(log_ratios: np.ndarray, kin: np.ndarray, weights: np.ndarray) -> float:
    """Return the log-likelihood-ratio cost in bits, with both classes weighted equally. Lower is better.

    Args:
        log_ratios: Natural logarithm of each pair's likelihood ratio, shape (pair_count,).
        kin: Whether each pair is kin. Both classes must occur.
        weights: Weight of each pair within its class.
    """
    costs = np.logaddexp(0, np.where(kin, -log_ratios, log_ratios)) / np.log(2)
    return float(np.mean([np.average(costs[mask], weights=weights[mask]) for mask in (kin, ~kin)]))


@dataclass
class Calibration:
    """A log likelihood ratio that is linear in a predictor: the score, or the cube root of a linear function of it.

    The field names are the keys of the arrays in a model file.

    Attributes:
        lines: Slope and intercept of the fit, then of each bootstrap resample, shape (1 + resample_count, 2).
        seen: Range of the held-out predictors, beyond which the ratio is constant, shape (2,).
        radicand: Slope and intercept of that linear function, shape (2,). None if the predictor is the score.
    """

    lines: np.ndarray
    seen: np.ndarray
    radicand: np.ndarray | None = None

    def compute_predictors(self, scores: np.ndarray | float) -> np.ndarray:
        """Return the predictor of each of `scores`."""
        return np.asarray(scores) if self.radicand is None else np.cbrt(np.polyval(self.radicand, scores))

    @property
    def decision_threshold(self) -> float:
        """The score within the held-out range whose likelihood ratio is nearest to 1."""
        slope, intercept = self.lines[0]
        predictor = np.clip(-intercept / slope if slope else self.seen.mean(), *self.seen)
        return float(predictor if self.radicand is None else (predictor**3 - self.radicand[1]) / self.radicand[0])

    def compute_log_ratios(self, scores: np.ndarray | float) -> np.ndarray:
        """Return the natural logarithm of the likelihood ratio of each of `scores`."""
        return np.polyval(self.lines[0], np.clip(self.compute_predictors(scores), *self.seen))

    def compute_likelihood_ratio(self, score: float) -> tuple[float, float, float]:
        """Return the kin to non-kin likelihood ratio of `score`, and the bounds of its 95% bootstrap interval."""
        fitted, *resampled = np.exp(self.lines @ [np.clip(self.compute_predictors(score), *self.seen), 1])
        low, high = np.quantile(resampled, [0.025, 0.975])
        return float(fitted), float(min(low, fitted)), float(max(high, fitted))
