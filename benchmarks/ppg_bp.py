"""Same-person verification on real contact pulses (PPG-BP), in five folds by person.

    python -m benchmarks.ppg_bp DIRECTORY

DIRECTORY holds the data set's `<person>_<segment>.txt` files. Both networks get the same hyperparameter grid,
from which each fold selects by the AUC of its validation people.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.intervals import estimate_proportion_interval
from kinpipe.models.catalogue import Architecture
from kinpipe.models.cross_validation import score_videos
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.tables import Pairs, ProtocolMetadata
from kinpipe.rppg.filters import apply_band_pass, interpolate_cubic
from kinpipe.rppg.spectral import estimate_rate_hz
from kinpipe.rppg.tables import PulseWindows
from kinpipe.rppg.windowing import align_window_to_beat, standardize_window
from kinpipe.runtime.device import select_device

SOURCE_HZ = 1000
FPS = 50
SAMPLE_COUNT = 105
FOLD_COUNT = 5
HYPERPARAMETER_GRID = [
    TrainParams(lr=lr, batch_size=64, max_steps=1500, check_every=50, patience=10) for lr in (3e-4, 1e-3, 3e-3)
]


def read_segments(directory: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the person of each segment under `directory`, and the segments unaligned and aligned to a beat.

    The segments are standardized, with shape (segment_count, 1, SAMPLE_COUNT).
    """
    people = []
    recorded = []
    aligned = []
    time_s = np.arange(SAMPLE_COUNT) / FPS
    for path in sorted(directory.rglob("*.txt")):
        if name := re.fullmatch(r"(\d+)_\d", path.stem):
            raw = np.array(path.read_text().split(), dtype=float)[: SAMPLE_COUNT * SOURCE_HZ // FPS]
            pulse = -apply_band_pass(raw, SOURCE_HZ, (0.65, 8.0))[:: SOURCE_HZ // FPS]  # With the sign of green.
            people.append(int(name[1]))
            recorded.append(pulse)
            aligned.append(
                interpolate_cubic(
                    pulse, FPS * align_window_to_beat(pulse, FPS, estimate_rate_hz(pulse, FPS), 0, time_s)
                )
            )
    return (
        np.array(people),
        standardize_window(np.array(recorded)[:, None], "roi"),
        standardize_window(np.array(aligned)[:, None], "roi"),
    )


def make_fold_pairs(people: np.ndarray, fold: int) -> pd.DataFrame:
    """Return every pair of segments within each split of `fold`. `people` is the person of each segment."""
    person_rank = np.random.default_rng(0).permutation(people.max() + 1)[people].argsort().argsort() // 3
    non_test_split = np.where(person_rank // FOLD_COUNT % 7 == 0, "val", "train")
    split = np.where(person_rank % FOLD_COUNT == fold, "test", non_test_split)
    a, b = np.triu_indices(len(people), 1)
    a, b = a[split[a] == split[b]], b[split[a] == split[b]]
    columns = {"video_a": a, "video_b": b, "family_a": people[a], "family_b": people[b], "split": split[a]}
    return pd.DataFrame(
        {**columns, "kin": people[a] == people[b], "weight": 1.0, "fold": fold, "model": fold, "relation": "self"}
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    people, recorded, aligned = read_segments(parser.parse_args().directory)
    table = pd.concat([make_fold_pairs(people, fold) for fold in range(FOLD_COUNT)], ignore_index=True)
    pairs = Pairs(table, ProtocolMetadata(dataset="PPG-BP", protocol="kfold"))
    indices = np.arange(len(people))
    # Each segment is a subject, and a person's segments are a family.
    labels = {"video": indices, "clip": indices.astype(str), "subject": indices.astype(str), "family": people}
    segments = Samples(pd.DataFrame(labels), DatasetProvenance(dataset="PPG-BP"))
    print(f"{len(set(people))} people, {len(people)} segments, on {select_device()}")
    for name, signals in (("attention_cnn", aligned), ("invariant", recorded)):
        pulses = PulseWindows(segments.table, signals, FPS)
        grid_scores = [
            score_videos(pulses, segments, pairs, Architecture(name), params).table for params in HYPERPARAMETER_GRID
        ]
        test_scores = []
        for fold in range(FOLD_COUNT):
            candidates = [rows[rows["fold"] == fold] for rows in grid_scores]
            best = max(candidates, key=lambda rows: compute_mean_auc(rows[rows["split"] == "val"]).value)
            test_scores.append(best[best["split"] == "test"])
        auc = estimate_proportion_interval(compute_mean_auc(pd.concat(test_scores)))
        by_fold = " ".join(f"{compute_mean_auc(rows).value:.3f}" for rows in test_scores)
        print(f"{name}: AUC {auc.value:.4f} ({auc.low:.3f} to {auc.high:.3f}); by fold {by_fold}", flush=True)


if __name__ == "__main__":
    main()
