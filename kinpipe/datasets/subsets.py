"""Selects videos and kinship links by the values of their label columns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX, normalize_header, resolve_column_names
from kinpipe.datasets.decimals import parse_decimals
from kinpipe.datasets.labels import NA_VALUES, SEX_CODES
from kinpipe.datasets.names import casefold_name
from kinpipe.runtime.errors import KinpipeError, format_invalid_choice, suggest_close_match
from kinpipe.runtime.params import parse_params

_FILTERABLE_COLUMNS = ["sex", "age", "visit", "fps"]  # The built-in columns that identify nobody.
_MAX_LISTED_VALUES = 12  # In an error message.


@dataclass(frozen=True)
class Range:
    """A closed interval. A bound of None is unlimited."""

    min: float | None = None
    max: float | None = None


LabelFilter = dict[str, list[str] | Range]  # The accepted values of each label column.


def parse_label_filter(section: dict[str, Any]) -> LabelFilter:
    """Return the label filter that `section`, the parameter `data.where`, describes."""
    conditions: LabelFilter = {}
    for name, condition in section.items():
        if isinstance(condition, dict):
            conditions[name] = parse_params(Range, condition, f"data.where.{name}")
        else:
            values = condition if isinstance(condition, list) else [condition]
            conditions[name] = normalize_values(pd.Series(map(str, values))).tolist()
    return conditions


def find_label_column(name: str, param: str, *tables: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the first of `tables` that has a label column, and that column with NaN for values such as "n/a".

    Args:
        name: The column's name or alias, in any letter case.
        param: The parameter that gave `name`, for the error message.
        *tables: The tables to search.
    """
    display_names = {
        column: column.removeprefix(EXTRA_COLUMN_PREFIX)
        for table in tables
        for column in table
        if column in _FILTERABLE_COLUMNS or column.startswith(EXTRA_COLUMN_PREFIX)
    }
    keys = {normalize_header(name), normalize_header(resolve_column_names([name], _FILTERABLE_COLUMNS)[0])}
    matches = (column for column in display_names if keys & {*map(normalize_header, (column, display_names[column]))})
    if (column := next(matches, None)) is None:
        raise KinpipeError(format_invalid_choice(f"A column in {param}", name, dict.fromkeys(display_names.values())))
    table = next(table for table in tables if column in table)
    values = table[column]
    return table, values.mask(values.map(lambda cell: casefold_name(str(cell)) in NA_VALUES - {"none"}))


def normalize_values(values: pd.Series) -> pd.Series:
    """Return `values` as canonical strings, so that "Yes" equals "yes", and "01" equals "1.0"."""
    texts = values.map(lambda cell: casefold_name(str(cell)), na_action="ignore").astype(object)
    numbers = parse_decimals(values)
    return texts.mask(numbers.notna(), numbers.map("{:.15g}".format))


def _match_range(name: str, values: pd.Series, bounds: Range) -> pd.Series:
    numbers = parse_decimals(values)
    if len(non_numeric := values[values.notna() & numbers.isna()]):
        raise KinpipeError(f"data.where.{name} is a range, but that column holds {non_numeric.iloc[0]!r}.")
    lower_bound = -float("inf") if bounds.min is None else bounds.min
    upper_bound = float("inf") if bounds.max is None else bounds.max
    return numbers.between(lower_bound, upper_bound)


def _match_values(name: str, values: pd.Series, requested_values: list[str]) -> pd.Series:
    normalized_values = normalize_values(values)
    present_values = sorted(set(normalized_values.dropna()))
    if values.name == "sex":
        requested_values = [SEX_CODES.get(value, value) for value in requested_values]
    if absent_values := [value for value in requested_values if value not in present_values]:
        examples = ", ".join(present_values[:_MAX_LISTED_VALUES]) or "nothing"
        hint = suggest_close_match(absent_values[0], present_values)
        raise KinpipeError(f"data.where.{name} is {absent_values[0]!r}, but the labels have {examples}.{hint}")
    return normalized_values.isin(requested_values)


def select_subset(where: LabelFilter, videos: pd.DataFrame, links: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return boolean masks of the `videos` and `links` that meet every condition. A missing label meets none."""
    video_mask, link_mask = pd.Series(True, videos.index), pd.Series(True, links.index)
    for name, condition in where.items():
        table, values = find_label_column(name, "data.where", videos, links)
        if isinstance(condition, Range):
            matches = _match_range(name, values, condition)
        else:
            matches = _match_values(name, values, condition)
        if table is videos:
            video_mask &= matches
        else:
            link_mask &= matches
    return video_mask, link_mask


def format_label_filter(where: LabelFilter) -> str:
    """Return `where` as text, such as "age at least 18, smile posed"."""
    phrases = []
    for name, condition in where.items():
        if isinstance(condition, Range):
            bounds = (("at least", condition.min), ("at most", condition.max))
            phrases += [f"{name} {comparison} {bound:g}" for comparison, bound in bounds if bound is not None]
        else:
            phrases.append(f"{name} {' or '.join(condition)}")
    return ", ".join(phrases)
