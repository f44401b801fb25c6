"""Creates a study: a git repository with the pipeline, its params, and a pin of the installed kinpipe."""

import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kinpipe.datasets.manifest import read_videos
from kinpipe.datasets.pseudonyms import create_salt
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import make_private, write_bytes
from kinpipe.study.git import run_git
from kinpipe.study.lock_file import write_initial_lock
from kinpipe.study.release import TEMPLATE_DIRECTORY, list_pipeline_files, write_record
from kinpipe.study.requirements import write_pin

_CONFIG_FILES = ("params.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitattributes", ".gitignore")
# The template of each file that belongs to the user once it is written.
_USER_FILES = {
    **{name: TEMPLATE_DIRECTORY / name for name in (*_CONFIG_FILES, "extensions/__init__.py")},
    "README.md": Path(__file__).with_name("study_readme.md"),
}


def add_missing_user_files(study_directory: Path) -> None:
    """Write each configuration file that `study_directory` lacks, and its pseudonym key."""
    for name, source in _USER_FILES.items():
        if not (study_directory / name).exists():
            write_bytes(study_directory / name, source.read_bytes())
    create_salt(study_directory)


def _merge_params(params: dict[str, Any], overrides: dict[str, Any]) -> None:
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(params.get(name), dict):
            _merge_params(params[name], value)
        elif name not in params or params[name] != value:
            params[name] = value


def write_params(study_directory: Path, overrides: dict[str, Any]) -> None:
    """Write the template's params.yaml, with its comments and the nested `overrides`, into `study_directory`."""
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(TEMPLATE_DIRECTORY / "params.yaml")
    _merge_params(params, overrides)
    yaml.dump(params, study_directory / "params.yaml")


def create_study(study_directory: Path, data_root: Path | None) -> bool:
    """Create a study of `data_root`, or of the demo, in `study_directory`. Return whether git could commit it."""
    if study_directory.exists() and any(study_directory.iterdir()):
        raise KinpipeError(
            f"{study_directory} is not empty. Name a new directory, or pass --upgrade if this is a study."
        )
    if not shutil.which("git"):
        raise KinpipeError("A study is a git repository. Install git.")
    if data_root:
        read_videos(data_root.expanduser())
    for name in list_pipeline_files():
        write_bytes(study_directory / name, (TEMPLATE_DIRECTORY / name).read_bytes())
    write_record(study_directory)
    write_pin(study_directory)
    write_initial_lock(study_directory)
    add_missing_user_files(study_directory)
    for name in ("data", ".dvc/cache"):
        make_private(study_directory / name)
    if data_root:
        write_params(study_directory, {"data": {"root": data_root.expanduser().resolve().as_posix()}})
    run_git(study_directory, "init", "--initial-branch=main").check_returncode()
    run_git(study_directory, "add", "--all").check_returncode()
    return not run_git(study_directory, "commit", "--message", "Start a kinpipe study").returncode
