"""Which stages each kind of change invalidates. The fingerprint stage runs without DVC here, which is faster."""

import inspect
import shutil
import sys
from pathlib import Path

import pytest

from kinpipe.evaluation.summary import EvaluateParams
from kinpipe.runtime.parallel import map_parallel
from kinpipe.video.roi_traces import RoiParams
from tests.helpers.onnx_models import write_encoder, write_encoder_with_external_data
from tests.helpers.studies import CHECKOUT, Study

pytestmark = pytest.mark.slow


@pytest.fixture
def new_study(tmp_path):
    return Study.create(tmp_path / "study")


@pytest.fixture
def append_to_library(tmp_path, monkeypatch):
    """Install a copy of kinpipe, and return a function that appends `text` to the module that defines an object."""
    shutil.copytree(CHECKOUT / "kinpipe", tmp_path / "installed/kinpipe")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))

    def append(defined_object, text):
        with (tmp_path / "installed" / Path(inspect.getfile(defined_object)).relative_to(CHECKOUT)).open("a") as file:
            file.write(text)

    return append


def test_comments_and_scheduling_code_invalidate_no_stage(new_study, append_to_library):
    before = new_study.read_fingerprints()
    append_to_library(RoiParams, "# A comment.\n")
    append_to_library(map_parallel, "_TUNING = 1\n")
    new_study.replace_text("stages/rppg.py", "def main", "# A comment.\ndef main")
    assert new_study.list_invalidated_stages(before) == set()


def test_library_edit_invalidates_only_the_stages_that_import_it(new_study, append_to_library):
    before = new_study.read_fingerprints()
    append_to_library(EvaluateParams, "_TUNING = 1\n")
    invalidated = new_study.list_invalidated_stages(before)
    assert "evaluate" in invalidated
    assert invalidated.isdisjoint({"decode", "align", "traces", "rppg", "train"})


def test_helper_in_the_root_invalidates_the_stages_that_use_its_extension(new_study):
    (new_study.directory / "extensions/mine.py").write_text('import helper\nMETHODS["mine"] = helper.GAIN\n')
    (new_study.directory / "helper.py").write_text("GAIN = 1\n")
    new_study.set_params(rppg={"method": "mine"})
    before = new_study.read_fingerprints()
    new_study.replace_text("helper.py", "1", "2")
    assert new_study.list_invalidated_stages(before) == {"rppg", "paper", "final_videos"}


def test_external_onnx_weights_invalidate_the_stage_that_uses_them(new_study, tmp_path):
    new_study.set_params(fusion={"encoders": [write_encoder_with_external_data(tmp_path / "e.onnx")]})
    before = new_study.read_fingerprints()
    (tmp_path / "e.onnx.data").write_text("other weights")
    assert new_study.list_invalidated_stages(before) == {"fusion"}


def test_vgg_weights_invalidate_the_photo_models(new_study):
    (new_study.directory / "vgg.pt").write_text("first")
    vgg = new_study.params["faces"]["vgg"] | {"weights": "vgg.pt"}
    new_study.set_params(faces={"roots": ["photos"], "model": "siamese_vgg", "vgg": vgg})
    before = new_study.read_fingerprints()
    (new_study.directory / "vgg.pt").write_text("second")
    assert new_study.list_invalidated_stages(before) == {"faces_train", "final_photos"}


def test_weights_that_are_no_longer_selected_may_be_deleted(new_study, tmp_path):
    expected = new_study.read_fingerprints()
    new_study.set_params(fusion={"encoders": [write_encoder(tmp_path / "e.onnx")]})
    new_study.read_fingerprints()
    new_study.run("git", "checkout", "params.yaml")
    (tmp_path / "e.onnx").unlink()
    assert new_study.read_fingerprints() == expected


def test_unchanged_weights_are_not_loaded_again(new_study, tmp_path):
    new_study.set_params(fusion={"encoders": [write_encoder(tmp_path / "e.onnx")]})
    command = [sys.executable, "-X", "importtime", "-m", "stages.fingerprint"]
    assert ["| onnx\n" in new_study.run(*command) for _ in range(2)] == [True, False]
