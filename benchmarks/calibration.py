"""Coverage of the confidence intervals, and size and power of the test, on simulated cohorts of UvA-NEMO's size.

    python -m benchmarks.calibration [--cohorts 200] [--network | --plda]

The model is a linear map of the pulse's spectrum, learned in each fold; with --network it is the paper's
network on one channel, and with --plda it is PLDA with train.scope=all, on one video a person.
The true AUC is the mean estimate over all cohorts of a kind.
"""

import argparse
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from benchmarks.cohorts import make_uva_sized_cohort, simulate_pulses
from benchmarks.temporary_cache import use_temporary_cache
from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.intervals import SIGNIFICANCE_LEVEL
from kinpipe.evaluation.power import analyze_power
from kinpipe.evaluation.summary import EvaluateParams, compute_auc_metrics
from kinpipe.models.names import DEFAULT_MODEL
from kinpipe.models.photo.metric_learning import MetricParams, fit_metric
from kinpipe.models.plda.cross_validation import fit_folds
from kinpipe.models.pulse_models import cross_validate_pulse_model
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams, Scope
from kinpipe.protocol.tables import Pairs, Scores
from kinpipe.rppg.filters import interpolate_cubic
from kinpipe.rppg.spectral import estimate_rate_hz
from kinpipe.rppg.tables import PulseWindows
from kinpipe.rppg.windowing import align_window_to_beat, standardize_window
from kinpipe.runtime.parallel import map_parallel
from kinpipe.runtime.tables import Metadata

# The pulse's heritability for the other models and for the network, and the protocol. A weak signal is an AUC of 0.6.
SCENARIOS = {
    "no signal": (0.0, 0.0, "loso"),
    "weak signal": (0.585, 0.72, "loso"),
    "strong signal": (0.9, 0.9, "loso"),
    "no signal, leaky": (0.0, 0.0, "loso_leaky"),
    "no signal, few siblings": (0.0, 0.0, "loso"),
    "weak signal, few siblings": (0.585, 0.72, "loso"),
}
_SIBLING_PAIR_LIMITS = {"B-B": 3, "S-S": 5}  # The pairs that remain after short videos are excluded.
_COHORTS_PER_PLDA_DESIGN = 20  # They share their families and pairs, which take as long to build as PLDA to fit.
_METRIC_PARAMS = MetricParams(shrinkage=(0.3,), emphasis=(0.25,))


def compute_linear_scores(videos: Samples, pairs: Pairs, pulses: np.ndarray) -> pd.DataFrame:
    """Return the test scores of a linear metric on the spectra of `pulses`, learned for each model of `pairs`."""
    spectra = np.abs(np.fft.rfft(pulses * np.hanning(pulses.shape[1]), 256))[:, 3:22]
    a, b = videos.get_row_indices(pairs.table)
    test_scores = []
    for _, rows in pairs.table.assign(a=a, b=b).groupby("model"):
        test = rows[rows["split"] == "test"]
        test_scores.append(test.assign(score=fit_metric(spectra, rows, _METRIC_PARAMS).score_pairs(spectra, test)))
    return pd.concat(test_scores)


def cross_validate_model(
    videos: Samples, pairs: Pairs, pulses: np.ndarray, model: str, params: TrainParams, start_on_beat: bool = True
) -> Scores:
    """Cross-validate the pulse model named `model` on `pulses`, shape (video_count, sample_count) at 50 Hz.

    Trained models are cached. Call this inside `use_temporary_cache` to keep them out of the user's cache.
    """
    time_s = np.arange(pulses.shape[1]) / 50
    if start_on_beat:
        times_s = [align_window_to_beat(pulse, 50, estimate_rate_hz(pulse, 50), 0, time_s) for pulse in pulses]
        pulses = np.array(list(map(interpolate_cubic, pulses, 50 * np.array(times_s))))
    windows = PulseWindows(videos.table[["clip"]], standardize_window(pulses[:, None], "roi"), 50)
    return cross_validate_pulse_model(windows, videos, pairs, {"name": model}, params).scores


def compute_network_scores(videos: Samples, pairs: Pairs, pulses: np.ndarray) -> pd.DataFrame:
    """Return the test scores of the default network, cross-validated on `pulses` over `pairs`."""
    with use_temporary_cache():
        return cross_validate_model(videos, pairs, pulses, DEFAULT_MODEL, TrainParams()).select_split("test").table


