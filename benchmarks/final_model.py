"""Measures a final model's threshold and likelihood ratios on unseen synthetic father-son families.

    python -m benchmarks.final_model [--medium videos|photos] [--seeds 5] [--families 10 16 28] [--model NAME]

Each study is trained, cross-validated and calibrated as the stages do it, with default params. Videos are pulse windows
of one channel, and photos are embeddings. The method was chosen on other seeds than these.
"""

import argparse
import itertools
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from benchmarks.cohorts import simulate_pulses
from benchmarks.temporary_cache import use_temporary_cache
from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.evaluation.likelihood import UNINFORMATIVE_CLLR, compute_cllr
from kinpipe.inference.export import assemble_model
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.network_training import fit_final_network
from kinpipe.inference.photo_training import fit_final_metric
from kinpipe.models.catalogue import DEFAULT_MODEL, Architecture
from kinpipe.models.classification_metrics import compute_weighted_auc
from kinpipe.models.inference import embed_recordings
from kinpipe.models.network import WindowShape
from kinpipe.models.photo.cross_validation import add_row_indices
from kinpipe.models.photo.metric_learning import MetricParams, fit_metric, project_embeddings
from kinpipe.models.score_normalization import compute_hubness_corrected_score
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams, PhotoPairsParams
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.filters import interpolate_cubic
from kinpipe.rppg.spectral import estimate_rate_hz
from kinpipe.rppg.tables import PulseWindows
from kinpipe.rppg.windowing import align_window_to_beat, standardize_window
from kinpipe.runtime.device import select_device
from kinpipe.runtime.parallel import map_parallel

_KIN_CORRELATIONS = {"videos": (0.7, 0.9, 0.98), "photos": (0.2, 0.45, 0.85)}
_UNSEEN_FAMILY_COUNT = 250
_NON_KIN_PAIRS_PER_FAMILY = 8
_FPS = 50
_WINDOWS_PER_VIDEO = 2
_EMBEDDING_DIMENSION = 96
_PHOTO_NOISE_STD = 0.5  # Relative to the standard deviation between people.


def create_cohort(medium: str, family_count: int, samples_per_person: int) -> tuple[Samples, pd.DataFrame]:
    """Return the samples and links of father-son families. `medium` is `video` or `photo`."""
    rows = [(f"{f}-{p}-{n}", f"{f}-{p}", f) for f, p, n in np.ndindex(family_count, 2, samples_per_person)]
    table = pd.DataFrame(rows, columns=[medium, "subject", "family"]).assign(age=np.nan, visit=None)
    table = table.assign(**dict.fromkeys(("clip", "source", "hash"), table[medium]))
    links = [(f"{family}-0", f"{family}-1", "F-S") for family in range(family_count)]
    samples = Samples(table, DatasetProvenance(dataset="cohort (synthetic)", synthetic=True))
    return samples, pd.DataFrame(links, columns=["subject_a", "subject_b", "relation"])


def _simulate_windows(videos: Samples, correlation: float, rng: np.random.Generator) -> PulseWindows:
    table = videos.table.loc[videos.table.index.repeat(_WINDOWS_PER_VIDEO)]
    pulses = simulate_pulses(table, correlation, rng)
    time_s = np.arange(pulses.shape[1]) / _FPS
    aligned = [
        interpolate_cubic(x, _FPS * align_window_to_beat(x, _FPS, estimate_rate_hz(x, _FPS), 0, time_s)) for x in pulses
    ]
    return PulseWindows(table[["clip"]], standardize_window(np.array(aligned)[:, None], "roi"), _FPS)


def train_video_model(
    family_count: int, correlation: float, rng: np.random.Generator, model_name: str = DEFAULT_MODEL
) -> tuple[TrainedModel, np.ndarray]:
    """Return a final model, and its embeddings of unseen families: each father's, followed by his son's."""
    videos, links = create_cohort("video", family_count, int(rng.integers(1, 3)))
    windows, architecture = _simulate_windows(videos, correlation, rng), Architecture(model_name)
    fit, scores = fit_final_network(videos, links, windows, architecture, TrainParams(), PairsParams())
    model = assemble_model(
        fit, {"rppg": {"method": "pos"}, "model": {"name": model_name}}, scores.select_split("test"), {}
    )
    unseen = _simulate_windows(create_cohort("video", _UNSEEN_FAMILY_COUNT, 1)[0], correlation, rng).signals
    network = architecture.build(WindowShape(*unseen.shape[1:]), 0)
    vectors = embed_recordings(network, model.weights, np.split(unseen, 2 * _UNSEEN_FAMILY_COUNT), select_device())
    return model, np.pad(vectors, ((0, 0), (0, 1)))  # The last element is the crowding, which videos lack.


