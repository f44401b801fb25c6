"""Families in the Wild (FIW), in the official and the Kaggle layout. Paths end in F0002/MID1/P00009_face3.jpg."""

import re
from collections.abc import Iterable
from itertools import combinations, permutations
from pathlib import Path, PurePosixPath

import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.labels import SEX_CODES, Labels
from kinpipe.datasets.names import NameResolver, casefold_name, find_file, list_files
from kinpipe.datasets.photo_set import PhotoSet
from kinpipe.datasets.relations import KIN, OTHER, SAME_FAMILY, Role, find_relation
from kinpipe.datasets.sheets import read_sheet
from kinpipe.datasets.suffixes import MEDIA_SUFFIXES
from kinpipe.runtime.errors import KinpipeError, raise_all

KAGGLE_LINKS_FILENAME = "train_relationships.csv"
# The whole data set, a directory of families, or any of RFIW's splits.
FIW_MARKERS = ("FIDs", "F[0-9][0-9][0-9][0-9]", "train-faces*", "val-faces*", "test-faces*")
_MEMBERS_FILENAME = "mid.csv"
_MEMBER_PATH = re.compile(r"(?:.*/)?(F\d{4})/(MID\d+)(?:/.*)?", re.IGNORECASE)
# The roles of the row's member and of the column's member, by their code in mid.csv. No other code is scored.
_ROLE_KINDS = {
    "1": ("child", "parent"),
    "2": ("sibling", "sibling"),
    "3": ("grandchild", "grandparent"),
    "4": ("parent", "child"),
    "6": ("grandparent", "grandchild"),
}
_SPOUSE_CODE = "5"
_NO_RELATION_CODES = {"", "0"}

_Link = tuple[str, str, str]  # subject_a, subject_b, relation.


def parse_member_id(path: str) -> str | None:
    """Return the family and member directories in `path`, such as "F0002/MID1", or None if it has none."""
    match = _MEMBER_PATH.fullmatch(path.replace("\\", "/"))
    return f"{match[1]}/{match[2]}".upper() if match else None


def parse_family_id(path: str) -> str | None:
    """Return the FIW family in `path`, such as "F0002", or None if it has none."""
    member_id = parse_member_id(path)
    return member_id and member_id.partition("/")[0]


def parse_photograph_id(path: str) -> str:
    """Return an id that is equal for face crops of one photograph, as far as their file names show."""
    stem = PurePosixPath(path.replace("\\", "/")).stem
    if family_id := parse_family_id(path):
        return f"{family_id}/{stem.partition('_')[0]}"
    crop_match = re.fullmatch(r"(.+?)[ _.-]*face[ _-]?\d*", casefold_name(stem))
    return crop_match[1] if crop_match else path


def _tabulate_photos(files: Iterable[str]) -> pd.DataFrame:
    """Return a row for each image among `files`, all of which are directly in a member's directory."""
    paths = (path for path in map(PurePosixPath, files) if path.suffix.lower() in MEDIA_SUFFIXES["photos"])
    rows = [
        (str(path), "/".join(path.parts[-3:-1]), path.parts[-3], f"{path.parts[-3]}/{path.stem.partition('_')[0]}")
        for path in paths
    ]
    return pd.DataFrame(rows, columns=["file", "subject", "family", "source"])


def _build_photo_set(files: pd.DataFrame, links: set[_Link], member_directories: set[str], prefix: str) -> PhotoSet:
    """Link all members of a family without `links` as SAME_FAMILY. An OTHER link counts, and is then dropped.

    Members without a photo are reported as missing, with `prefix` before their names.
    """
    linked_families = {a.partition("/")[0] for a, _, _ in links}
    unlinked_members = files[~files["family"].isin(linked_families)].groupby("family")["subject"].unique()
    links = links | {(a, b, SAME_FAMILY) for members in unlinked_members for a, b in combinations(sorted(members), 2)}
    photo_set = PhotoSet.of(Labels(files, pd.DataFrame(sorted(links), columns=["subject_a", "subject_b", "relation"])))
    expected_members = {*photo_set.links["subject_a"], *photo_set.links["subject_b"], *member_directories}
    missing_members = sorted(expected_members - set(files["subject"]))
    reasons = [
        ExclusionReason.EMPTY_DIRECTORY.format_message("it holds no photo")
        if name in member_directories
        else ExclusionReason.MISSING_DIRECTORY.format_message("a kin link names it")
        for name in missing_members
    ]
    photo_set.missing = pd.DataFrame({"photo": [prefix + name for name in missing_members], "reason": reasons})
    return photo_set


