"""The cross-validation protocols: the pairs of units on which each model is trained, validated and tested."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from kinpipe.datasets.relations import KIN, SAME_FAMILY
from kinpipe.protocol.negative_sampling import add_negative_pairs
from kinpipe.protocol.params import AnyPairsParams, Scope
from kinpipe.protocol.splits import (
    MIN_FAMILY_COUNT,
    MIN_SPLIT_FAMILY_COUNT,
    get_skip_reason,
    sample_validation_families,
    split_by_similarity,
    split_evenly,
)
from kinpipe.runtime.errors import KinpipeError

_MAX_ROW_COUNT = 20_000_000  # About 6 GB of memory.
_MIN_GROUP_COUNT = 3  # Under `loso`, so that a model trains on two thirds of a small relation.
_MAX_LOSO_MODEL_COUNT = 10  # For each relation. A model still trains on 90% of it, and the cost stays linear.
_LEAKY_TEST_FRACTION = 0.2  # As in Harisha et al.
_MIN_OFFICIAL_FOLD_COUNT = 3  # One each for testing, validation and training.


def _count_labelled_families(kin_pairs: pd.DataFrame) -> int:
    return kin_pairs.loc[kin_pairs["relation"] != SAME_FAMILY, "family"].nunique()


def _drop_duplicate_pairs(rows: pd.DataFrame, params: AnyPairsParams, *group_columns: str) -> pd.DataFrame:
    """Return `rows` without negative pairs that were sampled twice, unless the classes must stay balanced."""
    return rows if params.balanced else rows.drop_duplicates([*group_columns, "unit_a", "unit_b"])


def build_development_pairs(kin_pairs: pd.DataFrame, params: AnyPairsParams) -> pd.DataFrame:
    """Return training and validation pairs, split by family, with their negative pairs.

    They depend only on `kin_pairs` and `params`, so folds that leave the same kin pairs can share a model.
    """
    families = np.unique(kin_pairs.loc[kin_pairs["relation"] != SAME_FAMILY, "family"]).tolist()
    rng = np.random.default_rng([params.seed, *families])
    is_validation = kin_pairs["family"].isin(sample_validation_families(families, params.validation_share, rng))
    splits = []
    for split, positives in (("train", kin_pairs[~is_validation]), ("val", kin_pairs[is_validation])):
        rows = add_negative_pairs(positives, positives, params.train_families, rng, params.match, params.balanced)
        if rows["kin"].all():  # No two of these families share a visit.
            rows = add_negative_pairs(positives, positives, params.train_families, rng, "none", params.balanced)
        splits.append(_drop_duplicate_pairs(rows, params).assign(split=split, fold=pd.NA))
    return pd.concat(splits)


def _group_test_families(kin_pairs: pd.DataFrame, pool: pd.DataFrame, params: AnyPairsParams) -> list[list[int]]:
    """Return the families of `kin_pairs` in groups, each of which is held out of the training `pool` together."""
    order = np.random.default_rng(params.seed).permutation(np.unique(kin_pairs["family"]))
    if params.match == "visit":  # Matched families must be held out together.
        order = kin_pairs.groupby("family")["visit_b"].min().loc[order].sort_values(kind="stable").index.to_numpy()
    pool_family_count = _count_labelled_families(pool)
    group_size = min(params.test_families + 1, max(MIN_SPLIT_FAMILY_COUNT, pool_family_count // _MIN_GROUP_COUNT))
    target_group_count = params.folds if params.protocol == "kfold" else math.ceil(len(order) / group_size)
    groups = split_evenly(order.tolist(), target_group_count, pool_family_count)
    if params.match == "age":
        mean_ages = kin_pairs.groupby("family")[["age_a", "age_b"]].mean().loc[order]
        return split_by_similarity(mean_ages, list(map(len, groups)))
    return groups


def _has_enough_families(kin_pairs: pd.DataFrame) -> bool:
    """Return whether a relation's `kin_pairs` can fill the test, validation and training splits by themselves."""
    return kin_pairs["family"].nunique() >= MIN_FAMILY_COUNT


