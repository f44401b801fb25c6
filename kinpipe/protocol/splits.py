"""Family-disjoint splits."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

MIN_SPLIT_FAMILY_COUNT = 2  # A non-kin pair needs two families.
MIN_FAMILY_COUNT = 3 * MIN_SPLIT_FAMILY_COUNT  # For the test, validation and training splits.


def get_skip_reason(family_count: int, study_family_count: int) -> str:
    """Return why a relation cannot be tested, or an empty string if it can.

    Args:
        family_count: Families with a usable pair in this relation.
        study_family_count: Families with a usable pair in any relation.
    """
    if family_count < MIN_SPLIT_FAMILY_COUNT:
        return f"too few families: {family_count} with a usable pair, and a non-kin pair takes {MIN_SPLIT_FAMILY_COUNT}"
    # A small relation with an odd family count has a test group of three.
    required_count = MIN_FAMILY_COUNT + family_count % 2 * (family_count < MIN_FAMILY_COUNT)
    if study_family_count < required_count:
        return (
            f"too few families: the study has {study_family_count} with a usable pair, and {required_count} are needed"
        )
    return ""


def split_evenly(families: Sequence[int], target_group_count: int, pool_family_count: int) -> list[list[int]]:
    """Split `families`, in order, into about `target_group_count` groups of equal size.

    Holding out any one group leaves enough of `pool_family_count` families for training and validation.
    """
    max_group_size = pool_family_count - 2 * MIN_SPLIT_FAMILY_COUNT
    min_group_count = math.ceil(len(families) / max_group_size)
    group_count = min(max(target_group_count, min_group_count), len(families) // MIN_SPLIT_FAMILY_COUNT)
    return [group.tolist() for group in np.array_split(np.array(families), group_count)]


def split_by_similarity(features: pd.DataFrame, group_sizes: list[int]) -> list[list[int]]:
    """Split the families in the index of `features` into groups of `group_sizes` that have similar features.

    As in a k-d tree, the rows are bisected recursively along the column with the largest standard deviation.
    """
    if len(group_sizes) == 1:
        return [features.index.tolist()]
    ordered = features.sort_values(features.std().idxmax(), kind="stable")
    middle = len(group_sizes) // 2
    split_index = sum(group_sizes[:middle])
    lower_groups = split_by_similarity(ordered.iloc[:split_index], group_sizes[:middle])
    return lower_groups + split_by_similarity(ordered.iloc[split_index:], group_sizes[middle:])


def sample_validation_families(families: Sequence[int], fraction: float, rng: np.random.Generator) -> list[int]:
    """Draw about `fraction` of `families` with `rng`, so that both splits have `MIN_SPLIT_FAMILY_COUNT` or more."""
    count = min(max(MIN_SPLIT_FAMILY_COUNT, round(fraction * len(families))), len(families) - MIN_SPLIT_FAMILY_COUNT)
    return sorted(rng.choice(sorted(families), count, replace=False).tolist())