def compute_plda_scores(videos: Samples, pairs: Pairs, pulses: np.ndarray) -> pd.DataFrame:
    """Return the test scores of PLDA, cross-validated on `pulses` over `pairs`."""
    windows = PulseWindows(videos.table[["clip"]], standardize_window(pulses[:, None], "roi"), 50)
    needed_pairs = pairs.table.query("split == 'test' or (split == 'train' and kin)")
    return pd.concat(fold.rows for fold in fit_folds(windows, videos, needed_pairs)).query("split == 'test'")


_SCORERS = {"linear": compute_linear_scores, "network": compute_network_scores, "plda": compute_plda_scores}


def _make_design(
    rng: np.random.Generator, params: PairsParams, scope: Scope, has_few_siblings: bool, max_videos: int = 3
) -> tuple[Samples, Pairs]:
    videos, links = make_uva_sized_cohort(rng, (1, max_videos))
    if has_few_siblings:
        links = links[~(links.groupby("relation").cumcount() >= links["relation"].map(_SIBLING_PAIR_LIMITS))]
    return videos, make_pairs(videos, links, params, scope)


@lru_cache(maxsize=1)
def _get_plda_design(params: PairsParams, has_few_siblings: bool) -> tuple[Samples, Pairs]:
    return _make_design(np.random.default_rng([params.seed, 1]), params, "all", has_few_siblings, max_videos=1)


def evaluate_cohort(
    seed: int, heritability: float, protocol: Literal["loso", "loso_leaky"], scorer: str, has_few_siblings: bool
) -> Metadata:
    """Simulate the cohort of `seed` with pulses of `heritability`, and return its AUC metrics under `protocol`."""
    rng = np.random.default_rng(seed)
    if scorer == "plda":  # It fits no non-kin pair, so fewer of them change no score.
        params = PairsParams(protocol, train_families=1, seed=seed // _COHORTS_PER_PLDA_DESIGN)
        videos, pairs = _get_plda_design(params, has_few_siblings)
    else:
        videos, pairs = _make_design(rng, PairsParams(protocol, seed=seed), "relation", has_few_siblings)
    pulses = simulate_pulses(videos.table, heritability, rng)
    return compute_auc_metrics(_SCORERS[scorer](videos, pairs, pulses), EvaluateParams())


def compute_coverage(values: pd.Series, bounds: pd.DataFrame) -> float:
    """Return the fraction of the confidence intervals `bounds` that contain the mean of `values`."""
    return float(((bounds["ci_low"] <= values.mean()) & (values.mean() <= bounds["ci_high"])).mean())


def format_summary(cohorts: list[Metadata]) -> str:
    """Return a line with the mean AUC, the rejection rate and the coverage over the metrics of `cohorts`."""
    metrics = pd.DataFrame(cohorts)
    intervals = pd.DataFrame([entry for cohort in cohorts for entry in cohort["intervals"]]).query("of != 'mean'")
    by_relation = [compute_coverage(rows["auc"], rows) for _, rows in intervals.groupby("of")]
    videos, links = make_uva_sized_cohort(np.random.default_rng(0))
    planned_power = analyze_power(videos.table, links, PairsParams()).compute_power(metrics["mean"].mean())
    return (
        f"{len(metrics)} synthetic cohorts: mean AUC {metrics['mean'].mean():.3f} (sd {metrics['mean'].std():.3f}); "
        f"CI half-width {(metrics['ci_high'] - metrics['ci_low']).mean() / 2:.3f}; "
        f"p < 0.05 in {(metrics['p_value'] < SIGNIFICANCE_LEVEL).mean():.1%} "
        f"(`kinpipe plan` says {planned_power:.0%}); "
        f"the mean's interval covers in {compute_coverage(metrics['mean'], metrics):.1%}, "
        f"a relation's in {np.mean(by_relation):.1%} ({min(by_relation):.1%} to {max(by_relation):.1%})"
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    for scorer in ("network", "plda"):
        parser.add_argument(f"--{scorer}", dest="scorer", action="store_const", const=scorer, default="linear")
    parser.add_argument("--kinds", nargs="*", default=list(SCENARIOS), choices=SCENARIOS)
    args = parser.parse_args()
    for scenario in args.kinds:
        linear_heritability, network_heritability, protocol = SCENARIOS[scenario]
        heritability = network_heritability if args.scorer == "network" else linear_heritability
        jobs = [(seed, heritability, protocol, args.scorer, "few" in scenario) for seed in range(args.cohorts)]
        print(f"{scenario}, {format_summary(map_parallel(evaluate_cohort, jobs, description=scenario))}", flush=True)


if __name__ == "__main__":
    main()
