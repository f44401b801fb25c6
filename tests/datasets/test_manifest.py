"""The manifest of a video data set."""

import pytest

from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code
from kinpipe.datasets.layouts.common import require_safe_dependency
from kinpipe.datasets.manifest import list_videos
from kinpipe.datasets.subsets import parse_label_filter
from kinpipe.runtime.errors import KinpipeError

VIDEOS_CSV = """video;subject;sex;age;fps;site
a.mp4;anna;f;41,3;30000/1001;x
b.mp4;bert;m;12;29,97;x
copy.mp4;bert;m;12;;x
c.mp4;cleo;f;;;x
d.mp4;dirk;m;;;y
"""


@pytest.fixture
def manifest(tmp_path):
    """Return a manifest with every exclusion reason that labels can cause."""
    for name, content in {"a": "a", "b": "b", "copy": "b", "c": "c", "d": "d"}.items():
        (tmp_path / f"{name}.mp4").write_text(content)
    (tmp_path / "videos.csv").write_text(VIDEOS_CSV)
    (tmp_path / "kinship.csv").write_text("subject_a,subject_b,relation\nanna,bert,M-S\n")
    return list_videos(tmp_path, parse_label_filter({"site": "x"}))[0]


def test_excluded_videos_have_reason_codes(manifest):
    assert manifest.table.set_index("video")["reason"].map(get_reason_code).to_dict() == {
        "a.mp4": "",
        "b.mp4": "",
        "copy.mp4": ExclusionReason.DUPLICATE,
        "c.mp4": ExclusionReason.NO_KIN,
        "d.mp4": ExclusionReason.NOT_CHOSEN,
    }


def test_dataset_id_equals_that_of_release_0_2(manifest):
    """The id hashes column names and reason messages. Stored models and scores refer to it."""
    assert manifest.provenance.dataset_id == "c9532d3aa765"


def test_symbolic_link_to_directory_is_rejected_as_dependency(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "clips")
    with pytest.raises(KinpipeError, match="link to a directory"):
        require_safe_dependency(tmp_path)
