"""Spouses and splits in Families in the Wild in its official layout, and the counts of a photo data set."""

import pytest

from kinpipe.datasets.photos import read_photos
from kinpipe.evaluation.summary import EvaluateParams, compute_auc_metrics
from tests.helpers.fiw import MID_CSV, make_photo_pairs, write_families


@pytest.mark.parametrize(
    "sheet", [MID_CSV.replace("3,1,1,0", "3,1,5,0"), MID_CSV.replace("2,5,0,4,4", "2,5,0,5,4")], ids=["child", "parent"]
)
def test_relation_with_one_spouse_cell_is_not_kin(sheet, tmp_path):
    write_families(tmp_path, [1], sheet)
    links = {frozenset(row) for row in read_photos(tmp_path).links[["subject_a", "subject_b"]].to_numpy()}
    assert {"F0001/MID2", "F0001/MID3"} not in links
    assert len(links) == 7


def test_family_of_spouses_has_no_links(tmp_path):
    write_families(tmp_path, [1], "MID,1,2,Gender\n1,0,5,f\n2,5,0,m\n")
    assert read_photos(tmp_path).links.empty


@pytest.mark.parametrize("directory", ["val-faces", "test-faces", "val-faces-det"])
def test_root_with_one_rfiw_split_is_read(directory, tmp_path):
    write_families(tmp_path / directory, [1])
    assert len(read_photos(tmp_path).links) == 8


def test_kin_pairs_of_photos_are_counted_as_photo_pairs(tmp_path):
    write_families(tmp_path, range(10))
    test_pairs = make_photo_pairs(tmp_path).table.query("split == 'test'").assign(score=0.0)
    # 10 families, 8 links in each, and 2 of a link's 4 photo pairs from different photographs.
    assert compute_auc_metrics(test_pairs, EvaluateParams())["intervals"][0]["pairs"] == 10 * 8 * 2
