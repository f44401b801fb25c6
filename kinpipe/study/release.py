"""The pipeline files that a release writes into a study, and the record by which a user's edits are detected."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from kinpipe.runtime.files import read_json, write_json
from kinpipe.runtime.imports import PACKAGE_DIRECTORY
from kinpipe.study.params_file import hash_inline_comments
from kinpipe.version import VERSION

# A wheel has the template inside the package. A checkout of the project is its own template.
_PACKAGED_TEMPLATE_DIRECTORY = PACKAGE_DIRECTORY / "template"
TEMPLATE_DIRECTORY = _PACKAGED_TEMPLATE_DIRECTORY if _PACKAGED_TEMPLATE_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent
RECORD_FILENAME = ".kinpipe-release"
_RELEASE_0_1_RECORD_PATH = Path(__file__).with_name("release_0_1.json")  # Its studies have no record of their own.
_EARLY_COMMENTS_PATH = Path(__file__).with_name("comments_before_0_3.json")  # Earlier records have no comment hashes.


@dataclass(frozen=True)
class ReleaseRecord:
    """What the release that created or last upgraded a study wrote into it."""

    version: str
    file_hashes: dict[str, str]  # By path relative to the study.
    comment_hashes: list[str]  # Of the inline comments in params.yaml.


def list_source_files(root: Path, package: str) -> list[str]:
    """Return the paths, relative to `root`, of the files in its directory `package`, without hidden or cached ones."""
    paths = (path.relative_to(root) for path in (root / package).rglob("[!.]*") if path.is_file())
    return sorted(path.as_posix() for path in paths if "__pycache__" not in path.parts)


def list_pipeline_files() -> list[str]:
    """Return the paths of the template's files that an upgrade replaces."""
    return ["dvc.yaml", *list_source_files(TEMPLATE_DIRECTORY, "stages")]


def hash_text_file(path: Path) -> str | None:
    """Return a hash of the file at `path` that ignores its line endings, or None if there is no such file."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16] if path.is_file() else None


def write_record(study_directory: Path) -> None:
    """Write the record of this release into `study_directory`."""
    hashes = {name: hash_text_file(TEMPLATE_DIRECTORY / name) for name in list_pipeline_files()}
    comments = hash_inline_comments((TEMPLATE_DIRECTORY / "params.yaml").read_text("utf-8"))
    write_json({"version": VERSION, "files": hashes, "comments": comments}, study_directory / RECORD_FILENAME)


def read_record(study_directory: Path) -> ReleaseRecord:
    """Return the record in `study_directory`, or that of release 0.1 if there is none."""
    path = study_directory / RECORD_FILENAME
    stored = read_json(path if path.is_file() else _RELEASE_0_1_RECORD_PATH)
    return ReleaseRecord(stored["version"], stored["files"], stored.get("comments") or read_json(_EARLY_COMMENTS_PATH))


def read_study_version(directory: Path) -> str | None:
    """Return the version of kinpipe that made the study `directory`, or None if `kinpipe init` did not make it."""
    pyproject_path = directory / "pyproject.toml"
    is_clone = pyproject_path.is_file() and b'name = "kinpipe"' in pyproject_path.read_bytes()
    is_release_0_1 = (directory / "stages" / "study.py").is_file() and not is_clone
    return read_record(directory).version if (directory / RECORD_FILENAME).is_file() or is_release_0_1 else None
