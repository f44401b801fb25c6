"""Upgrades a study to this release, keeping its params, extensions, results and every edit that can be kept."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version
from ruamel.yaml import YAMLError

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import write_bytes
from kinpipe.study.create import add_missing_user_files
from kinpipe.study.git import run_git
from kinpipe.study.lock_file import prune_lock
from kinpipe.study.params_file import upgrade_params_text
from kinpipe.study.release import (
    TEMPLATE_DIRECTORY,
    ReleaseRecord,
    hash_text_file,
    list_pipeline_files,
    list_source_files,
    read_record,
    read_study_version,
    write_record,
)
from kinpipe.study.requirements import write_pin
from kinpipe.version import VERSION

_RELEASE_0_2_README_HASH = "0c8806f14acf7c19"  # That README describes a copy of the library, so it is replaced.


class EditedFiles(NamedTuple):
    """The pipeline and library files that the user has edited or added, relative to the study."""

    kept: list[str]
    conflicting: list[str]  # Those that this release replaces or removes.


def _find_edited_files(study_directory: Path, record: ReleaseRecord) -> EditedFiles:
    old_hashes = record.file_hashes
    new_hashes = {name: hash_text_file(TEMPLATE_DIRECTORY / name) for name in list_pipeline_files()}
    library_files = list_source_files(study_directory, "kinpipe")  # Releases before 0.3 copied the library.
    edited = EditedFiles([], [])
    for name in sorted({*old_hashes, *new_hashes, *library_files, *list_source_files(study_directory, "stages")}):
        if hash_text_file(study_directory / name) not in (old_hashes.get(name), new_hashes.get(name), None):
            is_kept = name not in library_files and old_hashes.get(name) == new_hashes.get(name)
            (edited.kept if is_kept else edited.conflicting).append(name)
    return edited


def _require_safe_to_discard(study_directory: Path, names: list[str], discard_edits: bool) -> None:
    listing = "".join(f"\n  {name}" for name in names)
    if not discard_edits:
        raise KinpipeError(
            f"Nothing was upgraded. You have edited or added these files, which this release replaces or removes:"
            f"{listing}\nMove any projection, model, layout or encoder of yours into extensions/, which an upgrade "
            "never changes. Then commit, and upgrade with --discard-edits."
        )
    status = run_git(study_directory, "status", "--porcelain", "--ignored", "--", *names)
    if status.stdout or status.returncode:
        raise KinpipeError(f"Nothing was upgraded: git does not have all of these edits. Commit them first:{listing}")


def _upgrade_params(study_directory: Path, record: ReleaseRecord) -> str:
    """Return the text of the study's params.yaml, with the params and comments of this release."""
    path = study_directory / "params.yaml"
    template = (TEMPLATE_DIRECTORY / "params.yaml").read_text("utf-8")
    try:
        return upgrade_params_text(path.read_text("utf-8-sig"), template, record.comment_hashes)
    except YAMLError as error:
        raise KinpipeError(f"Nothing was upgraded, since {path} is not valid YAML: {error}") from None


def _extend_gitignore(study_directory: Path) -> None:
    """Add the template's new patterns at the top, so that the user's patterns take precedence."""
    path = study_directory / ".gitignore"
    lines = path.read_bytes().splitlines()
    new_lines = [line for line in (TEMPLATE_DIRECTORY / ".gitignore").read_bytes().splitlines() if line not in lines]
    write_bytes(path, b"\n".join([*new_lines, *lines, b""]))


def _remove_obsolete_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    if path.name == "dvc.yaml":
        path.with_name("dvc.lock").unlink(missing_ok=True)
    shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
    if path.parent.is_dir() and not any(path.parent.iterdir()):
        os.removedirs(path.parent)


def upgrade_study(study_directory: Path, discard_edits: bool) -> EditedFiles:
    """Upgrade the study in `study_directory`, and return the user's edits that were kept and discarded.

    Nothing is changed if an edit conflicts with this release, unless `discard_edits` is set and git has that edit.
    """
    if read_study_version(study_directory) is None:
        raise KinpipeError(
            f"{study_directory} is not a study that `kinpipe init` made. Update a clone of kinpipe with `git pull`."
        )
    record = read_record(study_directory)
    if Version(record.version) > Version(VERSION):
        raise KinpipeError(
            f"{study_directory} is a study of kinpipe {record.version}, which is newer than the installed {VERSION}. "
            f"Nothing was changed. Install kinpipe {record.version} or later to upgrade it."
        )
    params_text = _upgrade_params(study_directory, record)
    edited = _find_edited_files(study_directory, record)
    if edited.conflicting:
        _require_safe_to_discard(study_directory, edited.conflicting, discard_edits)

    pipeline_files = set(list_pipeline_files())
    for name in pipeline_files - set(edited.kept):
        write_bytes(study_directory / name, (TEMPLATE_DIRECTORY / name).read_bytes())
    write_bytes(study_directory / "params.yaml", params_text.encode())
    if hash_text_file(study_directory / "README.md") == _RELEASE_0_2_README_HASH:
        (study_directory / "README.md").unlink()
    add_missing_user_files(study_directory)
    _extend_gitignore(study_directory)
    write_pin(study_directory)
    prune_lock(study_directory)
    shutil.rmtree(study_directory / "data" / "watched", ignore_errors=True)  # The links by which 0.2 tracked weights.
    for name in sorted({*record.file_hashes, *edited.conflicting} - pipeline_files):
        _remove_obsolete_file(study_directory / name)
    write_record(study_directory)  # Last, so that an interrupted upgrade can be repeated.
    return edited
