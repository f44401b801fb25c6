"""The study in which a command is run."""

from pathlib import Path

from kinpipe.runtime.study_root import find_study_root
from kinpipe.study.release import read_study_version
from kinpipe.version import VERSION


def get_study_directory() -> Path:
    """Return the root of the study that contains the working directory, or else the working directory."""
    return find_study_root() or Path.cwd()


def format_versions() -> str:
    """Return the output of `kinpipe --version`: the installed version, and that of the current study."""
    study_version = read_study_version(get_study_directory())
    return f"kinpipe {VERSION}" + (f"\nThis study was made by kinpipe {study_version}." if study_version else "")
