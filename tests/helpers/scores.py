"""Synthetic scores for a cohort of UvA-NEMO's shape."""

from functools import cache

import numpy as np
import pandas as pd

from benchmarks.cohorts import make_uva_sized_cohort
from kinpipe.datasets.synthetic.traits import draw_correlated_traits
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.protocol.tables import Scores


@cache
def make_paired_cohort(seed=0):
    """Return the videos (two for each subject), the links, and the pairs that are sampled with `seed`."""
    videos, links = make_uva_sized_cohort(np.random.default_rng(0), videos=(2, 2))
    return videos, links, make_pairs(videos, links, PairsParams(seed=seed), "relation")


def make_synthetic_scores(shift, seed, pairs_seed=0):
    """Return a standard normal score for each subject pair, plus `shift` for kin. The AUC is Phi(shift / sqrt 2)."""
    pairs = make_paired_cohort(pairs_seed)[2]
    rows = pairs.table.query("split == 'test'")
    pair_indices = rows.groupby(["subject_a", "subject_b"]).ngroup().to_numpy()
    noise = np.random.default_rng(seed).standard_normal(pair_indices.max() + 1)[pair_indices]
    return Scores(rows.assign(score=noise + shift * rows["kin"]), pairs.design)


def draw_family_traits(correlation, rng, dimension=3):
    """Return traits for each video of the cohort, with the given `correlation` within a family."""
    family_ids = make_paired_cohort()[0].table["family"]
    return draw_correlated_traits(rng.standard_normal((family_ids.max() + 1, dimension))[family_ids], correlation, rng)


def score_by_features(features):
    """Return the cohort's held-out pairs, scored by the distance between their videos' `features`."""
    videos, _, pairs = make_paired_cohort()
    rows = pairs.table.query("split != 'train'")
    a, b = features[videos.get_row_indices(rows)]
    score = -np.linalg.norm(a - b, axis=1)
    non_kin_score = score[~rows["kin"]]
    return Scores(rows.assign(score=(score - non_kin_score.mean()) / non_kin_score.std()), pairs.design)


def make_gaussian_scores():
    """Return independent scores of 2,000 kin and then 6,000 non-kin pairs, one standard deviation apart."""
    family_ids = np.arange(8000) % 200
    is_kin = np.arange(8000) < 2000
    other_family_ids = np.where(is_kin, family_ids, (family_ids + 1) % 200)
    score = np.random.default_rng(0).normal(is_kin, 1)
    return pd.DataFrame(
        {"score": score, "kin": is_kin, "family_a": family_ids, "family_b": other_family_ids, "weight": 1.0}
    )
