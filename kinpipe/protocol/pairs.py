"""Builds the table of video or photo pairs for a protocol."""

from dataclasses import asdict

import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.protocol.folds import (
    build_development_pairs,
    build_family_folds,
    build_leaky_split,
    build_official_folds,
    build_predefined_split,
)
from kinpipe.protocol.kin_pairs import TESTED_RELATIONS, UNIT_COLUMNS, build_kin_pairs
from kinpipe.protocol.params import AnyPairsParams, Scope
from kinpipe.protocol.tables import Pairs, ProtocolMetadata


def _expand_to_sample_pairs(rows: pd.DataFrame, samples: Samples) -> pd.DataFrame:
    """Expand each pair of units in `rows` to the Cartesian product of their `samples`, with weights that sum to 1."""
    medium = samples.medium
    units = samples.table[UNIT_COLUMNS[medium]]
    sample_weights = 1 / units.map(units.value_counts())
    members = pd.DataFrame({"unit": units, medium: samples.table[medium], "weight": sample_weights})
    rows = rows.sort_values("model", kind="stable", ignore_index=True)
    rows["fold"] = rows["fold"].astype("Int64").where(rows["split"] == "test")
    for side in "ab":
        rows = rows.merge(members.add_suffix(f"_{side}"), on=f"unit_{side}")
    rows["weight"] = rows["weight_a"] * rows["weight_b"]
    id_columns = ["subject_a", "subject_b", f"{medium}_a", f"{medium}_b"]
    table = rows[["fold", "relation", "split", *id_columns, "kin", "weight", "family_a", "family_b", "model"]]
    if medium == "video":
        return table
    source_a, source_b = samples.table["source"].to_numpy()[samples.get_row_indices(table)]
    return table.assign(roles=rows["roles"], one_photograph=source_a == source_b)


def _count_used_and_lost(table: pd.DataFrame, samples: Samples) -> dict[str, int]:
    """Return how many of the listed samples, subjects and kin pairs `table` uses, and how many it omits."""
    medium = samples.medium
    used_counts = {
        f"{medium}s": len({*table[f"{medium}_a"].unique(), *table[f"{medium}_b"].unique()}),
        "people": len({*table["subject_a"].unique(), *table["subject_b"].unique()}),
        "pairs": len(table.loc[table["kin"], ["subject_a", "subject_b"]].drop_duplicates()),
    }
    used_counts["links"] = used_counts["pairs"]  # A photo data set counts pairs of subjects as links.
    counts: dict[str, int] = {}
    for name, listed_count in samples.counts.listed.items():
        counts |= {f"{name}_used": used_counts[name], f"{name}_lost": listed_count - used_counts[name]}
    return counts | samples.counts.mishaps


def make_pairs(samples: Samples, links: pd.DataFrame, params: AnyPairsParams, scope: Scope = "all") -> Pairs:
    """Return the training, validation and test pairs of every model.

    Args:
        samples: The usable videos or photos.
        links: Kinship links, with the columns subject_a, subject_b and relation. With `fold` and `kin` too, the rows
            are the pairs of the protocol `official`. Rows that have a `split` are those of the protocol `given`.
        params: The protocol, unless `links` defines one, and its negative sampling.
        scope: Whether a model trains on its own relation or on all.
    """
    skip_reasons: dict[str, str] = {}
    pooled_relations: list[str] = []
    protocol = "official" if "fold" in links else "given" if "split" in links else params.protocol
    family_by_unit = samples.table.groupby(UNIT_COLUMNS[samples.medium])["family"].first()
    if protocol == "official":
        rows = build_official_folds(links, family_by_unit)
    elif protocol == "given":
        kin_pairs = build_kin_pairs(samples, links, params)
        rows = build_predefined_split(links.dropna(subset="split"), kin_pairs, family_by_unit, params)
    elif protocol == "pairs_leaky":
        rows = build_leaky_split(build_kin_pairs(samples, links, params), params)
    else:
        rows_per_pair = (len(samples.table) / len(family_by_unit)) ** 2
        relations = TESTED_RELATIONS[samples.medium]
        kin_pairs = build_kin_pairs(samples, links, params)
        rows, skip_reasons, pooled_relations = build_family_folds(kin_pairs, relations, params, scope, rows_per_pair)
    table = _expand_to_sample_pairs(rows, samples)
    counts = _count_used_and_lost(table, samples)
    design = ProtocolMetadata(
        **asdict(samples.provenance), protocol=protocol, skipped=skip_reasons, borrowing=pooled_relations, counts=counts
    )
    return Pairs(table, design)


def make_final_pairs(samples: Samples, links: pd.DataFrame, params: AnyPairsParams) -> pd.DataFrame:
    """Return the final model's training and validation pairs: all `links` among `samples`, with no test split."""
    rows = build_development_pairs(build_kin_pairs(samples, links, params), params)
    return _expand_to_sample_pairs(rows.assign(model=0), samples)
