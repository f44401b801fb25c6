"""Decimal points, decimal commas and minus signs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe.datasets.decimals import parse_decimal, parse_decimals


@given(st.integers(-(10**9), 10**9), st.sampled_from(".,"), st.sampled_from("-\N{MINUS SIGN}"))
def test_notation_does_not_change_value(thousandths, separator, minus_sign):
    text = f"{thousandths / 1000:.3f}".replace(".", separator).replace("-", minus_sign)
    assert parse_decimal(text) == thousandths / 1000
    assert parse_decimals(pd.Series([text])).tolist() == [thousandths / 1000]


@pytest.mark.parametrize("text", ["", "old", "1,2,3", "1,000.5"])
def test_non_numeric_text_is_nan(text):
    assert np.isnan(parse_decimal(text))
    assert parse_decimals(pd.Series([text, None])).isna().all()
