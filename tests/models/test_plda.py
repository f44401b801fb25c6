import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from benchmarks.cohorts import build_cohort, simulate_pulses
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.baseline import score_baseline
from kinpipe.evaluation.baseline_comparison import compare_with_baseline
from kinpipe.models.plda.cross_validation import cross_validate_plda
from kinpipe.models.plda.fitting import fit_correlations, fit_population
from kinpipe.models.plda.model import Plda, Population
from kinpipe.models.records import summarize_training
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.reporting.baseline import build_baseline_section
from kinpipe.rppg.feature_pooling import FEATURE_COUNT, FeatureMixtures
from kinpipe.rppg.tables import PulseWindows
from kinpipe.rppg.windowing import standardize_window

FAMILY_COUNT = 10
TRUE_MEAN = np.array([4.3, 0.3, -0.2, 0.1, 0, 0, 0, 3.5])


@cache
def get_study(protocol="kfold"):
    rng = np.random.default_rng(0)
    videos, links = build_cohort(["FS", "MD"] * (FAMILY_COUNT // 2), rng, (1, 2))
    signals = standardize_window(simulate_pulses(videos.table, 0.99, rng)[:, None], "roi")
    pairs = make_pairs(videos, links, PairsParams(protocol, folds=2), "all")
    return PulseWindows(videos.table[["clip"]], signals, 50), videos, pairs


@cache
def get_result(protocol="kfold"):
    return cross_validate_plda(*get_study(protocol))


def replace_with_noise(pulses, is_replaced):
    noise = np.random.default_rng(1).standard_normal(pulses.signals.shape, np.float32)
    return replace(pulses, signals=np.where(np.asarray(is_replaced)[:, None, None], noise, pulses.signals))


def make_single_modes(means, error_stds):
    covariances = np.broadcast_to(error_stds, means.shape)[:, None, None] ** 2 * np.eye(FEATURE_COUNT)
    return FeatureMixtures(np.ones((len(means), 1)), means[:, None], covariances)


@pytest.mark.parametrize("seed", range(5))
def test_score_is_the_log_ratio_of_two_gaussian_mixture_densities(seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(0, 0.3, (2, 2, FEATURE_COUNT, FEATURE_COUNT))
    mixtures = FeatureMixtures(rng.dirichlet([5, 5], 2), rng.normal(size=(2, 2, FEATURE_COUNT)), factors @ factors.mT)
    loadings = np.tril(rng.normal(0, 0.2, (FEATURE_COUNT, FEATURE_COUNT)), -1) + np.eye(FEATURE_COUNT)
    population = Population(np.zeros(FEATURE_COUNT), loadings @ loadings.T, 1.0)
    correlations = rng.uniform(0, 0.9, FEATURE_COUNT)
    kin_covariance = loadings * correlations @ loadings.T
    weights = population.calibrate(mixtures).weights
    expected = 0
    for a, b in np.ndindex(2, 2):
        totals = population.covariance + mixtures.covariances[[0, 1], [a, b]]
        values = mixtures.means[[0, 1], [a, b]].ravel()
        kin, non_kin = (
            multivariate_normal(cov=np.block([[totals[0], shared], [shared, totals[1]]])).pdf(values)
            for shared in (kin_covariance, 0 * kin_covariance)
        )
        expected += weights[0, a] * weights[1, b] * kin / non_kin
    scores = Plda(None, population, correlations).score_pairs(mixtures, np.array([[0, 1], [1, 0]]))
    assert scores == pytest.approx(np.log(expected))


def test_unmeasured_features_give_no_evidence():
    model = Plda(None, Population(TRUE_MEAN, 0.04 * np.eye(FEATURE_COUNT), 1.0), np.full(FEATURE_COUNT, 0.9))
    mixtures = make_single_modes(np.array([TRUE_MEAN, TRUE_MEAN]) + 0.3, np.array([[0.01], [100]]))
    assert model.score_pairs(mixtures, np.array([[0], [1]])) == pytest.approx(0, abs=1e-3)


def test_population_excludes_the_measurement_error():
    rng = np.random.default_rng(0)
    means = rng.normal(TRUE_MEAN, 0.1, (1000, FEATURE_COUNT))
    means[:, 0] += rng.normal(0, 0.1, 1000)
    population = fit_population(make_single_modes(means, 0.1 * np.eye(FEATURE_COUNT)[0] + 1e-3))
    assert np.sqrt(np.diag(population.covariance)) == pytest.approx(0.1, abs=0.015)
    assert population.mean == pytest.approx(TRUE_MEAN, abs=0.015)


@pytest.mark.parametrize("correlation", [0.0, 0.3, 0.8])
def test_kin_correlation_is_not_attenuated_by_measurement_error(correlation):
    rng = np.random.default_rng(0)
    family, individual, error = rng.standard_normal((3, 2, 600, FEATURE_COUNT))
    means = np.sqrt(correlation) * family[0] + np.sqrt(1 - correlation) * individual + 0.7 * error
    mixtures = make_single_modes(np.vstack(means), 0.7)
    fitted = fit_correlations(mixtures, np.arange(1200).reshape(2, -1), np.ones(600))
    assert fitted.mean() == pytest.approx(correlation, abs=0.06)


def test_mixtures_survive_single_precision_vectors():
    mixtures = FeatureMixtures(
        *(
            np.repeat(array, 4, axis=1)
            for array in vars(make_single_modes(TRUE_MEAN[None], np.logspace(-4, 1, 8))).values()
        )
    )
    restored = FeatureMixtures.from_vectors(mixtures.to_vectors().astype(np.float32))
    for name, expected in vars(mixtures).items():
        np.testing.assert_allclose(getattr(restored, name), expected, rtol=1e-6)


@pytest.mark.parametrize("protocol", ["loso", "kfold", "loso_leaky"])
def test_heritable_pulses_are_verified(protocol):
    assert compute_mean_auc(get_result(protocol).scores.select_split("test").table).value > 0.85


def test_records_have_aucs_and_no_steps():
    summary = summarize_training(get_result().records)
    assert min(summary.train_auc, summary.val_auc) > 0.8
    assert summary.best_step is None


def test_each_test_video_has_an_embedding():
    result = get_result()
    rows = result.scores.select_split("test").table.melt("model", ["video_a", "video_b"], value_name="video")
    assert set(zip(result.embeddings["model"], result.embeddings["video"], strict=True)) == set(
        zip(rows["model"], rows["video"], strict=True)
    )


@pytest.mark.parametrize("seed", range(4))
def test_score_depends_only_on_training_videos_and_its_own_two(seed):
    pulses, videos, pairs = get_study()
    row = get_result().scores.table.sample(1, random_state=seed)
    model_rows = pairs.table[pairs.table["model"] == row["model"].item()]
    kept = pd.concat([model_rows[model_rows["split"] == "train"], row])[["video_a", "video_b"]].to_numpy().ravel()
    changed_pulses = replace_with_noise(pulses, ~videos.table["video"].isin(kept))
    changed_labels = model_rows.assign(kin=model_rows["kin"] ^ (model_rows["split"] != "train"))
    changed = cross_validate_plda(changed_pulses, videos, replace(pairs, table=changed_labels)).scores.table
    assert row.merge(changed, on=["video_a", "video_b"])["score_y"].to_numpy() == pytest.approx(row["score"].item())


@pytest.mark.parametrize("signal", [0.0, 1.0])
def test_constant_windows_give_finite_scores(signal):
    pulses, videos, pairs = get_study()
    constant = replace(pulses, signals=np.full_like(pulses.signals, signal))
    assert np.isfinite(cross_validate_plda(constant, videos, pairs).scores.table["score"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_baseline_ignores_the_other_videos_of_its_test_families(seed):
    pulses, videos, _ = get_study()
    scores = get_result().scores
    baseline = score_baseline(scores, pulses, videos)
    row = baseline.sample(1, random_state=seed).iloc[0]
    is_test_family = videos.table["family"].isin(baseline.loc[baseline["model"] == row["model"], "family_a"])
    is_replaced = is_test_family & ~videos.table["video"].isin([row["video_a"], row["video_b"]])
    changed = score_baseline(scores, replace_with_noise(pulses, is_replaced), videos)
    assert changed.loc[row.name, "score"] == pytest.approx(row["score"])


@pytest.mark.parametrize("protocol", ["loso", "loso_leaky"])
def test_report_says_that_a_random_model_is_below_the_baseline(protocol):
    pulses, videos, _ = get_study(protocol)
    scores = get_result(protocol).scores
    scores = replace(scores, table=scores.table.assign(score=np.random.default_rng(0).random(len(scores.table))))
    result = compare_with_baseline(scores.select_split("test").table, score_baseline(scores, pulses, videos), 0.95)
    assert result.difference.value == pytest.approx(result.model.value - result.baseline.value)
    assert "is below the baseline" in build_baseline_section(result, "invariant").text


def test_plda_imports_no_torch():
    modules = "evaluation.sweep, kinpipe.inference.video_training, kinpipe.inference.video_embedding"
    subprocess.run(
        [sys.executable, "-c", f"import sys, kinpipe.{modules}; assert 'torch' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("sample_count", "fps", "band_hz"), [(10, 10, (0.65, 4.0)), (125, 50, (1.0, 1.2)), (245, 50, (0.1, 25.0))]
)
def test_extreme_window_params_give_finite_scores(sample_count, fps, band_hz):
    pulses, videos, pairs = get_study()
    rates_hz = np.random.default_rng(0).uniform(1, 2, (len(pulses.table), 1, 1))
    windows = PulseWindows(pulses.table, np.sin(2 * np.pi * rates_hz * np.arange(sample_count) / fps), fps, band_hz)
    assert np.isfinite(cross_validate_plda(windows, videos, pairs).scores.table["score"]).all()


def test_subsampling_the_non_kin_training_pairs_changes_no_score(monkeypatch):
    expected = get_result()
    monkeypatch.setattr("kinpipe.models.plda.cross_validation._MAX_NON_KIN_TRAINING_COUNT", 3)
    result = cross_validate_plda(*get_study())
    pd.testing.assert_frame_equal(result.scores.table, expected.scores.table)
    assert [record.train_auc for record in result.records] != [record.train_auc for record in expected.records]


def test_scores_do_not_depend_on_the_worker_count(monkeypatch):
    expected = get_result().scores.table
    monkeypatch.setenv("KINPIPE_WORKERS", "2")
    monkeypatch.setattr("kinpipe.models.plda.cross_validation._VIDEOS_PER_WORKER", 1)
    pd.testing.assert_frame_equal(cross_validate_plda(*get_study()).scores.table, expected, check_exact=True)


@pytest.mark.parametrize(("available_mib", "expected_count"), [(100, 1), (1400, 3)])
def test_workers_fit_in_the_available_memory(available_mib, expected_count, monkeypatch):
    worker_counts = []

    def map_serially(function, jobs, description, max_workers):
        worker_counts.append(max_workers)
        return [function(*job) for job in jobs]

    monkeypatch.setattr("kinpipe.runtime.memory_budget._get_available_bytes", lambda: available_mib << 20)
    monkeypatch.setattr("kinpipe.models.plda.cross_validation._VIDEOS_PER_WORKER", 1)
    monkeypatch.setattr("kinpipe.models.plda.cross_validation.map_parallel", map_serially)
    cross_validate_plda(*get_study())
    assert worker_counts == [expected_count]
