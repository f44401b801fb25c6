"""The pseudonym table, by which a clone that has pulled traces but no labels can erase a subject.

The table is pushed, so it holds no name. Each row pairs a file's content hash with an HMAC of that hash and its
subject. The HMAC key is in git and never in the remote, so the remote alone cannot test a guessed name. Including
the content hash keeps two files of one subject unlinkable.
"""

import hmac
import secrets
from pathlib import Path

import pandas as pd

from kinpipe.datasets.samples import DatasetProvenance
from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.cache import to_content_id
from kinpipe.runtime.files import read_bytes, write_bytes
from kinpipe.runtime.tables import write_table

SALT_FILENAME = ".kinpipe-salt"
PSEUDONYM_COLUMN = "pseudonym"
PSEUDONYMS_ARTIFACT = Artifact(ArtifactType.PSEUDONYMS, source_column="source")


def create_salt(study_directory: Path) -> None:
    """Give the study a random HMAC key, unless it has one."""
    if not (study_directory / SALT_FILENAME).exists():
        write_bytes(study_directory / SALT_FILENAME, f"{secrets.token_hex(32)}\n".encode())


def read_salt(study_directory: Path) -> bytes | None:
    """Return the study's HMAC key. A clone of kinpipe itself has none, since that key would be public."""
    path = study_directory / SALT_FILENAME
    return read_bytes(path).strip() if path.is_file() else None


def compute_pseudonym(salt: bytes, subject: str, source: str) -> str:
    """Return the hexadecimal HMAC-SHA256 of the content hash `source` and `subject`, keyed by `salt`."""
    return hmac.digest(salt, f"{source} {subject}".encode(), "sha256").hex()


def write_pseudonyms(
    subjects: pd.Series, digests: pd.Series, origin: DatasetProvenance, salt: bytes | None, path: Path
) -> None:
    """Write a row for each non-null content hash in `digests`, or no row if there is no `salt`."""
    sources = digests.dropna().map(to_content_id)
    rows = [(source, compute_pseudonym(salt, subjects[index], source)) for index, source in sources.items() if salt]
    # Label order would show which files belong to one family.
    table = pd.DataFrame(sorted(rows), columns=["source", PSEUDONYM_COLUMN], dtype=str)
    write_table(table, path, {"dataset": origin.dataset, "dataset_id": origin.dataset_id}, PSEUDONYMS_ARTIFACT)
