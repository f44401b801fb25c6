"""Identifies a subject's files, from the labels and from every table that a study still holds."""

from dataclasses import dataclass, field

import pandas as pd

from kinpipe.datasets.pseudonyms import PSEUDONYM_COLUMN, compute_pseudonym
from kinpipe.runtime.errors import KinpipeError, suggest_close_match
from kinpipe.study.erasure.outputs import Output


@dataclass
class _Dataset:
    """All versions of one data set. Two data sets may use one subject's name for different people."""

    names_and_ids: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)


@dataclass
class Participant:
    """Everything by which the outputs of a study identify one subject."""

    subject: str
    names: set[str]  # Every subject name under which their recordings were ever listed.
    sources: set[str]  # The content hashes of their files.
    files: set[str]
    unhashed_files: set[str]  # Their files that no stage has hashed and that are missing now.
    datasets: set[str]  # The names of the data sets that list them.
    dataset_ids: set[str]

    def is_own_file(self, name: str) -> bool:
        """Return whether a file called `name` holds the traces or the landmarks of one of their recordings."""
        source, _, suffix = name.partition(".")
        return source in self.sources and suffix.startswith("parquet")


def resolve_pseudonyms(outputs: list[Output], subject: str, salt: bytes) -> None:
    """Fill in `subject` in the rows of each pseudonym table that belong to that subject."""
    for output in outputs:
        if output.listing is not None and PSEUDONYM_COLUMN in output.listing:
            expected = [compute_pseudonym(salt, subject, source) for source in output.listing["source"]]
            matches = output.listing[PSEUDONYM_COLUMN] == expected
            output.listing.loc[matches, "subject"] = subject
            output.subjects = {subject} if matches.any() else set()


def _group_versions(outputs: list[Output]) -> list[_Dataset]:
    """Return the data sets of `outputs`. Two versions are of one data set if they share a recording."""
    datasets: list[_Dataset] = []
    for table in (output for output in outputs if output.listing is not None):
        merged = _Dataset({table.dataset, table.dataset_id}, {table.dataset_id}, set(table.sources))
        for other in [other for other in datasets if other.ids & merged.ids or other.sources & merged.sources]:
            datasets.remove(other)
            merged.names_and_ids |= other.names_and_ids
            merged.ids |= other.ids
            merged.sources |= other.sources
        datasets.append(merged)
    return datasets


def _select_dataset(subject: str, dataset: str | None, outputs: list[Output]) -> _Dataset:
    names_by_id = {output.dataset_id: output.dataset for output in outputs if subject in output.subjects}
    candidates = [candidate for candidate in _group_versions(outputs) if candidate.ids & names_by_id.keys()]
    if not candidates:
        known_subjects = {name for output in outputs for name in output.subjects}
        clone_advice = (
            " In a clone, check the spelling, and run `dvc pull --allow-missing` to get data/pseudonyms.parquet. "
            "For results of release 0.1 or 0.2, set data.root to the data set, whose labels identify the files."
        )
        hint = suggest_close_match(subject, sorted(known_subjects)) if known_subjects else clone_advice
        raise KinpipeError(f"No output or label of this study names the subject {subject!r}.{hint}")
    selected = [candidate for candidate in candidates if dataset is None or dataset in candidate.names_and_ids]
    if len(selected) != 1:
        ids = [max(candidate.ids & names_by_id.keys()) for candidate in candidates]
        choices = ", ".join(f"{dataset_id} (for {names_by_id[dataset_id]})" for dataset_id in ids)
        raise KinpipeError(f"Select the data set of {subject!r} with --dataset, which must be one of: {choices}.")
    return selected[0]


def identify_participant(subject: str, dataset: str | None, outputs: list[Output]) -> Participant:
    """Return `subject` of the data set with the name or id `dataset`, which may be None if only one lists them."""
    version_ids = _select_dataset(subject, dataset, outputs).ids
    versions = [output for output in outputs if output.dataset_id in version_ids]
    rows = pd.concat(output.listing.astype(object) for output in versions if output.listing is not None)
    subject_rows = rows[rows["subject"] == subject]
    sources = set(subject_rows["source"].dropna())
    names = {subject, *rows.loc[rows["source"].isin(sources), "subject"].dropna()}
    files = set(subject_rows["file"].dropna())
    listed_in = [output for output in versions if output.subjects & names or output.sources & sources]
    return Participant(
        subject,
        names,
        sources,
        files,
        unhashed_files=files - set(subject_rows.loc[subject_rows["source"].notna(), "file"]),
        datasets={output.dataset for output in listed_in},
        dataset_ids={output.dataset_id for output in listed_in},
    )
