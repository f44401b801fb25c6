"""Fits the PLDA model to training recordings and their kin pairs. Every estimate is shrunk, since families are few."""

import numpy as np
from scipy import special

from kinpipe.models.plda.model import Plda, Population, list_mode_pairs
from kinpipe.rppg.beat_variability import TYPICAL_LOG_RMSSD
from kinpipe.rppg.feature_pooling import HARMONIC_INDICES, FeatureMixtures, RecordingFits
from kinpipe.rppg.harmonic_fit import HARMONIC_STDS, PulsePrior

# The prior of the population. People differ by about 20% in heart rate, by a third of a harmonic's typical amplitude
# in each of its parts, and by a factor of 1.6 in RMSSD.
_PRIOR_MEAN = np.hstack([np.log(80), np.zeros(2 * len(HARMONIC_STDS) - 2), TYPICAL_LOG_RMSSD])
_PRIOR_STDS = np.hstack([0.2, np.repeat(HARMONIC_STDS[1:] / 3, 2), 0.5])
_PRIOR_MEAN_STDS = 2 * _PRIOR_STDS  # Studies differ more than the people within one, by age and by sensor.
_PRIOR_ERROR_SCALE = 1.5  # The regression selects the rate that leaves the least residual, so it understates the noise.
_PRIOR_COUNT = 10  # The weight of the prior variances, in recordings.
_INDEPENDENCE_COUNT = 10  # The weight of the prior that the features are uncorrelated, in recordings.
_ERROR_SCALE_COUNT = 10  # Damps the update of the error scale, in measured values.
_ITERATION_COUNT = 10  # Of expectation-maximization (EM).
_MEAN_ITERATION_COUNT = 3  # The mean converges sooner than the covariance.
_MIN_MODE_WEIGHT = 1e-3  # Less likely modes are left out of the population.
_CORRELATIONS = (np.arange(25) + 0.5) / 25  # The grid of the kin correlation. Inheritance makes none negative.
_CORRELATION_SPREAD = 0.4  # The prior standard deviation of the axes' correlations about their mean, in Fisher's z.
_OUTLIER_PROBABILITY = 0.01  # That a kin pair is unrelated along an axis, through an artifact or a wrong label.
_BATCH_SIZE = 32  # Pairs. Their likelihoods then fit in a processor's cache.


def _update_population(population: Population, mixtures: FeatureMixtures) -> Population:
    """Return `population` after one EM step on `mixtures`, which deconvolves their measurement errors."""
    calibrated = population.calibrate(mixtures)
    is_likely = calibrated.weights > _MIN_MODE_WEIGHT
    weights, means, errors = (array[is_likely] for array in vars(calibrated).values())
    count, covariance = weights.sum(), population.covariance
    precisions = np.linalg.inv(errors + covariance)
    total_precision = np.tensordot(weights, precisions, 1)
    shift = weights @ np.matvec(precisions, means - _PRIOR_MEAN)
    mean = _PRIOR_MEAN + np.linalg.solve(total_precision + np.diag(_PRIOR_MEAN_STDS**-2), shift)
    residuals = np.matvec(precisions, means - mean)
    scatter = count * covariance + covariance @ ((residuals.T * weights) @ residuals - total_precision) @ covariance
    covariance = (scatter + _PRIOR_COUNT * np.diag(_PRIOR_STDS**2)) / (count + _PRIOR_COUNT)
    covariance += _INDEPENDENCE_COUNT / (_INDEPENDENCE_COUNT + count) * (np.diag(np.diag(covariance)) - covariance)

    block = (slice(None), HARMONIC_INDICES, HARMONIC_INDICES)
    harmonic_residuals = residuals[:, HARMONIC_INDICES]
    observed = weights @ np.vecdot(harmonic_residuals, np.matvec(errors[block], harmonic_residuals))
    expected = weights @ (precisions[block] * errors[block]).sum((1, 2))
    error_scale = population.error_scale * (observed + _ERROR_SCALE_COUNT) / (expected + _ERROR_SCALE_COUNT)
    return Population(mean, covariance, max(error_scale, _PRIOR_ERROR_SCALE))