def _simulate_embeddings(
    family_count: int, photos_per_person: int, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Return unit vectors with a power-law spectrum, whose dimensions have kin correlations up to `correlation`."""
    correlations = correlation * np.random.default_rng(0).uniform(0.2, 1, _EMBEDDING_DIMENSION)
    shapes = [(1, 1), (2, 1), (2, photos_per_person)]
    family, person, photo = (rng.standard_normal((family_count, *shape, _EMBEDDING_DIMENSION)) for shape in shapes)
    traits = np.sqrt(correlations) * family + np.sqrt(1 - correlations) * person + _PHOTO_NOISE_STD * photo
    vectors = 1 + traits.reshape(-1, _EMBEDDING_DIMENSION) / np.sqrt(np.arange(1, _EMBEDDING_DIMENSION + 1))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def train_photo_model(
    family_count: int, correlation: float, rng: np.random.Generator
) -> tuple[TrainedModel, np.ndarray]:
    """Return a final model, and its embeddings of unseen families: each father's, followed by his son's."""
    photos_per_person = int(rng.integers(1, 4))
    photos, links = create_cohort("photo", family_count, photos_per_person)
    vectors = _simulate_embeddings(family_count, photos_per_person, correlation, rng)
    pairs = make_pairs(photos, links, PhotoPairsParams())
    scored = pd.concat(
        rows.assign(score=fit_metric(vectors, rows, MetricParams()).score_pairs(vectors, rows))
        for _, rows in add_row_indices(pairs.table, photos).groupby("model")
    )
    fit = fit_final_metric(photos, links, vectors, PhotoPairsParams(), MetricParams())
    model = assemble_model(fit, {"encoder": "dlib"}, Scores(scored, pairs.design).select_split("test"), {})
    return model, project_embeddings(_simulate_embeddings(_UNSEEN_FAMILY_COUNT, 1, correlation, rng), **model.weights)


def evaluate_model(model: TrainedModel, vectors: np.ndarray) -> dict[str, float]:
    """Return the AUC, the balanced accuracy lost against the best threshold, and the Cllr if the model gives ratios."""
    fathers, sons = vectors[0::2], vectors[1::2]
    shifts = range(1 + _NON_KIN_PAIRS_PER_FAMILY)
    scores = np.concatenate(
        [compute_hubness_corrected_score(fathers, np.roll(sons, shift, 0), model.scale) for shift in shifts]
    )
    kin = np.arange(len(scores)) < len(fathers)
    weights = 0.5 / np.where(kin, kin.sum(), (~kin).sum())
    fpr, tpr, _ = roc_curve(kin, scores, sample_weight=weights)
    best_accuracy = (1 + (tpr - fpr).max()) / 2
    cllr = compute_cllr(model.calibration.compute_log_ratios(scores), kin, weights)
    return {
        "auc": compute_weighted_auc(scores, kin, weights),
        "accuracy_loss": best_accuracy - weights @ ((scores > 0) == kin),
        "cllr": np.nan if model.get_withholding_reason() else cllr,
    }


def _run_study(medium: str, model_name: str, correlation: float, family_count: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, family_count, round(100 * correlation)])
    train_model = partial(train_video_model, model_name=model_name) if medium == "videos" else train_photo_model
    with use_temporary_cache():
        figures = evaluate_model(*train_model(family_count, correlation, rng))
    return {"correlation": correlation, "families": family_count, **figures}


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--medium", choices=_KIN_CORRELATIONS, default="videos")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--families", type=int, nargs="+", default=[10, 16, 28])
    parser.add_argument("--correlations", type=float, nargs="+", help="kin correlations of the simulated traits")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="model.name, for videos")
    args = parser.parse_args()
    correlations = args.correlations or _KIN_CORRELATIONS[args.medium]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    jobs = list(itertools.product([args.medium], [args.model], correlations, args.families, seeds))
    studies = pd.DataFrame(map_parallel(_run_study, jobs, description="Studies"))
    summary = studies.groupby(["correlation", "families"]).agg(
        auc=("auc", "mean"),
        mean_accuracy_loss=("accuracy_loss", "mean"),
        max_accuracy_loss=("accuracy_loss", "max"),
        with_ratio=("cllr", "count"),
        mean_cllr=("cllr", "mean"),
        max_cllr=("cllr", "max"),
        cllr_over_1=("cllr", lambda cllr: (cllr >= UNINFORMATIVE_CLLR).sum()),
    )
    print(f"{args.seeds} synthetic studies of {args.medium} in each row\n{summary.round(3).to_string()}")


if __name__ == "__main__":
    main()