def _select_training_pool(relation_pairs: pd.DataFrame, all_pairs: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    return relation_pairs if scope == "relation" and _has_enough_families(relation_pairs) else all_pairs


def _validate_row_count(
    all_pairs: pd.DataFrame, relations: Sequence[str], params: AnyPairsParams, scope: Scope, rows_per_pair: float
) -> None:
    """Raise `KinpipeError` if the table would exceed `_MAX_ROW_COUNT`, before any pair is sampled.

    The estimate counts each model's held-out families as training families.
    """
    row_count = 0.0
    for _, relation_pairs in all_pairs[all_pairs["relation"].isin(relations)].groupby("relation"):
        pool = _select_training_pool(relation_pairs, all_pairs, scope)
        model_limits = {"loso": _MAX_LOSO_MODEL_COUNT, "kfold": params.folds}
        model_count = min(model_limits.get(params.protocol, len(relation_pairs)), len(relation_pairs))
        negatives_per_pair = min(params.train_families, pool["family"].nunique()) * (1 if params.balanced else 2)
        row_count += model_count * len(pool) * (1 + negatives_per_pair) * rows_per_pair
    if row_count > _MAX_ROW_COUNT:
        raise KinpipeError(
            f"The pairs would take {row_count / 1e6:,.0f} million rows, and the limit is {_MAX_ROW_COUNT // 10**6} "
            "million. Use the protocol kfold with fewer folds, or lower pairs.train_families or select.max_videos; "
            "for photos, faces.pairs.per_family."
        )


def _iter_test_train_splits(
    kin_pairs: pd.DataFrame, pool: pd.DataFrame, params: AnyPairsParams, rng: np.random.Generator
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each test set of one relation's `kin_pairs`, and the pairs of `pool` on which its model may train.

    The folds of each test set are numbered from 0.
    """
    is_leaky = params.protocol == "loso_leaky"
    if is_leaky:
        test_groups = [kin_pairs.iloc[[row_index]] for row_index in range(len(kin_pairs))]
    else:
        # A large enough relation is split without regard to the others, so that both scopes test the same pairs.
        family_groups = _group_test_families(kin_pairs, kin_pairs if _has_enough_families(kin_pairs) else pool, params)
        test_groups = [kin_pairs[kin_pairs["family"].isin(families)] for families in family_groups]
    model_count = _MAX_LOSO_MODEL_COUNT if params.protocol == "loso" else len(test_groups)
    groups_by_model = np.array_split(range(len(test_groups)), model_count)
    held_out = [pd.concat(test_groups[index] for index in indices) for indices in groups_by_model if len(indices)]
    model_indices = np.repeat(range(model_count), list(map(len, groups_by_model)))
    for positives, model_index in zip(test_groups, model_indices, strict=True):
        negative_pool = kin_pairs if is_leaky else positives
        rows = add_negative_pairs(positives, negative_pool, params.test_families, rng, params.match, params.balanced)
        rows = rows[rows["source"].isin(rows.loc[~rows["kin"], "source"])]
        if rows.empty:
            continue
        rows = rows.assign(split="test", fold=0 if params.protocol == "kfold" else pd.factorize(rows["source"])[0])
        if is_leaky:
            training_pairs = pool.drop(positives.index)
        else:
            training_pairs = pool[~pool["family"].isin(held_out[model_index]["family"])]
        yield _drop_duplicate_pairs(rows, params, "fold"), training_pairs


def build_family_folds(
    all_pairs: pd.DataFrame, relations: Sequence[str], params: AnyPairsParams, scope: Scope, rows_per_pair: float
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """Build the pairs of the protocols `loso` (leave-one-subject-out), `kfold` and `loso_leaky`.

    Args:
        all_pairs: The kin pairs of all relations.
        relations: The relations to test.
        params: The protocol and its negative sampling.
        scope: Whether a model trains on its own relation or on all.
        rows_per_pair: Mean number of sample pairs for each pair of units, for the size limit.

    Returns:
        The pairs; the reason for each relation that cannot be tested; and the relations that are too small for
        `scope`, whose models train on all relations.
    """
    rng = np.random.default_rng(params.seed)
    _validate_row_count(all_pairs, relations, params, scope, rows_per_pair)
    model_ids: dict[bytes, int] = {}  # Keyed by the index of the model's training pairs.
    tables = []
    skip_reasons = {}
    pooled_relations = []
    fold_count = 0
    for relation in relations:
        relation_pairs = all_pairs[all_pairs["relation"] == relation]
        if reason := get_skip_reason(relation_pairs["family"].nunique(), _count_labelled_families(all_pairs)):
            skip_reasons[relation] = reason
            continue
        pool = _select_training_pool(relation_pairs, all_pairs, scope)
        previous_fold_count = fold_count
        for test_rows, training_pairs in _iter_test_train_splits(relation_pairs, pool, params, rng):
            if (key := training_pairs.index.to_numpy().tobytes()) not in model_ids:
                model_ids[key] = len(model_ids)
                tables.append(build_development_pairs(training_pairs, params).assign(model=model_ids[key]))
            tables.append(test_rows.assign(fold=fold_count + test_rows["fold"], model=model_ids[key]))
            fold_count += test_rows["fold"].nunique()
        if fold_count == previous_fold_count:
            skip_reasons[relation] = "no non-kin pair: no two of its families share a visit"
        elif scope == "relation" and pool is all_pairs:
            pooled_relations.append(relation)
    if not tables:
        reason_list = "".join(f"\n  - {relation}: {reason}" for relation, reason in skip_reasons.items())
        raise KinpipeError(f"No relation can be tested.{reason_list}")
    return pd.concat(tables), skip_reasons, pooled_relations


def build_leaky_split(kin_pairs: pd.DataFrame, params: AnyPairsParams) -> pd.DataFrame:
    """Return the protocol `pairs_leaky`: one random split of `kin_pairs` and their negatives that ignores subjects."""
    kin_pairs = kin_pairs[kin_pairs["relation"] != SAME_FAMILY]
    if (family_count := kin_pairs["family"].nunique()) < MIN_FAMILY_COUNT:
        raise KinpipeError(f"Too few families: {family_count} have a usable pair, and {MIN_FAMILY_COUNT} are needed.")
    rng = np.random.default_rng(params.seed)
    rows = add_negative_pairs(kin_pairs, kin_pairs, params.train_families, rng, params.match, params.balanced)
    quantiles = rows.assign(draw=rng.random(len(rows))).groupby("kin")["draw"].rank(pct=True)
    validation_end = _LEAKY_TEST_FRACTION + params.validation_share * (1 - _LEAKY_TEST_FRACTION)
    splits = np.select([quantiles <= _LEAKY_TEST_FRACTION, quantiles <= validation_end], ["test", "val"], "train")
    return rows.assign(split=splits, fold=0, model=0)


def _join_families(rows: pd.DataFrame, family_by_unit: pd.Series) -> pd.DataFrame:
    """Return the `rows` whose two units are usable, with the columns family_a and family_b."""
    for side in "ab":
        rows = rows.join(family_by_unit.rename(f"family_{side}"), on=f"unit_{side}", how="inner")
    return rows


def build_predefined_split(
    listed_pairs: pd.DataFrame, kin_pairs: pd.DataFrame, family_by_unit: pd.Series, params: AnyPairsParams
) -> pd.DataFrame:
    """Return the pairs of the protocol `given`, which has one model.

    Args:
        listed_pairs: The photo pairs in the data set's lists, each with its `split`.
        kin_pairs: The pairs to train on if no training pairs are listed. Neither source includes a test family.
        family_by_unit: The family of each usable photo.
        params: The validation split and its negative sampling.
    """
    rows = listed_pairs.assign(
        unit_a=listed_pairs["photo_a"], unit_b=listed_pairs["photo_b"], roles=listed_pairs["relation"], relation=KIN
    )
    rows = _join_families(rows, family_by_unit).drop(columns=["photo_a", "photo_b"]).astype({"kin": bool})
    training_rows = rows[rows["split"] == "train"]
    if len(training_rows) and not (rows["split"] == "val").any():  # Split the listed kin pairs by family.
        kin_pairs = training_rows[training_rows["kin"]].assign(family=training_rows["family_a"])
        rows = rows[rows["split"] != "train"]
    if not (rows["split"] == "train").any():
        if (family_count := _count_labelled_families(kin_pairs)) < 2 * MIN_SPLIT_FAMILY_COUNT:
            raise KinpipeError(
                f"Too few training families: {family_count} have a usable pair, "
                f"and {2 * MIN_SPLIT_FAMILY_COUNT} are needed."
            )
        development = build_development_pairs(kin_pairs.reset_index(drop=True), params)
        rows = pd.concat([development.assign(split="train") if (rows["split"] == "val").any() else development, rows])
    for split in ("train", "val", "test"):
        if rows.loc[rows["split"] == split, "kin"].nunique() < 2:
            raise KinpipeError(f"The usable {split} pairs must have both kin and non-kin among them.")
    return rows.assign(fold=0, model=0)


def build_official_folds(official_pairs: pd.DataFrame, family_by_unit: pd.Series) -> pd.DataFrame:
    """Return the protocol `official`: each fold of `official_pairs` is tested in turn, with the next as validation.

    Its units are the subjects. `family_by_unit` has the family of each usable one.
    """
    rows = official_pairs.assign(
        unit_a=official_pairs["subject_a"], unit_b=official_pairs["subject_b"], roles=official_pairs["relation"]
    )
    rows = _join_families(rows, family_by_unit)
    rows = rows[rows.groupby(["fold", "relation"])["kin"].transform("nunique") == 2]
    folds = np.unique(rows["fold"])
    if len(folds) < _MIN_OFFICIAL_FOLD_COUNT:
        raise KinpipeError(
            f"Too few official folds have usable pairs: {len(folds)}, and {_MIN_OFFICIAL_FOLD_COUNT} are needed."
        )
    tables = []
    for test_fold, validation_fold in zip(folds, np.roll(folds, -1), strict=True):
        splits = np.select([rows["fold"] == test_fold, rows["fold"] == validation_fold], ["test", "val"], "train")
        tables.append(rows.assign(split=splits, model=test_fold))
    return pd.concat(tables)
