"""Negative sampling: replaces one side of a kin pair with the subject in the same role in another family."""

import numpy as np
import pandas as pd

from kinpipe.datasets.relations import KIN

_MAX_CANDIDATE_COUNT = 256  # For each kin pair, so that the cost is linear in the number of pairs.
_ROLE_MISMATCH_COST = 1000.0  # In years, so that it exceeds any age difference.
_AGE_CALIPER_YEARS = 5  # The usual tolerance of an age-matched study.


def _sample_donors(
    kin_pairs: pd.DataFrame, pool: pd.DataFrame, count: int, rng: np.random.Generator, match: str, side: str
) -> np.ndarray:
    """Sample up to `count` donor pairs from `pool` for each of `kin_pairs`, each from a different other family.

    Donors with the same roles are preferred, then, if `match` is "age", those nearest in age on `side`. If `match` is
    "visit", only donors from the same visit are eligible.

    Returns:
        Row indices into `kin_pairs` and `pool`, shape (sample_count, 2).
    """
    columns = {"family": "family", "roles": "roles", **({} if match == "none" else {match: f"{match}_{side}"})}
    anchors, donors = (
        {name: table[column].to_numpy() for name, column in columns.items()} for table in (kin_pairs, pool)
    )
    # In a large pool, a rare relation would seldom be among the candidates.
    role_indices = pool.groupby("roles").indices if len(pool) > _MAX_CANDIDATE_COUNT else {}
    role_indices = {roles: rows for roles, rows in role_indices.items() if len(set(donors["family"][rows])) > count}
    index_pairs = []
    for anchor in range(len(kin_pairs)):
        if match == "visit":
            eligible = np.flatnonzero(donors["visit"] == anchors["visit"][anchor])
        else:
            eligible = role_indices.get(anchors["roles"][anchor], np.arange(len(pool)))
        candidates = rng.choice(eligible, min(len(eligible), _MAX_CANDIDATE_COUNT), replace=False)
        candidates = candidates[donors["family"][candidates] != anchors["family"][anchor]]
        costs = _ROLE_MISMATCH_COST * (donors["roles"][candidates] != anchors["roles"][anchor])
        if match == "age":
            costs += np.abs(donors["age"][candidates] - anchors["age"][anchor])
        candidates = candidates[np.argsort(costs, kind="stable")]
        best_of_each_family = np.sort(np.unique(donors["family"][candidates], return_index=True)[1])
        index_pairs += [(anchor, donor) for donor in candidates[best_of_each_family[:count]]]
    return np.array(index_pairs, dtype=int).reshape(-1, 2)


def _sample_replacements(
    kin_pairs: pd.DataFrame, pool: pd.DataFrame, count: int, rng: np.random.Generator, match: str, sides: str
) -> pd.DataFrame:
    """Return the row indices `anchor` into `kin_pairs` and `donor` into `pool`, and the `side` that is replaced.

    `match` applies to the replaced subject. If no donor is within the age caliper, the nearest is used.
    """
    tables: list[pd.DataFrame] = []
    for side in sides:
        if match != "none" or not tables:  # Unmatched donors serve both sides.
            anchors, donors = _sample_donors(kin_pairs, pool, count, rng, match, side).T
        tables.append(pd.DataFrame({"anchor": anchors, "donor": donors, "side": side}))
        if match == "age":
            age_differences = kin_pairs[f"age_{side}"].to_numpy()[anchors] - pool[f"age_{side}"].to_numpy()[donors]
            tables[-1]["age_difference"] = np.abs(age_differences)
    replacements = pd.concat(tables, ignore_index=True)
    if match == "age":
        min_differences = replacements.groupby("anchor")["age_difference"].transform("min")
        replacements = replacements[replacements["age_difference"] <= np.maximum(min_differences, _AGE_CALIPER_YEARS)]
    return replacements


def add_negative_pairs(
    kin_pairs: pd.DataFrame, pool: pd.DataFrame, count: int, rng: np.random.Generator, match: str, balanced: bool
) -> pd.DataFrame:
    """Return `kin_pairs`, followed by the negative pairs that are sampled for them.

    Args:
        kin_pairs: The positive pairs.
        pool: The kin pairs from which replacement subjects are taken.
        count: Maximum number of other families for each positive pair.
        rng: The random generator.
        match: "none", or the attribute on which a replacement is matched: "age" or "visit".
        balanced: Whether to replace side b only, which gives one negative pair for each family, and not two.

    Returns:
        A table in which `source` is the row index in `kin_pairs` from which each row derives. `roles` is "kin" where
        the replacement has other roles.
    """
    replacements = _sample_replacements(kin_pairs, pool, count, rng, match, "b" if balanced else "ba")
    anchors = replacements["anchor"].to_numpy()
    donors = replacements["donor"].to_numpy()
    source = np.concatenate([np.arange(len(kin_pairs)), anchors])
    columns = {"relation": kin_pairs["relation"].to_numpy()[source], "kin": np.arange(len(source)) < len(kin_pairs)}
    roles = kin_pairs["roles"].to_numpy()
    negative_roles = np.where(pool["roles"].to_numpy()[donors] == roles[anchors], roles[anchors], KIN)
    columns["roles"] = np.concatenate([roles, negative_roles])
    for side in "ab":
        is_replaced = (replacements["side"] == side).to_numpy()
        for name, column in (("unit", f"unit_{side}"), ("subject", f"subject_{side}"), ("family", "family")):
            positive_values = kin_pairs[column].to_numpy()
            negative_values = np.where(is_replaced, pool[column].to_numpy()[donors], positive_values[anchors])
            columns[f"{name}_{side}"] = np.concatenate([positive_values, negative_values])
    return pd.DataFrame({**columns, "source": source})
