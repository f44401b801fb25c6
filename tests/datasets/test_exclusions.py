"""Exclusion reason codes."""

import re
from pathlib import Path

import pytest

from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code


@pytest.mark.parametrize("reason", ExclusionReason)
def test_code_is_recovered_from_message_with_colons(reason):
    assert get_reason_code(reason.format_message("a.csv: row 2")) == reason


def test_usable_sample_has_empty_code():
    assert get_reason_code("") == ""


def test_documented_codes_are_defined():
    manual = "\n".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    (table,) = [block for block in manual.split("\n\n") if "\n| `no kin` |" in block]
    documented_codes = {code for row in table.splitlines() for code in re.findall("`(.+?)`", row.split("|")[1])}
    assert documented_codes - set(ExclusionReason) == set()
