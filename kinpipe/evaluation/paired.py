"""The records in metrics/paired, for `kinpipe compare`. They hold no names and no scores, so git may track them."""

from typing import TypedDict

import numpy as np

from kinpipe.datasets.relations import sort_relations
from kinpipe.evaluation.auc import compute_relation_aucs
from kinpipe.evaluation.intervals import compute_family_effects
from kinpipe.evaluation.jackknife import average_statistics
from kinpipe.protocol.kin_pairs import UNIT_COLUMNS
from kinpipe.protocol.tables import Scores
from kinpipe.runtime.hashing import hash_values
from kinpipe.runtime.tables import FORMAT_VERSION

_PAIRS_ID_LENGTH = 12


class PairedAuc(TypedDict):
    """An AUC with the inputs of a paired test."""

    of: str  # "mean", or a relation.
    auc: float
    freedom: float  # Degrees of freedom.
    family_effects: str  # Space-separated numbers, so that they take one line of a diff.


class PairedRecord(TypedDict):
    """One data set's record. Two runs can be paired if their `pairs_id` is equal: their folds test the same pairs."""

    format_version: int
    dataset_id: str | None
    pairs_id: str
    aucs: list[PairedAuc]


def build_paired_record(test_scores: Scores) -> PairedRecord:
    """Return the record of `test_scores`.

    The families are permuted by a key that is derived from the labels, so a list index does not identify a family.
    """
    unit = UNIT_COLUMNS[test_scores.medium]
    dataset_id = test_scores.design.dataset_id
    columns = ["relation", "fold", f"{unit}_a", f"{unit}_b", "kin"]
    test_pairs = test_scores.table[columns].drop_duplicates().sort_values(columns)
    key = hash_values(dataset_id, test_pairs.to_csv(index=False, lineterminator="\n"))
    relation_aucs = compute_relation_aucs(test_scores.table)
    aucs = {"mean": average_statistics(list(relation_aucs.values()))}
    if len(relation_aucs) > 1:
        aucs |= {name: relation_aucs[name] for name in sort_relations(relation_aucs)}
    permutation = np.random.default_rng(int(key, 16)).permutation(len(aucs["mean"].deltas))
    return {
        "format_version": FORMAT_VERSION,
        "dataset_id": dataset_id,
        "pairs_id": hash_values(key)[:_PAIRS_ID_LENGTH],
        "aucs": [
            {
                "of": name,
                "auc": round(auc.value, 4),
                "freedom": round(auc.degrees_of_freedom, 1),
                "family_effects": " ".join(f"{effect:z.5f}" for effect in compute_family_effects(auc)[permutation]),
            }
            for name, auc in aucs.items()
        ],
    }