def read_kaggle_fiw(root: Path) -> PhotoSet:
    """Read the Kaggle layout in `root`, whose links have no relation type."""
    directory, links_path = find_file(root, "train"), find_file(root, KAGGLE_LINKS_FILENAME)
    if directory is None or links_path is None:
        raise KinpipeError(
            f"{root} needs the directory train beside {KAGGLE_LINKS_FILENAME}. Unpack train.zip into it."
        )
    files = _tabulate_photos(f"{directory.name}/{file}" for file in list_files(directory) if file.count("/") == 2)
    problems: list[str] = []
    resolver = NameResolver(files["subject"])
    links = set()
    for row in read_sheet(links_path, ["p1", "p2"], [], problems):
        names = (row.cells[column].replace("\\", "/") for column in ("p1", "p2"))
        a, b = sorted(resolver.resolve(name) or name for name in names)
        if a == b:
            problems.append(f"{row.where}: {a!r} is listed as kin to themselves.")
        links.add((a, b, KIN))
    raise_all(str(root), problems)
    member_directories = {path.relative_to(directory).as_posix() for path in directory.glob("*/*/")}
    return _build_photo_set(files, links, member_directories, f"{directory.name}/")


def _read_family_links(path: Path, problems: list[str]) -> set[_Link]:
    """Return a link for each two members whom the mid.csv at `path` relates.

    The relation is OTHER if either of their two cells says spouse, or neither has a scored code. It is KIN if a sex is
    missing, or the cells give two different blood relations.
    """
    rows = {
        row.cells["mid"].removesuffix(".0"): row.cells
        for row in read_sheet(path, ["mid"], ["sex", *map(str, range(1, 100))], problems)
    }
    sexes = {number: SEX_CODES.get(casefold_name(cells.get("sex", ""))) for number, cells in rows.items()}
    subjects = {number: f"{path.parent.name}/MID{number}" for number in rows}
    links = set()
    for members in combinations(rows, 2):
        codes = {(a, b): rows[a].get(b, "").removesuffix(".0") for a, b in permutations(members)}
        if set(codes.values()) <= _NO_RELATION_CODES:
            continue
        first, second = sorted(subjects[number] for number in members)
        candidates = set()
        for (a, b), code in codes.items():
            if (kinds := _ROLE_KINDS.get(code)) and _SPOUSE_CODE not in codes.values():
                roles = Role(kinds[0], sexes[a]), Role(kinds[1], sexes[b])
                relation, is_reversed = find_relation(*roles) or (KIN, False)
                ordered = (subjects[b], subjects[a]) if is_reversed else (subjects[a], subjects[b])
                candidates.add((first, second, relation) if relation in ("B-B", "S-S", KIN) else (*ordered, relation))
        links.add(candidates.pop() if len(candidates) == 1 else (first, second, KIN if candidates else OTHER))
    return links


def read_official_fiw(root: Path) -> PhotoSet:
    """Read every family directory below `root` that contains a mid.csv."""
    names = list_files(root)
    table_paths = [PurePosixPath(name) for name in names if casefold_name(name).rpartition("/")[2] == _MEMBERS_FILENAME]
    if not table_paths:
        raise KinpipeError(f"{root} looks like Families in the Wild, but no family directory has {_MEMBERS_FILENAME}.")
    problems: list[str] = []
    links = {link for path in table_paths for link in _read_family_links(root / path, problems)}
    family_ids = pd.Series({str(path.parent): path.parent.name for path in table_paths})  # By directory.
    repeated_ids = family_ids[family_ids.duplicated(keep=False)]
    for _, duplicates in repeated_ids.groupby(repeated_ids):
        problems.append(f"{' and '.join(duplicates.index)} are one family. Keep one.")
    raise_all(str(root), problems)
    member_files = (name for name in names if name.count("/") >= 2 and name.rsplit("/", 2)[0] in family_ids.index)
    return _build_photo_set(_tabulate_photos(filter(parse_member_id, member_files)), links, set(), "")
