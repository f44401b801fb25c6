"""Defines a family as a connected component of the graph of kinship links and shared family ids."""

import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kinpipe.datasets.labels import Labels
from kinpipe.datasets.names import casefold_name


def assign_families(labels: Labels) -> dict[str, int]:
    """Return the family index of each subject in `labels`, including subjects who appear only in a link."""
    files, links = labels.files, labels.links
    subjects = pd.Index(sorted({*files["subject"], *links["subject_a"], *links["subject_b"]}))
    family_rows = files.dropna(subset="family")
    first_members = family_rows.groupby(family_rows["family"].map(casefold_name))["subject"].transform("first")
    sources = subjects.get_indexer([*links["subject_a"], *family_rows["subject"]])
    targets = subjects.get_indexer([*links["subject_b"], *first_members])
    graph = coo_array(([True] * len(sources), (sources, targets)), shape=(len(subjects), len(subjects)))
    _, family_indices = connected_components(graph, directed=False)
    return dict(zip(subjects, family_indices.tolist(), strict=True))
