"""The FIW layout as it is distributed, and relations in photo data sets."""

import pytest

from kinpipe.datasets.photos import PHOTO_LAYOUTS, read_photos
from tests.helpers.fiw import MID_CSV, write_families

EXPECTED_LINKS = {"1 3 M-S", "1 4 M-D", "2 3 F-S", "2 4 F-D", "4 3 S-B", "5 1 F-D", "5 3 GF-GS", "5 4 GF-GD"}


@pytest.mark.parametrize("directory", ["FIDs", "", "train-faces"])
@pytest.mark.parametrize("sheet", [MID_CSV, MID_CSV.replace("MID", "0").replace(",", "\t")])
def test_original_fiw_layout_is_read(directory, sheet, tmp_path):
    write_families(tmp_path / directory, [7], sheet)
    (tmp_path / directory / "F0007/unrelated_and_nonfaces").mkdir()
    (tmp_path / directory / "F0007/unrelated_and_nonfaces/P00001_face9.jpg").touch()
    photo_set = read_photos(tmp_path)
    assert {f"{a[-1]} {b[-1]} {relation}" for a, b, relation in photo_set.links.to_numpy()} == EXPECTED_LINKS
    assert len(photo_set.photos) == 10
    assert photo_set.photos["family"].nunique() == 1
    assert photo_set.photos["source"].nunique() == 2


def test_registered_layout_takes_precedence_over_fiw_directory_names(tmp_path, monkeypatch):
    write_families(tmp_path, [1], None)
    (tmp_path / "mine.txt").touch()
    monkeypatch.setitem(PHOTO_LAYOUTS, "mine.txt", lambda root: root.name)
    assert read_photos(tmp_path) == tmp_path.name


def test_link_with_unknown_sex_or_conflicting_codes_is_generic_kin(tmp_path):
    write_families(tmp_path, [1], MID_CSV.replace("c,m", "c,").replace("2,5,0,4,4", "2,5,0,4,2"))
    assert read_photos(tmp_path).links["relation"].value_counts()["kin"] == 5


def test_grandparent_relations_are_read_from_csv_labels(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.jpg").write_text(name)
    (tmp_path / "photos.csv").write_text("photo,subject,sex\na.jpg,a,f\nb.jpg,b,m\nc.jpg,c,\nd.jpg,d,\n")
    links = ["b,a,grandchild-grandparent", "a,c,GM-GD", "a,d,grandparent-grandchild", "c,d,great-grandmother-grandson"]
    (tmp_path / "kinship.csv").write_text("\n".join(["subject_a,subject_b,relation", *links]))
    photo_set = read_photos(tmp_path)
    assert photo_set.links.to_numpy().tolist() == [["a", "b", "GM-GS"], ["a", "c", "GM-GD"]]
    assert photo_set.photos["family"].nunique() == 1