def fit_population(mixtures: FeatureMixtures, iteration_count: int = _ITERATION_COUNT) -> Population:
    """Return the distribution of the true features behind `mixtures`, after `iteration_count` EM steps."""
    population = Population(_PRIOR_MEAN, np.diag(_PRIOR_STDS**2), _PRIOR_ERROR_SCALE)
    for _ in range(iteration_count):
        population = _update_population(population, mixtures)
    return population


def _compute_correlation_log_likelihoods(
    whitened: FeatureMixtures, indices: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weighted log-likelihood of the kin pairs `indices` along each axis, shape (grid_size, axis_count)."""
    a, b, joint_weights, starts = list_mode_pairs(whitened.weights, indices)
    stds = np.sqrt(1 + np.linalg.diagonal(whitened.covariances))
    x, y = whitened.means[a] / stds[a], whitened.means[b] / stds[b]
    observed = _CORRELATIONS[:, None, None] / (stds[a] * stds[b])  # Measurement error attenuates the correlation.
    unshared = 1 - observed**2
    exponents = observed * (x * y - 0.5 * observed * (x**2 + y**2)) / unshared
    ratios = np.exp(np.minimum(exponents, 500)) * joint_weights[:, None] / np.sqrt(unshared)
    return weights @ np.log(_OUTLIER_PROBABILITY + np.add.reduceat(ratios, starts, axis=1))


def fit_correlations(whitened: FeatureMixtures, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the posterior mean of the kin correlation along each axis, under a hierarchical prior.

    The correlations scatter about a common value, which is uniform on (0, 1). An axis that is measured badly
    therefore takes its correlation from the others.

    Args:
        whitened: The recordings' features, from `Population.whiten`.
        indices: The recordings of each kin pair, shape (2, pair_count).
        weights: The weight of each pair. Those of two people sum to 1.
    """
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, len(weights), _BATCH_SIZE)]
    log_likelihoods = np.sum(
        [_compute_correlation_log_likelihoods(whitened, indices[:, batch], weights[batch]) for batch in batches], axis=0
    )
    z = np.arctanh(_CORRELATIONS)
    log_prior = -0.5 * ((z - z[:, None]) / _CORRELATION_SPREAD) ** 2 - np.log1p(-(_CORRELATIONS**2))
    log_joint = log_likelihoods.T[:, None] + special.log_softmax(log_prior, axis=1)  # Axis, common value, own value.
    common_posterior = special.softmax(special.logsumexp(log_joint, axis=2).sum(0))
    return special.softmax(log_joint, axis=2) @ _CORRELATIONS @ common_posterior


def fit_pulse_prior(fits: RecordingFits, mixtures: FeatureMixtures) -> PulsePrior:
    """Return the mean waveform and the noise colours of the recordings `fits`, whose features are `mixtures`."""
    likelihoods = fits.harmonics.evidence.sum(2)
    probabilities = np.ones(len(likelihoods))
    for _ in range(_ITERATION_COUNT):
        counts = 1 + probabilities * (likelihoods / (probabilities @ likelihoods)).sum(1)
        probabilities = counts / counts.sum()
    mean = fit_population(mixtures, _MEAN_ITERATION_COUNT).mean
    return PulsePrior(np.append(1, mean[HARMONIC_INDICES].view(complex)), probabilities)


def fit_plda(
    fits: RecordingFits, mixtures: FeatureMixtures, indices: np.ndarray, weights: np.ndarray
) -> tuple[Plda, FeatureMixtures]:
    """Fit a model to some kin pairs. No other recording affects it.

    Args:
        fits: Some recordings, among them those of the pairs.
        mixtures: Their features, measured without a prior.
        indices: The recordings of each kin pair, shape (2, pair_count).
        weights: The weight of each pair. Those of two people sum to 1.

    Returns:
        The model, and the features of all of `fits` under its prior.
    """
    training_indices, pair_indices = np.unique(indices, return_inverse=True)
    prior = fit_pulse_prior(fits.select(training_indices), mixtures.select(training_indices))
    mixtures = fits.pool_features(prior)
    training_mixtures = mixtures.select(training_indices)
    population = fit_population(training_mixtures)
    correlations = fit_correlations(population.whiten(training_mixtures), pair_indices, weights)
    return Plda(prior, population, correlations), mixtures
