"""A photo data set whose root has test_pairs, and optionally train_pairs and val_pairs, as .csv or .txt files."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.families import assign_families
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.layouts.fiw import parse_family_id, parse_member_id, parse_photograph_id
from kinpipe.datasets.names import find_file
from kinpipe.datasets.pair_lists import PathResolver, read_pair_list
from kinpipe.datasets.photo_set import PhotoSet
from kinpipe.runtime.errors import KinpipeError

SPLIT_NAMES = ("train", "val", "test")
_LIST_SUFFIXES = (".csv", ".txt")
_MAX_LISTED_EXAMPLES = 5  # In an error message.
_MAX_MISSING_FRACTION = 0.5  # Of the photos in one list. If more are missing, the root is wrong.


class _Split(NamedTuple):
    pairs: pd.DataFrame  # photo_a, photo_b, kin and relation, of the pairs whose two photos exist.
    missing_names: list[str]


def find_split_file(root: Path, split: str) -> Path | None:
    """Return the pair list of `split` in `root`, or None if there is none."""
    paths = [path for suffix in _LIST_SUFFIXES if (path := find_file(root, f"{split}_pairs{suffix}"))]
    if len(paths) > 1:
        raise KinpipeError(f"{root} has both {paths[0].name} and {paths[1].name}. Keep one.")
    return paths[0] if paths else None


def _read_split(list_path: Path, resolver: PathResolver) -> _Split:
    root = resolver.root
    pairs = read_pair_list(list_path).pairs
    if len(invalid_rows := pairs[pairs["kin"].isna() | (pairs["other_parent"] != "")]):
        raise KinpipeError(f"{invalid_rows['where'].iloc[0]}: a split needs two photos and a label in every row.")
    paths = {name: resolver.resolve(name) for name in {*pairs["a"], *pairs["b"]}}
    files = {
        name: path.relative_to(root).as_posix()
        for name, path in paths.items()
        if path and path.is_file() and path.is_relative_to(root)
    }
    missing_names = sorted(paths.keys() - files.keys())
    if len(missing_names) > _MAX_MISSING_FRACTION * len(paths):
        raise KinpipeError(f"Most of what {list_path} names, such as {missing_names[0]!r}, is no photo under {root}.")
    pairs = pairs.assign(photo_a=pairs["a"].map(files), photo_b=pairs["b"].map(files)).dropna()
    return _Split(pairs[["photo_a", "photo_b", "kin", "relation"]].astype({"kin": bool}), missing_names)


def _tabulate_unlabelled_photos(files: list[str]) -> pd.DataFrame:
    """Return a row for each of `files`. A path without an FIW member id counts as a separate subject."""
    subjects = [parse_member_id(file) or file for file in files]
    return pd.DataFrame(
        {"photo": files, "file": files, "face": 0, "subject": subjects, "source": map(parse_photograph_id, files)}
    )


def _merge_families(photos: pd.DataFrame, links: pd.DataFrame) -> pd.Series:
    """Return the family index of each photo, joining labelled families, FIW's family ids and all `links`."""
    fiw_ids = photos["file"].map(parse_family_id)
    labelled_ids = photos["family"].map("#{:.0f}".format, na_action="ignore")
    memberships = pd.concat(photos[["subject"]].assign(family=ids) for ids in (labelled_ids, fiw_ids))
    return photos["subject"].map(assign_families(Labels(memberships.reset_index(drop=True), links)))


def reject_split_overlap(photos: pd.DataFrame, column: str) -> None:
    """Raise if a value of `column`, "family" or "hash", occurs both in the test `split` and in another."""
    is_leaked = photos.groupby(column)["split"].agg(lambda splits: {*splits} > {"test"})
    leaked_rows = photos[photos[column].isin(is_leaked.index[is_leaked]) & (photos["split"] == "test")]
    if len(leaked_files := leaked_rows.drop_duplicates(column)["file"]):
        examples = [parse_family_id(file) or file for file in leaked_files[:_MAX_LISTED_EXAMPLES]]
        raise KinpipeError(
            f"{len(leaked_files)} of the test {'families' if column == 'family' else 'photos'} are in training too, "
            f"such as {', '.join(examples)}. Remove them from the training data."
        )


def read_predefined_splits(root: Path, labelled: PhotoSet | None) -> PhotoSet:
    """Return the photos and pairs of the split files in `root`.

    Args:
        root: The data set's directory.
        labelled: The labels in `root`, if any. Without train_pairs they are the training data, except for each family
            that has a photo in a split file.
    """
    resolver = PathResolver(root)
    splits = {name: _read_split(path, resolver) for name in SPLIT_NAMES if (path := find_split_file(root, name))}
    if labelled is None and "train" not in splits:
        raise KinpipeError(f"{root} has pairs to test, and nothing to train on: add train_pairs.csv, or labels.")
    pairs = pd.concat([split.pairs.assign(split=name) for name, split in splits.items()], ignore_index=True)
    file_splits = pairs.melt("split", ["photo_a", "photo_b"], value_name="file")[["file", "split"]].drop_duplicates()
    labelled_photos = labelled.photos if labelled else pd.DataFrame({"file": [], "family": []})
    unlabelled_files = sorted(set(file_splits["file"]) - set(labelled_photos["file"]))
    photos = pd.concat([labelled_photos, _tabulate_unlabelled_photos(unlabelled_files)], ignore_index=True)

    subjects = photos.drop_duplicates("file").set_index("file")["subject"]
    pairs = pairs.assign(subject_a=pairs["photo_a"].map(subjects), subject_b=pairs["photo_b"].map(subjects))
    pair_links = pairs.loc[pairs["kin"], ["subject_a", "subject_b", "relation"]].drop_duplicates()
    held_out_families = labelled_photos.loc[labelled_photos["file"].isin(file_splits["file"]), "family"]
    is_training = photos["family"].notna() & ~photos["family"].isin(held_out_families) & ("train" not in splits)
    photos["family"] = _merge_families(photos, pd.concat([pair_links, *([labelled.links] if labelled else [])]))
    file_splits = pd.concat([file_splits, photos.loc[is_training, ["file"]].assign(split="train")])
    reject_split_overlap(file_splits.merge(photos[["file", "family"]]), "family")

    photos = photos[photos["file"].isin(file_splits["file"])].reset_index(drop=True)
    training_files = file_splits.loc[file_splits["split"] == "train", "file"]
    training_subjects = set(photos.loc[photos["file"].isin(training_files), "subject"])
    links = labelled.links if labelled and "train" not in splits else pair_links
    links = links[links["subject_a"].isin(training_subjects) & links["subject_b"].isin(training_subjects)]
    reason = ExclusionReason.MISSING_FILE.format_message("a listed pair names it")
    missing_rows = [(name, reason) for split in splits.values() for name in split.missing_names]
    missing = pd.DataFrame(missing_rows, columns=["photo", "reason"])
    missing = pd.concat([*([labelled.missing] if labelled else []), missing])
    return PhotoSet(photos, links.reset_index(drop=True), missing, predefined_pairs=pairs)
