"""Parsing and validation of videos.csv and kinship.csv, as spreadsheet programs save them."""

import unicodedata

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kinpipe.datasets.labels import collect_label_warnings
from kinpipe.datasets.manifest import read_videos
from kinpipe.runtime.errors import KinpipeError

VIDEOS = """video,subject,sex,age
clips/a.mp4,007,m,50
clips/Zoë b.MP4,Zoë,f,20
clips/c.mp4,NA,m,18
clips/d.mp4,None,f,80
clips/e.mp4,7,m,
"""
KINSHIP = """subject_a,subject_b,relation
007,Zoë,F-D
007,NA,F-S
Zoë,NA,S-B
None,NA,grandmother-grandson
"""


@pytest.fixture
def read_labels(tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("a.mp4", "Zoë b.MP4", "c.mp4", "d.mp4", "e.mp4", ".DS_Store", "._a.mp4"):
        (tmp_path / "clips" / name).write_text(name)

    def read_labels(videos=VIDEOS, kinship=KINSHIP, encoding="utf-8"):
        (tmp_path / "videos.csv").write_bytes(videos.encode(encoding))
        (tmp_path / "kinship.csv").write_bytes(kinship.encode(encoding))
        return read_videos(tmp_path)

    return read_labels


def test_scored_links_are_sorted(read_labels):
    _, links = read_labels()
    assert links.to_numpy().tolist() == [["007", "NA", "F-S"], ["007", "Zoë", "F-D"], ["Zoë", "NA", "S-B"]]


def test_subject_names_are_compared_as_text(read_labels):
    family_ids = read_labels()[0].set_index("subject")["family"]
    assert family_ids["007"] == family_ids["None"]
    assert family_ids["007"] != family_ids["7"]


def test_subjects_without_scored_link_are_excluded(read_labels):
    videos, _ = read_labels()
    assert videos.loc[videos["reason"] != "", "subject"].tolist() == ["None", "7"]


FORMAT_VARIANTS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "header case": lambda text: text.replace("subject_", "Subject ").replace("video,", "VIDEO,").replace("sex", "Sex"),
    "value case": lambda text: text.replace("F-", "f-").replace(",m,", ",Male,").replace("clips/a.mp4", "Clips/A.MP4"),
    "spaces": lambda text: text.replace(",", " ,\xa0"),
    "quotes": lambda text: "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in text.splitlines()),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "empty columns": lambda text: "\n".join(f",{line},," for line in text.splitlines()),
    "title": lambda text: "Study of pulses; spring, 2026\n\n" + text,
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "backslashes": lambda text: text.replace("clips/", ".\\clips\\"),
    "concatenated twice": lambda text: text + text,
    "column aliases": lambda text: text.replace(
        "video,subject,sex,age", "File name,Participant ID,gender,Age (years)"
    ).replace("subject_a,subject_b,relation", "Person 1,Person 2,Relationship"),
    "decimal comma": lambda text: text.replace(",", ";").replace(";50", ";50,0"),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variant_gives_same_labels(variant, read_labels):
    for expected, actual in zip(
        read_labels(), read_labels(FORMAT_VARIANTS[variant](VIDEOS), FORMAT_VARIANTS[variant](KINSHIP)), strict=True
    ):
        pd.testing.assert_frame_equal(expected, actual)


@pytest.mark.parametrize(
    ("row", "link"),
    [
        *(
            (f"007,NA,{text}", ["007", "NA", "F-S"])
            for text in ("father-son", '"Father, Son"', "FS", "F\u2013S", "FatherSon", "parent/child")
        ),
        *((f"NA,007,{text}", ["007", "NA", "F-S"]) for text in ("son-father", "S-F")),
        *((row, ["Zoë", "NA", "S-B"]) for row in ("NA,Zoë,B-S", "NA,Zoë,S-B", "NA,ZOË,siblings")),
        ("Zoë,None,sisters", ["None", "Zoë", "S-S"]),
        ("NA,None,S-M", ["None", "NA", "M-S"]),
    ],
)
def test_relation_spelling_is_normalized(row, link, read_labels):
    assert read_labels(kinship=f"subject_a,subject_b,relation\n{row}\n")[1].to_numpy().tolist() == [link]


@pytest.mark.parametrize(
    "relation", ["half-brothers", "uncle-nephew", "cousins", "grandfather-grandson", "stepfather-son"]
)
def test_unscored_relation_joins_families(relation, read_labels):
    videos, links = read_labels(kinship=f"{KINSHIP}7,NA,{relation}\n")
    assert videos["family"].nunique() == 1
    assert len(links) == 3


@pytest.mark.parametrize("column", ["family", "household", "family_id", "Family No."])
def test_family_id_joins_unlinked_subjects(column, read_labels):
    videos, _ = read_labels(
        VIDEOS.replace("age\n", f"age,{column}\n").replace("50\n", "50,Lee\n").replace("m,\n", "m,,LEE\n")
    )
    assert videos["family"].nunique() == 1


def test_conflicting_family_ids_report_both_rows(read_labels):
    with pytest.raises(KinpipeError, match=r"row 3: subject '1' has another family, 'Kim', than in videos.csv, row 2"):
        read_labels("video,subject,family\nclips/a.mp4,1,Lee\nclips/c.mp4,1,Kim\n", "subject_a,subject_b,relation\n")


def test_unrecognised_columns_are_kept_with_one_warning(read_labels):
    videos, links = read_labels(VIDEOS.replace("age\n", "age,Smile,Age (months)\n").replace("50\n", "50,posed,600\n"))
    assert videos.set_index("subject").loc["007", ["label.Smile", "age"]].tolist() == ["posed", 50]
    assert [warning.partition(": ")[2] for warning in collect_label_warnings(videos, links)] == ["Smile, Age (months)."]


YOUNG_PARENT_VIDEOS = VIDEOS.replace("007,m,50", "007,m,19")


def test_parent_younger_than_child_is_accepted_with_warning(read_labels):
    videos, links = read_labels(YOUNG_PARENT_VIDEOS)
    assert links.equals(read_labels()[1])
    (warning,) = collect_label_warnings(videos, links)
    assert "'007'" in warning
    assert "'Zoë'" in warning


def test_parent_younger_than_child_at_one_visit_is_rejected(read_labels):
    videos_csv = YOUNG_PARENT_VIDEOS.replace("age\n", "age,visit\n").replace("19\n", "19,May\n")
    with pytest.raises(KinpipeError, match=r"row 2.*no older"):
        read_labels(videos_csv.replace("20\n", "20,May\n"))


@pytest.mark.parametrize("name", ["videos", "kinship"])
def test_workbook_is_rejected_with_conversion_advice(name, read_labels, tmp_path):
    read_labels()
    (tmp_path / f"{name}.csv").rename(tmp_path / f"{name}.XLSX")
    with pytest.raises(KinpipeError, match=rf"{name}\.XLSX.*CSV UTF-8"):
        read_videos(tmp_path)


TOKENS = ["", "..", "1e999", "inf", "\u00b2", ",fps", ",face", ",visit", ",family", "F-S", "clips", "x" * 300]
FRAGMENTS = st.sampled_from([*',;"\n\r\t\0/\\-', *TOKENS]) | st.text(max_size=2)
EDITS = st.lists(st.tuples(st.integers(0, 150), FRAGMENTS, st.integers(0, 12)), max_size=4)


def apply_edits(text, edits):
    for start, replacement, length in edits:
        text = text[:start] + replacement + text[start + length :]
    return text


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(EDITS, EDITS)
def test_random_edit_gives_consistent_labels_or_user_error(read_labels, video_edits, kinship_edits):
    try:
        videos, links = read_labels(apply_edits(VIDEOS, video_edits), apply_edits(KINSHIP, kinship_edits))
    except KinpipeError as error:
        assert ".csv" in str(error)
    else:
        family = videos.set_index("subject")["family"].to_dict()
        assert links["subject_a"].map(family).tolist() == links["subject_b"].map(family).tolist()
        assert all(warning.endswith(".") for warning in collect_label_warnings(videos, links))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_encoding_is_rejected(encoding, read_labels):
    with pytest.raises(KinpipeError, match=r"videos\.csv.*CSV UTF-8"):
        read_labels(encoding=encoding)


def test_all_errors_are_reported_together_with_file_and_row(read_labels, tmp_path):
    (tmp_path / "clips/copy.mp4").write_text("a.mp4")
    videos = VIDEOS + "clips/copy.mp4,X,m,1\nclips/gone.mp4,Y,m,1\n../outside.mp4,Z,m,1\nclips/e.mp4,7,f,old\n"
    kinship = KINSHIP + "NA,007,B-B\nNA,NA,B-B\n07,NA,F-S\n7,NA,friend\nZoë,X,F-S\nX,NA,F-S\nX,,F-S\n"
    with pytest.raises(KinpipeError) as error_info:
        read_labels(videos, kinship)
    lines = str(error_info.value).splitlines()[1:]
    expected = [
        ("videos.csv, row 7", "same bytes"),
        ("videos.csv, row 8", "missing"),
        ("videos.csv, row 9", "missing"),
        ("videos.csv, row 10", "another sex"),
        ("videos.csv, row 10", "age must"),
        ("kinship.csv, row 6", "two relations"),
        ("kinship.csv, row 7", "themselves"),
        ("kinship.csv, row 8", "Did you mean '007'"),
        ("kinship.csv, row 9", "unknown"),
        ("kinship.csv, row 10", "sex of 'Zoë'"),
        ("kinship.csv, row 11", "two fathers, 'X' and '007' (kinship.csv, row 3)"),
        ("kinship.csv, row 12", "subject_b must"),
    ]
    assert len(lines) == len(expected)
    for location, phrase in expected:
        assert phrase in "\n".join(line for line in lines if f"{location}:" in line)


def test_misspelt_column_is_named_in_error(read_labels):
    with pytest.raises(KinpipeError, match="subjet"):
        read_labels(VIDEOS.replace("subject", "subjet"))
