"""The layout of the UvA-NEMO Smile Database, with synthetic label files."""

import pytest

from kinpipe.datasets.layouts.uva_nemo import FILE_DETAILS, KINSHIP_LABELS, SUBJECT_DETAILS
from kinpipe.datasets.manifest import read_videos
from kinpipe.runtime.errors import KinpipeError

DEMOGRAPHICS = {"001": "male\t46", "020": "female\t12", "021": "male\t9", "030": "female\t70", "099": "male\t30"}
EXPECTED_LINKS = [["001", "020", "F-D"], ["001", "021", "F-S"], ["020", "021", "S-B"]]


def write_dataset(root, separator=","):
    (root / "videos").mkdir()
    for code in DEMOGRAPHICS:
        (root / f"videos/{code}_deliberate_smile_2.mp4").write_text(code)
    lines_by_filename = {
        FILE_DETAILS: [
            f"{code}_deliberate_smile_2.mp4\t{code}\t{row}\tdeliberate" for code, row in DEMOGRAPHICS.items()
        ],
        SUBJECT_DETAILS: [f"{code}\t{row}" for code, row in DEMOGRAPHICS.items()],
        KINSHIP_LABELS: [
            f"001{separator}020\tfather,daughter",
            f"021{separator}001\tson,father",
            f"021{separator}020\tbrother,sister",
            f"030{separator}020\tgrandmother,granddaughter",
        ],
    }
    for filename, lines in lines_by_filename.items():
        (root / filename).write_text("\r\n".join(["A title", "1240 videos, 400 subjects", "", "code\tgender", *lines]))
    return root


@pytest.mark.parametrize("separator", [",", "-", " ", "\t", "_"])
def test_labels_are_read_with_any_subject_separator(separator, tmp_path):
    videos, links = read_videos(write_dataset(tmp_path, separator))
    assert links.to_numpy().tolist() == EXPECTED_LINKS
    assert videos["family"].tolist() == [0, 0, 0, 0, 1]
    assert (videos["reason"] == "").tolist() == [True, True, True, False, False]


def test_smile_type_is_a_label_column(tmp_path):
    videos, _ = read_videos(write_dataset(tmp_path))
    assert set(videos["label.smile"]) == {"deliberate"}


def test_sex_and_age_assign_unordered_roles(tmp_path):
    rows = "020,001\tfather,daughter\n021,001\tfather,son\n020,021\tbrother,sister"
    (write_dataset(tmp_path) / KINSHIP_LABELS).write_text(rows)
    assert read_videos(tmp_path)[1].to_numpy().tolist() == EXPECTED_LINKS


def test_role_that_contradicts_sex_is_rejected(tmp_path):
    (write_dataset(tmp_path) / KINSHIP_LABELS).write_text("021,001\tfather,daughter\n")
    with pytest.raises(KinpipeError, match=r"Kinship_Labels\.txt, row 1.*sex"):
        read_videos(tmp_path)
