"""Reads kinship links, and validates them against each other and against the subjects' sex and age."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from kinpipe.datasets.columns import select_extra_cells
from kinpipe.datasets.names import NameResolver
from kinpipe.datasets.relations import OTHER, RELATIONS, Role, find_relation, parse_roles
from kinpipe.datasets.sheets import Row
from kinpipe.runtime.errors import suggest_close_match

PARENT_ROLES = {"F-S": "father", "F-D": "father", "M-S": "mother", "M-D": "mother"}


class _Link(NamedTuple):
    subject_a: str
    subject_b: str
    relation: str


class _InvalidLinkError(Exception):
    """A relation contradicts, or needs more of, the subjects' labels."""


class _Demographics:
    """The sex and ages of each subject, as far as the labels give them."""

    def __init__(self, files: pd.DataFrame) -> None:
        self.sexes = files.groupby("subject")["sex"].first().dropna().to_dict()
        self._mean_ages = files.groupby("subject")["age"].mean().to_dict()
        self._ages_by_visit: dict[str, dict[str, float]] = defaultdict(dict)
        for subject, visit, age in files[["subject", "visit", "age"]].dropna().itertuples(index=False):
            self._ages_by_visit[subject][visit] = age

    def find_sex_mismatch(self, subjects: list[str], roles: list[Role]) -> str | None:
        """Return the first of `subjects` whose sex contradicts their role."""
        for subject, role in zip(subjects, roles, strict=True):
            if role.sex and self.sexes.get(subject, role.sex) != role.sex:
                return subject
        return None

    def is_reversed(self, subjects: list[str], roles: list[Role]) -> bool:
        """Return whether sex, or else age, indicates that `roles` are in the opposite order to `subjects`."""
        if self.find_sex_mismatch(subjects, roles):
            return True
        if self.find_sex_mismatch(subjects, roles[::-1]):
            return False
        age_a, age_b = (self._mean_ages.get(subject, float("nan")) for subject in subjects)
        return {"parent": age_a < age_b, "child": age_a > age_b}.get(roles[0].kind.removeprefix("grand"), False)

    def has_age_conflict(self, parent: str, child: str) -> bool:
        """Return whether `parent` is no older than `child` at one visit. Ages at different visits are incomparable."""
        parent_ages, child_ages = self._ages_by_visit[parent], self._ages_by_visit[child]
        return any(parent_ages[visit] <= child_ages[visit] for visit in parent_ages.keys() & child_ages.keys())


def _build_link(subjects: list[str], roles: list[Role], demographics: _Demographics, is_ordered: bool) -> _Link:
    """Return the link in canonical order and spelling, or raise `_InvalidLinkError`."""
    # "S-B" often names the type of pair, regardless of the subjects' order.
    if (not is_ordered or roles[0].kind not in ("parent", "child")) and demographics.is_reversed(subjects, roles):
        roles = roles[::-1]
    if subject := demographics.find_sex_mismatch(subjects, roles):
        raise _InvalidLinkError(
            f"is invalid, since the sex of {subject!r} is {demographics.sexes[subject]!r}. "
            "List the roles in the subjects' order."
        )
    roles = [
        Role(role.kind, role.sex or demographics.sexes.get(name)) for role, name in zip(roles, subjects, strict=True)
    ]
    match = find_relation(*roles)
    if match is None and roles[0].kind.startswith("grand"):  # Not scored, but it still joins a family.
        match = OTHER, False
    if match is None:
        raise _InvalidLinkError("needs the sex of both subjects. Fill in the column sex, or name the roles.")
    relation, is_reversed = match
    a, b = sorted(subjects) if relation in ("B-B", "S-S", OTHER) else subjects[:: -1 if is_reversed else 1]
    if relation in PARENT_ROLES and demographics.has_age_conflict(a, b):
        raise _InvalidLinkError(f"is invalid, since at one visit the parent, {a!r}, is no older than the child.")
    return _Link(a, b, relation)


def _parse_link_row(row: Row, resolver: NameResolver, problems: list[str]) -> tuple[list[str], list[Role]] | None:
    """Return the two subjects and the two roles of `row`, or None after appending to `problems`."""
    initial_problem_count = len(problems)
    subjects = []
    for name in (row.cells["subject_a"], row.cells["subject_b"]):
        if subject := resolver.resolve(name):
            subjects.append(subject)
        else:
            hint = resolver.suggest_match(name)
            problems.append(f"{row.where}: subject {name!r} is missing: no file is listed for it.{hint}")
    relation_text = row.cells["relation"]
    if (roles := parse_roles(relation_text)) is None:
        problems.append(
            f"{row.where}: the relation {relation_text!r} is unknown. Write one of {', '.join(RELATIONS)}, "
            f"or two roles such as father-son or grandmother-grandson.{suggest_close_match(relation_text, RELATIONS)}"
        )
    elif len(subjects) == 2 and subjects[0] == subjects[1]:
        problems.append(f"{row.where}: {subjects[0]!r} is listed as kin to themselves.")
    return (subjects, list(roles)) if roles and len(problems) == initial_problem_count else None


def _check_unique_parents(links: Iterable[tuple[_Link, Row]], problems: list[str]) -> None:
    parents: dict[tuple[str, str], tuple[str, Row]] = {}
    for (parent, child, relation), row in links:
        if role := PARENT_ROLES.get(relation):
            first_parent, first_row = parents.setdefault((child, role), (parent, row))
            if first_parent != parent:
                problems.append(
                    f"{row.where}: {child!r} has two {role}s, {parent!r} and {first_parent!r} ({first_row.where}). "
                    f"Write step{role} for a non-biological parent."
                )


def read_links(
    rows: list[Row], subjects: Iterable[str], files: pd.DataFrame, problems: list[str], ordered: bool = True
) -> pd.DataFrame:
    """Validate the rows that link two subjects, and return them as `Labels.links`, sorted and without repeats.

    Args:
        rows: Each has the cells `subject_a`, `subject_b` and `relation`.
        subjects: The valid subject names.
        files: The result of `read_files`, which gives each subject's sex and age.
        problems: Receives one message for each error.
        ordered: Whether a relation lists its roles in the subjects' order. If not, sex and age assign the roles.
    """
    resolver = NameResolver(subjects)
    demographics = _Demographics(files)
    links: dict[frozenset[str], tuple[_Link, Row]] = {}
    for row in rows:
        if (parsed_row := _parse_link_row(row, resolver, problems)) is None:
            continue
        linked_subjects, roles = parsed_row
        try:
            link = _build_link(linked_subjects, roles, demographics, ordered)
        except _InvalidLinkError as error:
            problems.append(f"{row.where}: {row.cells['relation']!r} {error}")
            continue
        first_link, first_row = links.setdefault(frozenset(linked_subjects), (link, row))
        if first_link != link:
            problems.append(
                f"{row.where}: {link.subject_a!r} and {link.subject_b!r} are listed with two relations; "
                f"the other is in {first_row.where}."
            )
    _check_unique_parents(links.values(), problems)
    sorted_links = sorted(links.values(), key=lambda link_and_row: link_and_row[0])
    table = pd.DataFrame([link for link, _ in sorted_links], columns=_Link._fields)
    return table.join(pd.DataFrame([select_extra_cells(row.cells) for _, row in sorted_links]))
