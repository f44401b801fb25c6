"""A user's files in extensions/."""

import json
import os
import sys
from contextlib import nullcontext

import pytest

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.registry import Registry
from tests.helpers.docs import read_extension_example
from tests.helpers.media import write_face_video
from tests.helpers.studies import Study


@pytest.fixture
def new_study(tmp_path, monkeypatch):
    study = Study.create(tmp_path / "study")
    monkeypatch.chdir(study.directory / "data")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield study
    for name in [name for name in sys.modules if name.partition(".")[0] == "extensions"]:
        del sys.modules[name]


@pytest.fixture
def videos(tmp_path):
    return [write_face_video(tmp_path / f"{name}.mp4", seconds=3, bpm=bpm) for name, bpm in (("a", 66), ("b", 80))]


@pytest.mark.slow
def test_check_uses_a_layout_from_extensions(new_study, videos, tmp_path):
    (new_study.directory / "extensions/my layout.py").write_text(read_extension_example("VIDEO_LAYOUTS"))
    (tmp_path / "twins.txt").write_text("a b")
    assert "B-B 1" in new_study.run("kinpipe", "check", tmp_path, "--quick")


@pytest.mark.slow
def test_workers_in_a_subdirectory_import_only_the_selected_extension(new_study, videos, monkeypatch):
    (new_study.directory / "extensions/my method.py").write_text(read_extension_example("METHODS"))
    (new_study.directory / "extensions/network.py").write_text("raise SystemExit('not needed')\nMODELS['net'] = None")
    monkeypatch.setenv("KINPIPE_WORKERS", "2")
    output = new_study.run("env", "-C", "data", "kinpipe", "pulse", *videos, "--method", "ratio", "--json")
    assert [json.loads(line)["bpm"] for line in output.splitlines()] == pytest.approx([66, 80], abs=2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "METHODS['mine'] = 1", "b": "METHODS['mine'] = 2"}, "Both extensions.a and extensions.b add 'mine'"),
        ({"a": "METHODS['pos'] = 1"}, "adds 'pos' to METHODS, which has that name"),
        ({"a": "\ndef mine(:"}, "a.py, line 2, is not valid Python"),
        ({"a": "if False: METHODS['mine'] = 1"}, r"must assign METHODS\['mine'\] when it is imported"),
        ({"a.v2": "METHODS['mine'] = 1"}, "Rename it"),
    ],
)
def test_invalid_extension_is_named(files, message, new_study):
    for name, text in files.items():
        (new_study.directory / f"extensions/{name}.py").write_text(text)
    with pytest.raises(KinpipeError, match=message):
        Registry("METHODS", {"pos": 0})["mine"]


@pytest.mark.parametrize("is_trusted", [True, False])
def test_extensions_are_registered_only_if_git_trusts_the_study(is_trusted, new_study, monkeypatch):
    (new_study.directory / "extensions/a.py").write_text("METHODS['mine'] = 1")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", str(int(not is_trusted)))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with nullcontext() if is_trusted else pytest.warns(UserWarning, match="git does not trust"):
        assert ("mine" in Registry("METHODS", {})) == is_trusted


@pytest.fixture
def study_with_library_copy(new_study):
    (new_study.directory / "kinpipe").mkdir()
    (new_study.directory / "kinpipe/__init__.py").write_text("raise SystemExit('the copy was imported')")
    (new_study.directory / "extensions/a.py").write_text("METHODS['mine'] = 1")
    return new_study


def test_extension_beside_a_library_copy_asks_for_an_upgrade(study_with_library_copy):
    with pytest.raises(KinpipeError, match="--upgrade"):
        Registry("METHODS", {})["mine"]


def test_import_does_not_depend_on_the_enclosing_study(study_with_library_copy):
    code = "import kinpipe; print(kinpipe.__path__)"
    assert str(study_with_library_copy.directory) not in study_with_library_copy.run(
        "env", "-C", "data", sys.executable, "-c", code
    )
