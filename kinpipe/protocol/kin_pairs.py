"""The kin (positive) pairs of a data set, before they are split into folds.

A pair consists of two units. For videos, a unit is a subject with all their videos. For photos, it is one photo, since
a subject may have hundreds. Each table has the columns unit_a, unit_b, subject_a, subject_b and family; `roles`, the
labelled relation; and `relation`, under which the pair is tested.
"""

import numpy as np
import pandas as pd

from kinpipe.datasets.relations import KIN, RELATIONS, SAME_FAMILY
from kinpipe.datasets.samples import Samples
from kinpipe.protocol.params import AnyPairsParams, PhotoPairsParams
from kinpipe.runtime.errors import KinpipeError

UNIT_COLUMNS = {"video": "subject", "photo": "photo"}
TESTED_RELATIONS = {"video": RELATIONS, "photo": (KIN,)}
_OVERSAMPLING_FACTOR = 8  # Some sampled pairs are rejected, as two crops of one photograph.


def _build_subject_pairs(videos: pd.DataFrame, links: pd.DataFrame, match: str) -> pd.DataFrame:
    subjects = videos.groupby("subject").agg({"family": "first", "age": "mean", "visit": "first"})
    if match != "none" and len(unlabelled := subjects.index[subjects[match].isna()]):
        raise KinpipeError(f"pairs.match={match} needs everyone's {match}, and {unlabelled[0]!r} has none.")
    pairs = links[links["relation"].isin(RELATIONS)]
    for side in "ab":
        pairs = pairs.join(subjects.add_suffix(f"_{side}"), on=f"subject_{side}", how="inner")
    pairs = pairs.assign(
        unit_a=pairs["subject_a"], unit_b=pairs["subject_b"], family=pairs["family_b"], roles=pairs["relation"]
    )
    return pairs.sort_values(["subject_a", "subject_b"], ignore_index=True)


def _sample_photo_pairs(photos: pd.DataFrame, links: pd.DataFrame, params: PhotoPairsParams) -> pd.DataFrame:
    """Sample up to `params.per_link` photo pairs for each of `links`, never two crops of one photograph.

    A family's quota, `params.per_family`, is allocated to its links round-robin.
    """
    rng = np.random.default_rng(params.seed)
    indices_by_subject = photos.groupby("subject").indices
    sources, hashes = (pd.factorize(photos[column])[0] for column in ("source", "hash"))
    rows = []
    for subject_a, subject_b, roles in links[["subject_a", "subject_b", "relation"]].itertuples(index=False):
        if subject_a in indices_by_subject and subject_b in indices_by_subject:
            indices_a, indices_b = indices_by_subject[subject_a], indices_by_subject[subject_b]
            pair_count = len(indices_a) * len(indices_b)
            draws = rng.choice(pair_count, min(pair_count, _OVERSAMPLING_FACTOR * params.per_link), replace=False)
            a, b = indices_a[draws // len(indices_b)], indices_b[draws % len(indices_b)]
            accepted = np.flatnonzero((sources[a] != sources[b]) & (hashes[a] != hashes[b]))[: params.per_link]
            rows += [
                (a[index], b[index], subject_a, subject_b, roles, rank + rng.random())
                for rank, index in enumerate(accepted)
            ]
    pairs = pd.DataFrame(rows, columns=["a", "b", "subject_a", "subject_b", "roles", "priority"])
    pairs = pairs.astype({"a": int, "b": int})
    names = photos["photo"].to_numpy()
    families = photos["family"].to_numpy()
    pairs = pairs.assign(unit_a=names[pairs["a"]], unit_b=names[pairs["b"]], family=families[pairs["a"]])
    pairs["relation"] = pairs["roles"].where(pairs["roles"] == SAME_FAMILY, KIN)
    return pairs.sort_values("priority").groupby("family").head(params.per_family).reset_index(drop=True)


def build_kin_pairs(samples: Samples, links: pd.DataFrame, params: AnyPairsParams) -> pd.DataFrame:
    """Return the kin pairs of units that `links` imply among `samples`. The type of `params` selects the medium."""
    if "split" in links:  # Rows with a split are predefined pairs. The others link the training families.
        links = links[links["split"].isna()]
    elif "kin" in links:  # A data set's official pairs.
        links = links[links["kin"]]
    if isinstance(params, PhotoPairsParams):
        return _sample_photo_pairs(samples.table, links, params)
    return _build_subject_pairs(samples.table, links, params.match)
