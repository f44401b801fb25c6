"""Calibrates multi-photo and tri-subject (two parents and a child) scores on held-out families."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from kinpipe.datasets.links import PARENT_ROLES
from kinpipe.datasets.relations import KIN, SAME_FAMILY
from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.likelihood import MIN_CALIBRATION_FAMILY_COUNT, UNINFORMATIVE_CLLR, Calibration
from kinpipe.inference.relative_scores import calibrate_relative_scores
from kinpipe.inference.template_scores import average_file_scores
from kinpipe.inference.template_sizes import CALIBRATED_TEMPLATE_SIZES, TemplateSizes, format_template_sizes
from kinpipe.models.photo.metric_learning import LinearMetric, project_embeddings
from kinpipe.models.score_normalization import ScoreNormalization, compute_hubness_corrected_score

_MAX_TRIALS_PER_FAMILY = 20  # So that one very large family does not dominate a calibration.
_Trial = list[np.ndarray]  # The row indices of each person's photos. The last person is the probe.


def _find_triplets(links: pd.DataFrame) -> list[tuple[str, ...]]:
    """Return each (parent, parent, child). Without relation types, any two unlinked kin of a subject are parents."""
    rows = links[["subject_a", "subject_b", "relation"]].to_numpy().tolist()
    linked_pairs = {frozenset(row[:2]) for row in rows}
    candidate_parents = defaultdict(list)
    for subject_a, subject_b, relation in rows:
        if relation in (*PARENT_ROLES, KIN):
            candidate_parents[subject_b].append(subject_a)
        if relation == KIN:
            candidate_parents[subject_a].append(subject_b)
    return [
        (*parents, child)
        for child, candidates in candidate_parents.items()
        for parents in combinations(candidates, 2)
        if frozenset(parents) not in linked_pairs
    ]


class _TrialSampler:
    """Samples kin and non-kin trials from the table of `photos`."""

    def __init__(self, photos: Samples, seed: int) -> None:
        self.rows_by_subject = photos.table.groupby("subject").indices
        self.family_ids = photos.table["family"].to_numpy()
        self._source_ids = pd.factorize(photos.table["source"])[0]
        self._rng = np.random.default_rng(seed)

    def _sample_templates(self, subject_rows: list[np.ndarray], sizes: TemplateSizes) -> _Trial:
        """Return templates of `sizes`, or an empty list if a subject has too few photos.

        No face of the probe is cropped from the same source photograph as a face of the others.
        """
        *references, probe = map(self._rng.permutation, subject_rows)
        if len(sizes) == 2 and len(references[0]) > len(probe):
            sizes = sizes[::-1]
        templates = [rows[:size] for rows, size in zip(references, sizes, strict=False)]
        shares_source = np.isin(self._source_ids[probe], self._source_ids[np.concatenate(templates)])
        templates.append(probe[~shares_source][: sizes[-1]])
        return templates if tuple(map(len, templates)) == sizes else []

    def sample_trials(
        self, kin_groups: Sequence[Sequence[str]], sizes: TemplateSizes, test_families: set[int]
    ) -> list[_Trial]:
        """Return kin trials of the `kin_groups` in `test_families`, then non-kin trials with another family's probe."""
        trials_by_family: dict[int, list[_Trial]] = defaultdict(list)
        for group_index in self._rng.permutation(len(kin_groups)):
            subject_rows = [self.rows_by_subject[subject] for subject in kin_groups[group_index]]
            family = self.family_ids[subject_rows[0][0]]
            if (
                family in test_families
                and len(trials_by_family[family]) < _MAX_TRIALS_PER_FAMILY
                and (trial := self._sample_templates(subject_rows, sizes))
            ):
                trials_by_family[family].append(trial)
        kin_trials = [trial for trials in trials_by_family.values() for trial in trials]
        shuffled_trials = [
            [*trial[:-1], kin_trials[probe_index][-1]]
            for trial, probe_index in zip(kin_trials, self._rng.permutation(len(kin_trials)), strict=True)
        ]
        return kin_trials + [trial for trial in shuffled_trials if len(set(self.get_families(trial))) == 2]

    def get_families(self, trial: _Trial) -> tuple[int, int]:
        """Return the families of the first and the last person in `trial`."""
        return self.family_ids[trial[0][0]], self.family_ids[trial[-1][0]]


def _score_trials(trials: list[_Trial], embeddings: np.ndarray, scale: ScoreNormalization) -> np.ndarray:
    """Return the template score of each of `trials`, which index `embeddings` and have equally many people."""
    templates = [rows for trial in trials for rows in trial]
    photo_rows = np.concatenate(templates)
    return average_file_scores(
        lambda indices: compute_hubness_corrected_score(
            embeddings[photo_rows[indices[0]]], embeddings[photo_rows[indices[1]]], scale
        ),
        np.array(list(map(len, templates))),
        np.arange(len(templates)).reshape(len(trials), -1),
    )


def fit_template_calibrations(
    photos: Samples,
    links: pd.DataFrame,
    vectors: np.ndarray,
    folds: Iterable[tuple[LinearMetric, pd.DataFrame]],
    seed: int,
) -> dict[str, Calibration]:
    """Return a calibration of relative scores for each template size with enough families and a held-out Cllr under 1.

    Args:
        photos: The usable photos.
        links: The kinship links that may be trained on.
        vectors: The encoder's embedding of each of `photos`, shape (photo_count, dimension).
        folds: The relative metric and the test pairs of each fold over `links`. They are not read if families are few.
        seed: The random seed of the trials.
    """
    sampler = _TrialSampler(photos, seed)
    has_photos = links[["subject_a", "subject_b"]].isin(set(sampler.rows_by_subject)).all(axis=1)
    kin_links = links[has_photos & (links["relation"] != SAME_FAMILY)]
    linked_families = {sampler.family_ids[sampler.rows_by_subject[subject][0]] for subject in kin_links["subject_a"]}
    if len(linked_families) < MIN_CALIBRATION_FAMILY_COUNT:
        return {}
    groups_by_length = {2: kin_links[["subject_a", "subject_b"]].to_numpy().tolist(), 3: _find_triplets(kin_links)}

    scored_trials = defaultdict(list)
    for metric, test_pairs in folds:
        embeddings = project_embeddings(vectors, **metric.weights)
        test_families = set(test_pairs["family_a"])
        for sizes in CALIBRATED_TEMPLATE_SIZES:
            if trials := sampler.sample_trials(groups_by_length[len(sizes)], sizes, test_families):
                for trial, score in zip(trials, _score_trials(trials, embeddings, metric.scale), strict=True):
                    scored_trials[sizes].append((score, *sampler.get_families(trial)))

    calibrations = {}
    for sizes, records in scored_trials.items():
        table = pd.DataFrame(records, columns=["score", "family_a", "family_b"])
        table = table.assign(kin=table["family_a"] == table["family_b"], weight=1.0)
        if table.loc[~table["kin"], "family_a"].nunique() >= MIN_CALIBRATION_FAMILY_COUNT:
            calibration, cllr = calibrate_relative_scores(table)
            if cllr < UNINFORMATIVE_CLLR:
                calibrations[format_template_sizes(sizes)] = calibration
    return calibrations
