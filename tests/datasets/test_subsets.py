"""Subsets of a data set, selected by label."""

import pytest

from kinpipe.datasets.manifest import NOT_CHOSEN_REASON, list_videos
from kinpipe.datasets.subsets import parse_label_filter
from kinpipe.runtime.errors import KinpipeError

VIDEOS_CSV = """video,subject,gender,age,Smile type,take
a1.mp4,a,f,50,Posed,1
a2.mp4,a,,50,spontaneous,2
b1.mp4,b,f,20,posed ,01
b2.mp4,b,f,20,Spontaneous,2.0
c1.mp4,c,m,12,posed,1
c2.mp4,c,m,12,n/a,2
"""


@pytest.fixture
def list_subset(tmp_path):
    (tmp_path / "videos.csv").write_text(VIDEOS_CSV)
    (tmp_path / "kinship.csv").write_text("subject_a,subject_b,relation,at home\na,b,M-D,FALSE\na,c,M-S,TRUE\n")
    for line in VIDEOS_CSV.split("\n")[1:-1]:
        (tmp_path / line[:6]).write_text(line)
    return lambda where: list_videos(tmp_path, parse_label_filter(where))[0]


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ({"smile_type": "spontaneous"}, "a2 b2"),
        ({"Smile type": ["POSED", "spontaneous"]}, "a1 a2 b1 b2 c1"),
        ({"take": 1}, "a1 b1 c1"),
        ({"take": "2", "age": {"min": 20}}, "a2 b2"),
        ({"gender": "female"}, "a1 a2 b1 b2"),
        ({"at_home": True}, "a1 a2 c1 c2"),
    ],
)
def test_label_filter_selects_videos(where, names, list_subset):
    videos = list_subset(where).table
    assert videos.loc[videos["reason"] == "", "video"].tolist() == [f"{name}.mp4" for name in names.split()]


def test_subset_is_described_and_marks_the_other_videos(list_subset):
    subset = list_subset({"take": 2, "age": {"max": 60}})
    assert subset.provenance.subset == "take 2, age at most 60"
    assert subset.table["reason"][0] == NOT_CHOSEN_REASON


def test_subset_has_its_own_dataset_id(list_subset):
    assert list_subset({"take": 2, "age": {"max": 60}}).provenance.dataset_id != list_subset({}).provenance.dataset_id


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"smile": "posed"}, "Did you mean 'Smile type'"),
        ({"smile_type": "spontanous"}, "Did you mean 'spontaneous'"),
        ({"smile_type": {"min": 1}}, "is a range, but that column holds 'Posed'"),
        ({"age": {"max": 15}}, "No kin pair is left"),
        ({"age": {"minimum": 15}}, "data.where.age"),
    ],
)
def test_invalid_label_filter_is_rejected(where, message, list_subset):
    with pytest.raises(KinpipeError, match=message):
        list_subset(where)
