"""`kinpipe init`."""

from pathlib import Path

from kinpipe.runtime.errors import KinpipeError
from kinpipe.study.create import create_study
from kinpipe.study.requirements import is_pin_portable
from kinpipe.study.upgrade import upgrade_study
from kinpipe.version import VERSION


def _warn_of_local_pin() -> None:
    if not is_pin_portable():
        print("requirements.txt names no remote URL for kinpipe. Before you share the study, pin a git URL there.")


def run_init(study_directory: Path, data_root: Path | None) -> None:
    """Create a study in `study_directory`, of the video data set `data_root` or else of the demo."""
    if not create_study(study_directory, data_root):
        print("`dvc exp run` needs a commit, and git could not make one. Set user.name and user.email, and commit.")
    _warn_of_local_pin()
    print(f"Started a study. Run `dvc repro` in {study_directory}.")


def run_upgrade(study_directory: Path, data_root: Path | None, discard_edits: bool) -> None:
    """Upgrade `study_directory`, discarding conflicting edits if `discard_edits`. `data_root` must be None."""
    if data_root:
        raise KinpipeError("--upgrade keeps a study's params. Change data.root in its params.yaml instead.")
    edited = upgrade_study(study_directory, discard_edits)
    for name in edited.kept:
        print(f"Kept your {name}, which this release does not change.")
    for name in edited.conflicting:
        print(f"Discarded your edits to {name}. They remain in git's history.")
    _warn_of_local_pin()
    print(f"Upgraded {study_directory} to {VERSION}. Review `git diff`, commit, and run `dvc repro`.")
