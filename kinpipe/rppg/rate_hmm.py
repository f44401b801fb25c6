"""A hidden Markov model of the heart rate over a recording's windows. Its states are RATES_BPM and "no pulse"."""

from dataclasses import dataclass

import numpy as np

from kinpipe.rppg.adaptive import WindowFit
from kinpipe.rppg.dct import WINDOW_S
from kinpipe.rppg.spectral import LOG_RATE_PRIOR, RATES_BPM

_TRANSITION_STD_BPM = 4.0  # Between consecutive windows. Breathing alone changes the rate this much.
_NO_PULSE_PRIOR = 0.1
_RESET_PROBABILITY = 0.02  # Per step, of a return to the prior: the lighting changed, or the person stood up.
_RESET_GAP_S = 4 * WINDOW_S  # After a gap this long, a reset is certain.
_MAX_LOG_ODDS = 60.0  # Keeps products of likelihoods within the range of a float.
_INTERFERENCE_LOG_BAYES_FACTOR = -3.0  # For a rate that flicker or head motion has too: about that of plain noise.

_KERNEL = np.exp(-0.5 * ((RATES_BPM[:, None] - RATES_BPM) / _TRANSITION_STD_BPM) ** 2)
_INITIAL = np.append((1 - _NO_PULSE_PRIOR) * np.exp(LOG_RATE_PRIOR), _NO_PULSE_PRIOR)
_TRANSITION = np.eye(len(_INITIAL))
_TRANSITION[:-1, :-1] = _KERNEL / _KERNEL.sum(1, keepdims=True)


@dataclass
class RatePosterior:
    """The posterior distribution of the heart rate in one window."""

    fit: WindowFit
    time_s: float  # The window's centre.
    probabilities: np.ndarray  # For each of RATES_BPM. The remainder to 1 is the probability of no pulse.

    @property
    def bpm(self) -> float:
        """The mean of the most probable mode."""
        weights = (self.probabilities + 1e-300) * _KERNEL[(_KERNEL @ self.probabilities).argmax()]
        return float(weights @ RATES_BPM / weights.sum())


def _compute_emissions(fit: WindowFit, exponent: float) -> np.ndarray:
    """Return the relative likelihood of each state, raised to `exponent`."""
    of_rates = np.where(fit.is_interference(RATES_BPM), _INTERFERENCE_LOG_BAYES_FACTOR, fit.log_bayes_factors)
    log_likelihoods = exponent * np.append(of_rates, 0)
    return np.exp(np.maximum(log_likelihoods - log_likelihoods.max(), -_MAX_LOG_ODDS))


def run_forward_backward(fits: list[WindowFit], spans_s: np.ndarray) -> list[RatePosterior]:
    """Return the posterior of each window, given all of them. An interval that two windows share counts once.

    Args:
        fits: The windows of one recording, in time order.
        spans_s: Start and stop time of each, shape (window_count, 2).
    """
    overlaps_s = np.maximum(spans_s[:-1, 1] - spans_s[1:, 0], 0)
    shared_s = np.append(overlaps_s, 0) + np.append(0, overlaps_s)
    exponents = 1 - 0.5 * shared_s / np.ptp(spans_s, axis=1)
    emissions = [_compute_emissions(fit, exponent) for fit, exponent in zip(fits, exponents, strict=True)]
    resets = np.clip((spans_s[1:, 0] - spans_s[:-1, 1]) / _RESET_GAP_S, _RESET_PROBABILITY, 1)

    forward = [_INITIAL * emissions[0]]
    for emission, reset in zip(emissions[1:], resets, strict=True):
        previous = forward[-1] / forward[-1].sum()
        forward.append(((1 - reset) * previous @ _TRANSITION + reset * _INITIAL) * emission)
    backward = [np.ones(len(_INITIAL))]
    for emission, reset in zip(emissions[:0:-1], resets[::-1], strict=True):
        following = emission * backward[-1] / backward[-1].max()
        backward.append((1 - reset) * _TRANSITION @ following + reset * _INITIAL @ following)
    joint = np.array(forward) * np.array(backward[::-1])
    probabilities = joint[:, :-1] / joint.sum(1, keepdims=True)
    return [RatePosterior(*fields) for fields in zip(fits, spans_s.mean(1).tolist(), probabilities, strict=True)]
