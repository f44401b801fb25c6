"""Parses numbers as spreadsheets save them, with a decimal point or a decimal comma."""

import pandas as pd

from kinpipe.datasets.decimal_notation import TO_ASCII_NOTATION, normalize_decimal


def parse_decimal(text: str) -> float:
    """Return the number in `text`, or NaN if it is not a number."""
    return float(pd.to_numeric(normalize_decimal(text), errors="coerce"))


def parse_decimals(values: pd.Series) -> pd.Series:
    """Return `values` as floats, with NaN for each value that is missing or not a number."""
    return pd.to_numeric(values.astype(str).str.translate(TO_ASCII_NOTATION), errors="coerce").astype(float)
