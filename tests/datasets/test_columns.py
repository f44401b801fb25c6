"""Header detection."""

import pytest

from kinpipe.datasets.columns import WHITESPACE_DELIMITER, Header, find_header
from kinpipe.datasets.sheets import read_sheet


def count_known_names(names):
    return len({"time", "pulse"} & set(names))


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_header_outscores_title_with_one_known_name(delimiter):
    lines = ["pulse\n", f"time{delimiter}pulse\n", f"0{delimiter}1\n"]
    assert find_header(lines, count_known_names) == Header(1, delimiter, ["time", "pulse"])


def test_search_stops_at_target_score():
    assert find_header(["pulse\n", "time,pulse\n"], count_known_names, target_score=1).line_index == 0


def test_lines_without_known_names_have_no_header():
    assert find_header(["a,b\n", "\n"], count_known_names) is None


def test_whitespace_header_needs_numbers_below_it():
    lines = ["time pulse\n", "device 7\n", "# time pulse\n", "0 1.5\n"]
    assert find_header(lines, count_known_names, delimiters=[WHITESPACE_DELIMITER]).line_index == 2


def test_line_breaks_in_quoted_cells_do_not_shift_row_numbers(tmp_path):
    (tmp_path / "a.csv").write_text('"Two-line\ntitle"\n"Age\n(years)",subject\n30,anna\n')
    (row,) = read_sheet(tmp_path / "a.csv", ["subject"], ["age"], [])
    assert row.where == "a.csv, row 3"
    assert row.cells == {"age": "30", "subject": "anna"}
