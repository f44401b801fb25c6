"""What a study checks before any work, and its first dvc.lock."""

import sys

import pytest
from dvc.repo import Repo

from kinpipe.faces.encoders import DLIB
from kinpipe.runtime import dlib_weights
from kinpipe.runtime.errors import KinpipeError
from kinpipe.study.release import RECORD_FILENAME
from kinpipe.version import VERSION
from stages import _common as stage_common
from stages import fingerprint as fingerprint_stage
from tests.helpers.studies import Study


@pytest.fixture
def new_study(tmp_path, monkeypatch):
    study = Study.create(tmp_path / "study")
    monkeypatch.chdir(study.directory)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    monkeypatch.setattr(stage_common, "read_all_params", lambda: study.params)
    return study


def test_checkout_of_a_new_study_logs_no_warning(new_study, caplog):
    with Repo(str(new_study.directory)) as repo:
        repo.checkout(force=True, allow_missing=True)  # The first step of `dvc exp run`.
    assert caplog.messages == []


def test_stage_refuses_a_data_link_that_leaves_the_study(new_study, tmp_path):
    (new_study.directory / "data").rename(tmp_path / "disk")
    (new_study.directory / "data").symlink_to(tmp_path / "disk")
    with pytest.raises(KinpipeError, match="dvc cache dir"):
        stage_common.run_stage(lambda: None)


def test_first_stage_fails_without_dlibs_recognition_weights(new_study, tmp_path, monkeypatch):
    def fail_download(*arguments, **options):
        raise OSError

    new_study.set_params(faces={"roots": ["photos"], "encoder": DLIB})
    monkeypatch.setenv("KINPIPE_MODELS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(dlib_weights, "_SYSTEM_MODEL_DIRECTORY", tmp_path)
    monkeypatch.setattr("pooch.retrieve", fail_download)
    dlib_weights.find_model_file.cache_clear()
    with pytest.raises(KinpipeError, match=dlib_weights.ENCODER_FILENAME):
        fingerprint_stage.main()


@pytest.mark.parametrize("study_version", ["0.2.0", "0.30.0", "1.3.0"])
def test_stage_refuses_a_study_of_another_minor_version(study_version, new_study):
    new_study.replace_text(RECORD_FILENAME, VERSION, study_version)
    output = new_study.run(sys.executable, "-m", "stages.train", fails=True)
    assert f"made by kinpipe {study_version}, but {VERSION} is installed" in output
    assert "pip install -r requirements.txt" in output
    assert "kinpipe init . --upgrade" in output


def test_stage_accepts_a_study_of_another_patch_version(new_study):
    new_study.replace_text(RECORD_FILENAME, VERSION, f"{VERSION.rpartition('.')[0]}.99")
    assert new_study.run(sys.executable, "-c", "import stages") == ""
