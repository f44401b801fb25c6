"""Labels, line formats and paths in a list of pairs, and the table that `kinpipe score` writes from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe.datasets.pair_lists import PathResolver, read_pair_list
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import format_csv


@pytest.fixture(scope="module")
def read_list(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "list.csv"

    def write_and_read(text):
        path.write_text(text)
        return read_pair_list(path)

    return write_and_read


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("label", "expected"),
    [("0E+00", False), ("1.00E+00", True), ("1,00", True), ("+1", True), ("-1.0", False), ("'-1", False), ("Y", True)],
)
@pytest.mark.parametrize("header", ["a;b;kin\n", ""])
def test_label_notations(header, label, expected, read_list):
    assert read_list(f"{header}x.jpg;y.jpg;{label}\n").pairs["kin"].tolist() == [expected]


@pytest.mark.parametrize("label", ["2", "0.5", "inf", "#DIV/0!"])
@pytest.mark.parametrize("template", ["a,b,kin\nx.jpg,y.jpg,{}", "VAL,{},x.jpg,y.jpg", "x.jpg y.jpg fs {}"])
def test_other_values_are_not_labels(template, label, read_list):
    with pytest.raises(KinpipeError, match=f"kin must be 1 or 0, or empty; got '{label}'"):
        read_list(template.format(label))


def test_rfiw_lines_with_split_and_label_first(read_list):
    pairs = read_list("VAL,1,a.jpg,b.jpg\nTRAIN,0,c.jpg,d.jpg").pairs
    assert pairs[["a", "b", "kin"]].to_numpy().tolist() == [["a.jpg", "b.jpg", True], ["c.jpg", "d.jpg", False]]


def test_rfiw_table_of_triples(read_list):
    pairs = read_list("index,father_img,mother_img,child_img,label\n0,f.jpg,m.jpg,c.jpg,1\n").pairs
    assert pairs[["a", "other_parent", "b", "kin"]].to_numpy().tolist() == [["f.jpg", "m.jpg", "c.jpg", True]]


def test_quoted_paths_without_header(read_list):
    assert read_list('"a 1.jpg","b, 2.jpg",1').pairs[["a", "b"]].to_numpy().tolist() == [["a 1.jpg", "b, 2.jpg"]]


def test_semicolon_in_a_path_is_not_the_delimiter(read_list):
    assert read_list("a;1.jpg,b.jpg,1").pairs[["a", "b"]].to_numpy().tolist() == [["a;1.jpg", "b.jpg"]]


def test_line_with_two_labels_is_rejected(read_list):
    with pytest.raises(KinpipeError, match="row 1: expected two or three paths"):
        read_list("VAL,1,a.jpg,b.jpg,0")


def test_empty_unnamed_and_repeated_columns_are_kept(read_list):
    text = ",a,kin,b,note,note,empty\n0,x.jpg,,y.jpg,first,second,\n1,x.jpg,-1,z.jpg,,-0.5,\n"
    assert format_csv(read_list(text).raw_table) == text


@given(st.text("=+-@a1", min_size=1, max_size=4), st.sampled_from(["1", "-1", "-", "0"]))
def test_written_list_reads_back_unchanged(read_list, stem, label):
    original = read_list(f"a,b,kin,note\n{stem}.jpg,y.jpg,{label},{stem}\n")
    restored = read_list(format_csv(original.raw_table))
    assert restored.pairs.equals(original.pairs)
    assert np.array_equal(restored.raw_table, original.raw_table)


@pytest.mark.parametrize(
    ("root", "existing", "listed"),
    [
        (".", "a.csv", "visit2/anna/a.csv"),
        (".", "anna/a.csv", "visit2/anna/a.csv"),
        ("visit1/anna", "a.csv", "visit2/anna/a.csv"),
        (".", "visit1/anna/left/a.csv", "visit2/anna/left/a.csv"),
        (".", "anna/left/a.csv", "visit2/anna/left/a.csv"),
        (".", "P00001_face0.jpg", "F0001/MID1/P00001_face0.jpg"),
    ],
)
def test_missing_file_is_not_replaced_by_another_of_its_name(root, existing, listed, tmp_path):
    create_files(tmp_path / root, existing)
    assert PathResolver(tmp_path / root).resolve(listed) is None


@pytest.mark.parametrize(
    ("root", "existing", "listed"),
    [
        ("valdata", "val_1.jpg", "valdata/val_1.jpg"),
        ("study", "anna/a.csv", "D:\\data\\study\\anna\\a.csv"),
        ("test-faces", "face1.jpg", "./Test/test-faces/face1.jpg"),
        ("photos", "F0001/MID1/P1.jpg", "./Validation/val-faces/F0001/MID1/P1.jpg"),
        (".", "visit1/anna/a.csv", "anna/a.csv"),
    ],
)
def test_relocated_file_is_found(root, existing, listed, tmp_path):
    create_files(tmp_path / root, existing)
    assert PathResolver(tmp_path / root).resolve(listed) == tmp_path / root / existing
