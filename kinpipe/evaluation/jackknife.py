"""The leave-one-family-out jackknife, with a simulated bias correction. docs/statistics.md has the formulas.

The plain jackknife overestimates the variance, since a non-kin pair belongs to two families and a fold has few
families. The bias depends only on the pairing. It is measured by applying the same jackknife to Gaussian noise on the
same pairs, whose true variance is known.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

SIMULATION_COUNT = 256  # Noise simulations. The standard error is then accurate to about 2%.


@dataclass(frozen=True)
class Jackknife:
    """A statistic of held-out pairs, with its leave-one-family-out replicates.

    Attributes:
        value: The statistic on all pairs.
        deltas: Its change when each family is left out, shape (family_count,).
        noise_deltas: The same for simulated noise, shape (family_count, SIMULATION_COUNT).
        noise_variance: The true variance of the statistic of that noise.
        null_variance: Its variance under the null hypothesis, for scores with the same dependence structure.
        is_cross_validated: Whether the pairs come from several folds.
        precision_weighted_mean: For a mean of statistics, their inverse-variance weighted mean.
    """

    value: float
    deltas: np.ndarray
    noise_deltas: np.ndarray
    noise_variance: float
    null_variance: float
    is_cross_validated: bool
    precision_weighted_mean: "Jackknife | None" = None

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        """Return the paired difference from `other`, which must be a statistic of the same pairs."""
        return replace(
            self, value=self.value - other.value, deltas=self.deltas - other.deltas, precision_weighted_mean=None
        )

    @property
    def variance_inflation(self) -> float:
        """The factor by which the sum of squared `deltas` overestimates the variance."""
        return max(float((self.noise_deltas**2).sum(0).mean() / self.noise_variance), 1e-9)

    @property
    def variance(self) -> float:
        """The bias-corrected variance of `value`."""
        return float((self.deltas**2).sum() / self.variance_inflation)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's degrees of freedom of `variance`."""
        variances = (self.noise_deltas**2).sum(0)
        return max(1.0, float(2 * variances.mean() ** 2 / (variances.var() + 1e-30)))


def _compute_weighted_mean(statistics: Sequence[Jackknife], weights: np.ndarray) -> Jackknife:
    weights = weights / weights.sum()
    return Jackknife(
        value=float(weights @ [statistic.value for statistic in statistics]),
        deltas=np.tensordot(weights, [statistic.deltas for statistic in statistics], 1),
        noise_deltas=np.tensordot(weights, [statistic.noise_deltas for statistic in statistics], 1),
        noise_variance=float(weights**2 @ [statistic.noise_variance for statistic in statistics]),
        null_variance=float(weights**2 @ [statistic.null_variance for statistic in statistics]),
        is_cross_validated=any(statistic.is_cross_validated for statistic in statistics),
    )


def average_statistics(statistics: Sequence[Jackknife]) -> Jackknife:
    """Return the unweighted mean of `statistics`, with its `precision_weighted_mean` set."""
    precisions = 1 / np.array([statistic.noise_variance for statistic in statistics])
    mean = _compute_weighted_mean(statistics, np.ones(len(statistics)))
    return replace(mean, precision_weighted_mean=_compute_weighted_mean(statistics, precisions))


def factorize_families(pairs: pd.DataFrame) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the number of families in `pairs`, and the 0-based indices of each row's family_a and family_b."""
    families, indices = np.unique(pairs[["family_a", "family_b"]].to_numpy(), return_inverse=True)
    a, b = indices.reshape(-1, 2).T
    return len(families), a, b


def draw_family_pair_noise(a: np.ndarray, b: np.ndarray, seed_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Draw standard normal noise for each distinct pair of the family indices `a` and `b`.

    The noise depends only on these rows and on `seed_name`, so an AUC has the same interval in every table.

    Returns:
        The index of each row's family pair, and the noise, shape (family_pair_count, SIMULATION_COUNT).
    """
    family_pairs, indices = np.unique(a * (b.max() + 1) + b, return_inverse=True)
    rng = np.random.default_rng(zlib.crc32(seed_name.encode()))
    return indices, rng.standard_normal((len(family_pairs), SIMULATION_COUNT), np.float32)
