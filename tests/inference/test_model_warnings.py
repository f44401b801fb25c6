"""Warnings about a model's verdict and its preprocessing."""

import subprocess
from dataclasses import replace

import pytest

from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.model_warnings import collect_model_warnings
from kinpipe.inference.preprocessing_record import PREPROCESSING_VERSIONS
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.inference import RELEASED_PHOTO_MODEL, RELEASED_VIDEO_MODELS, create_model

PREPROCESSING_WARNING = "Preprocessing differs from training"
EXTENSION_SOURCE = 'from kinpipe.faces.encoders import ENCODERS\nENCODERS["mine"] = 1\n'


def format_warnings(model, **record_changes):
    model.preprocessing_record = replace(model.preprocessing_record, **record_changes)
    return " ".join(collect_model_warnings(model))


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [("inconclusive", "inconclusive"), ("uncontrolled", "not ruled out"), ("confounded", "cannot be separated")],
)
def test_verdict_has_a_warning(verdict, expected):
    assert expected in collect_model_warnings(create_model(verdict=verdict))[0]


def test_new_model_needs_no_retraining(tmp_path):
    create_model().save(tmp_path / "model")
    assert "Train it again" not in format_warnings(TrainedModel.load(tmp_path / "model"))


def test_new_preprocessing_version_has_a_warning(monkeypatch):
    model = create_model()
    monkeypatch.setitem(PREPROCESSING_VERSIONS, "photos", 99)
    assert f"{PREPROCESSING_WARNING}: preprocessing version 2, now 99" in format_warnings(model)


def test_changed_library_has_a_warning():
    assert "numpy 0.1, now" in format_warnings(create_model(), libraries={"numpy": "0.1"})


@pytest.mark.parametrize("version", RELEASED_VIDEO_MODELS)
def test_released_video_model_has_a_preprocessing_warning(version):
    model = TrainedModel.load(RELEASED_VIDEO_MODELS[version])
    assert f"preprocessing version {version}, now 3" in format_warnings(model)


def test_photo_model_of_release_0_2_has_no_preprocessing_warning():
    # The libraries are cleared, since the installed versions may differ from those that wrote the file.
    assert PREPROCESSING_WARNING not in format_warnings(TrainedModel.load(RELEASED_PHOTO_MODEL), libraries={})


def test_missing_extension_is_named():
    with pytest.raises(KinpipeError, match=r"needs extensions/mine\.py"):
        format_warnings(create_model(), extensions=["extensions.mine"])


@pytest.mark.parametrize(("addition", "has_warning"), [("# A comment.\n", False), ("GAIN = 2\n", True)])
def test_only_a_code_edit_of_an_extension_has_a_warning(addition, has_warning, tmp_path, monkeypatch):
    # Two studies stand for one before and after the edit, since parsed modules are cached by path.
    for name, source in (("before", EXTENSION_SOURCE), ("after", EXTENSION_SOURCE + addition)):
        (tmp_path / name / "extensions").mkdir(parents=True)
        (tmp_path / name / "params.yaml").write_text("decode:\nroi:\nrppg:\n")
        (tmp_path / name / "extensions/mine.py").write_text(source)
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    monkeypatch.chdir(tmp_path / "before")
    model = create_model("mine")
    assert model.preprocessing_record.extensions == ["extensions.mine"]
    monkeypatch.chdir(tmp_path / "after")
    assert ("extensions/mine.py has changed" in format_warnings(model)) == has_warning
