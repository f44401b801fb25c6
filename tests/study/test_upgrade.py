"""`kinpipe init --upgrade`, of studies that releases 0.1 and 0.2 made."""

import json

import pytest
from ruamel.yaml import YAML

from kinpipe.datasets.pseudonyms import read_salt
from kinpipe.runtime.errors import KinpipeError
from kinpipe.study.release import RECORD_FILENAME, hash_text_file, list_pipeline_files, read_study_version
from kinpipe.study.upgrade import upgrade_study
from kinpipe.version import VERSION
from tests.helpers.releases import FORMAT_VERSIONS, extract_released_study
from tests.helpers.studies import CHECKOUT, Study


@pytest.fixture(params=FORMAT_VERSIONS)
def old_study(request, tmp_path):
    return extract_released_study(request.param, tmp_path)


@pytest.fixture
def new_study(tmp_path):
    return Study.create(tmp_path / "study")


def read_files(study, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in study.directory.glob(pattern) if path.is_file()}


def list_param_names(text):
    return sorted(line.partition(":")[0] for line in text.splitlines() if line and not line.startswith("#"))


def test_upgraded_study_tracks_the_files_of_a_new_one(old_study, tmp_path):
    (old_study.directory / "kinpipe/video/__pycache__").mkdir()
    assert upgrade_study(old_study.directory, False) == ([], [])
    old_study.commit()
    expected = Study.create(tmp_path / "new").run("git", "ls-files")
    assert old_study.run("git", "ls-files", ":!metrics") == expected
    assert not (old_study.directory / "kinpipe").exists()


def test_upgrade_writes_this_release(old_study):
    upgrade_study(old_study.directory, False)
    assert read_study_version(old_study.directory) == VERSION
    assert "requirements.txt" in (old_study.directory / "README.md").read_text()
    for name in list_pipeline_files():
        assert (old_study.directory / name).read_bytes() == (CHECKOUT / name).read_bytes()


def test_upgrade_keeps_results_and_the_users_files(old_study):
    (old_study.directory / "extensions").mkdir(exist_ok=True)
    for name in ("extensions/mine.py", "stages/mine.py", "README.md"):
        (old_study.directory / name).write_text("# Mine.")
    patterns = ("*/mine.py", "README.md", "metrics/**/*", "data/**/*.parquet", "data/models/*")
    expected = read_files(old_study, *patterns)
    assert upgrade_study(old_study.directory, False).kept == ["stages/mine.py"]
    assert read_files(old_study, *patterns) == expected


def test_upgrade_keeps_param_values_and_adds_the_new_params(old_study):
    upgrade_study(old_study.directory, False)
    assert old_study.params["train"]["max_steps"] == 10
    expected = list_param_names((CHECKOUT / "params.yaml").read_text())
    assert set(expected) <= set(list_param_names((old_study.directory / "params.yaml").read_text()))


def test_upgrade_prunes_only_the_removed_stages_from_the_lock(old_study):
    yaml = YAML(typ="safe")
    locked_stages = yaml.load(old_study.directory / "dvc.lock")["stages"]
    upgrade_study(old_study.directory, False)
    expected = {name: stage for name, stage in locked_stages.items() if name not in ("weights", "faces_report")}
    assert yaml.load(old_study.directory / "dvc.lock")["stages"] == expected


@pytest.mark.parametrize("name", ["kinpipe/rppg.py", "kinpipe/video/mine.py", "stages/study.py", "dvc.yaml"])
def test_upgrade_stops_at_an_edited_or_added_file(name, old_study):
    (old_study.directory / name).write_text("MINE = 1\n")
    old_study.commit()
    with pytest.raises(KinpipeError, match=f"(?s)Nothing was upgraded.*{name}.*extensions/"):
        upgrade_study(old_study.directory, False)
    assert old_study.run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize("name", ["kinpipe/rppg.py", "kinpipe/mine.py", "kinpipe/ignored_weights.npy"])
def test_uncommitted_edit_is_never_discarded(name, old_study):
    (old_study.directory / name).write_text("MINE = 1\n")
    with pytest.raises(KinpipeError, match="Commit them"):
        upgrade_study(old_study.directory, True)
    assert (old_study.directory / name).read_text() == "MINE = 1\n"


def test_committed_edits_are_discarded_on_request(old_study):
    names = ["kinpipe/mine.py", "kinpipe/rppg.py"]
    for name in names:
        (old_study.directory / name).write_text("MINE = 1\n")
    old_study.commit()
    assert upgrade_study(old_study.directory, True) == ([], names)
    assert not (old_study.directory / "kinpipe").exists()


def test_windows_line_endings_are_no_edit(old_study):
    path = old_study.directory / "kinpipe/rppg.py"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert upgrade_study(old_study.directory, False) == ([], [])


def test_upgrade_keeps_an_edit_to_a_file_that_the_release_does_not_change(new_study):
    new_study.replace_text("dvc.yaml", "stages:\n", "stages:  # Mine.\n")
    assert upgrade_study(new_study.directory, False) == (["dvc.yaml"], [])
    assert "# Mine." in (new_study.directory / "dvc.yaml").read_text()


def test_upgrade_replaces_an_unedited_stage_of_an_earlier_release(new_study):
    path = new_study.directory / "stages/rppg.py"
    path.write_text("OLD = 1\n")
    record = new_study.read_json(RECORD_FILENAME)
    record["files"]["stages/rppg.py"] = hash_text_file(path)
    (new_study.directory / RECORD_FILENAME).write_text(json.dumps(record))
    upgrade_study(new_study.directory, False)
    assert path.read_text() == (CHECKOUT / "stages/rppg.py").read_text()


def test_upgrade_keeps_the_users_comments_and_params(new_study):
    new_study.replace_text(
        "params.yaml", "\nmodel:\n", "\n# Preregistered.\nmodel:  # Do not change.\n  mine: {width: 3}\n"
    )
    expected = (new_study.directory / "params.yaml").read_text()
    upgrade_study(new_study.directory, False)
    assert (new_study.directory / "params.yaml").read_text() == expected


def test_upgrade_keeps_the_salt(new_study):
    expected = read_salt(new_study.directory)
    upgrade_study(new_study.directory, False)
    assert read_salt(new_study.directory) == expected


def test_upgrade_refuses_a_study_of_a_newer_release(new_study):
    new_study.replace_text(RECORD_FILENAME, VERSION, "0.10.0")
    new_study.commit()
    with pytest.raises(KinpipeError, match=r"0\.10\.0, which is newer"):
        upgrade_study(new_study.directory, True)
    assert new_study.run("git", "status", "--porcelain") == ""


def test_upgrade_refuses_a_clone_of_kinpipe(tmp_path):
    clone = extract_released_study("0.1.0", tmp_path)
    (clone.directory / "pyproject.toml").write_text('[project]\nname = "kinpipe"\n')
    with pytest.raises(KinpipeError, match="git pull"):
        upgrade_study(clone.directory, True)
