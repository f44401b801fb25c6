"""Commands and `dvc repro` in upgraded studies of releases 0.1 and 0.2."""

import json

import pytest

from tests.helpers.releases import FORMAT_VERSIONS, extract_released_study
from tests.helpers.stored_data import decode_stored_file, read_stored_files

pytestmark = pytest.mark.slow


def upgrade_released_study(release, parent_directory):
    study = extract_released_study(release, parent_directory)
    study.run("kinpipe", "init", ".", "--upgrade")
    return study


@pytest.mark.parametrize("release", FORMAT_VERSIONS)
def test_version_option_names_the_release_of_the_study(release, tmp_path):
    assert f"made by kinpipe {release}" in extract_released_study(release, tmp_path).run("kinpipe", "--version")


def test_study_of_release_0_2_reproduces_its_results(tmp_path):
    study = upgrade_released_study("0.2.0", tmp_path)
    expected = study.read_json("metrics/auc.json")
    study.run("dvc", "repro")
    actual = study.read_json("metrics/auc.json")
    assert actual["counts"] == expected["counts"]
    assert actual["mean"] == pytest.approx(expected["mean"], abs=0.05)
    assert json.loads(study.run("kinpipe", "compare", "--json"))["outdated"] == {}


def test_study_of_release_0_1_runs(tmp_path):
    extract_released_study("0.2.0", tmp_path / "other")  # For its data set.
    study = upgrade_released_study("0.1.0", tmp_path)
    study.set_params(data={"root": "../other/signals"})
    assert "Selected 12 videos" in study.run("dvc", "repro", "select")


def test_forget_erases_the_outputs_of_release_0_1(tmp_path):
    study = upgrade_released_study("0.1.0", tmp_path)
    study.run("kinpipe", "forget", "0a", "--dataset", "videos", "--yes")
    assert len(list((study.directory / "data/traces").iterdir())) == 1  # Of two.
    assert list(study.directory.glob("data/models/*.safetensors")) == []
    files = read_stored_files(study)
    assert [path for path, data in files.items() if "0a.mp4" in decode_stored_file(path, data)] == []
