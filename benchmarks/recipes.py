"""Statistical power of each training recipe at UvA-NEMO's size, and the false-positive rate of `kinpipe compare`.

    python -m benchmarks.recipes [--cohorts 24] [--ppg-bp DIRECTORY [--people held-out|tuning]] [--baseline RECIPE]

Every recipe gets the same cohorts. Their pulses are synthetic, with a weak signal. With --ppg-bp they are real
contact pulses in added noise, and the segments of one person substitute for the members of a family. PLDA was
tuned on the people with even numbers and on seeds from 1000.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.calibration import SCENARIOS, cross_validate_model
from benchmarks.cohorts import make_uva_sized_cohort, simulate_pulses
from benchmarks.ppg_bp import read_segments
from benchmarks.temporary_cache import use_temporary_cache
from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.intervals import SIGNIFICANCE_LEVEL, estimate_difference_interval, estimate_proportion_interval
from kinpipe.models.names import DEFAULT_MODEL, PLDA_MODEL
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.spectral import estimate_rate_hz
from kinpipe.runtime.parallel import map_parallel

_NOISE_STD = 3.0  # Relative to a real pulse's, before the band-pass filter: an SNR of about 0 dB.


@dataclass(frozen=True)
class Recipe:
    """A model name with its training and pairing params, and the value of `rppg.start_on_beat`."""

    model: str = DEFAULT_MODEL
    train: TrainParams = TrainParams()  # noqa: RUF009
    pairs: PairsParams = PairsParams()  # noqa: RUF009
    start_on_beat: bool = True


BASELINE = "the defaults"
HEART_RATE = "heart rate alone"
RECIPES = {
    BASELINE: Recipe(),
    "train.seed=1": Recipe(train=TrainParams(seed=1)),
    "train.seeds=3": Recipe(train=TrainParams(seeds=3)),
    "train.scope=all": Recipe(train=TrainParams(scope="all")),
    "train.scope=all, pairs.test_families=7": Recipe(
        train=TrainParams(scope="all"), pairs=PairsParams(test_families=7)
    ),
    "invariant, train.scope=all": Recipe("invariant", TrainParams(scope="all")),
    "harmonics": Recipe("harmonics"),
    "harmonics, train.scope=all": Recipe("harmonics", TrainParams(scope="all")),
    "plda": Recipe(PLDA_MODEL),
    "plda, train.scope=all, rppg.start_on_beat=false": Recipe(
        PLDA_MODEL, TrainParams(scope="all"), start_on_beat=False
    ),
}


def _assign_real_pulses(
    videos: Samples, people: np.ndarray, segments: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a noisy pulse per video, from one person's three segments per family. A fourth member reuses one."""
    donors = rng.permutation(np.flatnonzero(np.bincount(people) == 3))
    member_indices = videos.table.groupby("family").cumcount() % 3
    rows = [
        np.flatnonzero(people == donors[family])[n]
        for family, n in zip(videos.table["family"], member_indices, strict=True)
    ]
    pulses = segments[rows, 0]
    return apply_band_pass(pulses + _NOISE_STD * rng.standard_normal(pulses.shape), 50, PULSE_BAND_HZ)


def evaluate_cohort(
    seed: int, recipe_names: list[str], baseline: str, real_segments: tuple[np.ndarray, np.ndarray] | None
) -> list[dict]:
    """Return the AUC, its gain over `baseline` and both tests' outcomes, for each recipe on the cohort of `seed`."""
    rng = np.random.default_rng([seed, 2])
    videos, links = make_uva_sized_cohort(rng, (1, 1) if real_segments else (1, 3))
    heritability = SCENARIOS["weak signal"][1]
    pulses = (
        _assign_real_pulses(videos, *real_segments, rng)
        if real_segments
        else simulate_pulses(videos.table, heritability, rng)
    )
    test_scores = {}
    with use_temporary_cache():  # Recipes that differ only in their seeds share trained models.
        for name in (name for name in dict.fromkeys([baseline, *recipe_names]) if name != HEART_RATE):
            recipe = RECIPES[name]
            pairs = make_pairs(videos, links, recipe.pairs, recipe.train.scope)
            scores = cross_validate_model(videos, pairs, pulses, recipe.model, recipe.train, recipe.start_on_beat)
            test_scores[name] = scores.select_split("test").table
    first_rows = next(iter(test_scores.values()))
    a, b = np.log([estimate_rate_hz(pulse, 50) for pulse in pulses])[videos.get_row_indices(first_rows)]
    test_scores[HEART_RATE] = first_rows.assign(score=-np.abs(a - b))
    aucs = {name: compute_mean_auc(rows) for name, rows in test_scores.items()}
    return [
        {
            "recipe": name,
            "auc": auc.value,
            "gain": auc.value - aucs[baseline].value,
            "power": estimate_proportion_interval(auc).p_value < SIGNIFICANCE_LEVEL,
            "differs_from_baseline": estimate_difference_interval(auc - aucs[baseline]).p_value < SIGNIFICANCE_LEVEL,
        }
        for name, auc in aucs.items()
    ]


def _read_real_segments(directory: Path, group: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the person of each segment under `directory` and the segments, for one `group` of people or for all."""
    people, segments, _ = read_segments(directory)
    is_kept = (people % 2 == (group == "held-out")) | (group is None)
    return people[is_kept], segments[is_kept]


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--recipes", nargs="*", default=list(RECIPES), choices=RECIPES)
    parser.add_argument("--ppg-bp", type=Path)
    parser.add_argument("--people", choices=("held-out", "tuning"), help="all by default")
    parser.add_argument("--baseline", default=BASELINE, choices=[*RECIPES, HEART_RATE])
    args = parser.parse_args()
    real_segments = _read_real_segments(args.ppg_bp, args.people) if args.ppg_bp else None
    jobs = [
        (seed, args.recipes, args.baseline, real_segments)
        for seed in range(args.first_seed, args.first_seed + args.cohorts)
    ]
    rows = [row for cohort in map_parallel(evaluate_cohort, jobs, description="Cohorts") for row in cohort]
    by_recipe = pd.DataFrame(rows).groupby("recipe", sort=False)
    print(f"{args.cohorts} cohorts of {'real pulses, with stand-ins for kin' if real_segments else 'synthetic pulses'}")
    print(
        by_recipe.mean()
        .assign(auc_standard_error=by_recipe["auc"].sem(), gain_standard_error=by_recipe["gain"].sem())
        .round(3)
        .to_string()
    )


if __name__ == "__main__":
    main()
