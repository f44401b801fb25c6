"""Identification of a participant whose name occurs in two data sets."""

import pandas as pd
import pytest

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import write_table
from kinpipe.study.erasure.outputs import recognise_output
from kinpipe.study.erasure.participant import identify_participant


@pytest.fixture
def outputs(tmp_path):
    """Return the manifests of two versions of one data set, and that of an unrelated one."""
    for dataset_id, clips in {"first": "ab", "first-extended": "abc", "second": "xy"}.items():
        manifest = pd.DataFrame({"video": list(clips), "subject": list("121")[: len(clips)], "clip": list(clips)})
        write_table(manifest, tmp_path / dataset_id, {"dataset": "videos", "dataset_id": dataset_id})
    return list(map(recognise_output, tmp_path.iterdir()))


def test_ambiguous_subject_requires_dataset_option(outputs):
    with pytest.raises(KinpipeError, match="--dataset"):
        identify_participant("1", None, outputs)


@pytest.mark.parametrize(("dataset_id", "expected_sources"), [("first", {"a", "c"}), ("second", {"x"})])
def test_dataset_id_selects_all_versions_of_one_dataset(dataset_id, expected_sources, outputs):
    assert identify_participant("1", dataset_id, outputs).sources == expected_sources
