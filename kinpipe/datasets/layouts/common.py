"""Layout detection, provenance and safety checks for the root directory of any video or photo data set."""

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import pandas as pd

from kinpipe.datasets.labels import SYNTHETIC_MARKER_FILENAME
from kinpipe.datasets.layouts.uva_nemo import is_uva_nemo
from kinpipe.datasets.names import find_file, get_directory_name
from kinpipe.datasets.samples import DatasetProvenance
from kinpipe.datasets.sheets import reject_other_format
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_values

T = TypeVar("T")
_DATASET_ID_LENGTH = 12  # Hexadecimal digits.


def require_dataset_directory(root: Path) -> None:
    """Raise unless `root` is a directory."""
    if not root.is_dir():
        hint = " Write the home directory in full: ~ is not expanded." if str(root).startswith("~") else ""
        raise KinpipeError(f"The data set {root} is not a directory.{hint}")


def read_layout(root: Path, layouts: Mapping[str, Callable[[Path], T]]) -> T:
    """Read `root` with the first of `layouts` whose key, a glob pattern, matches an entry of `root`."""
    require_dataset_directory(root)
    for marker in layouts:
        if find_file(root, marker):
            return layouts[marker](root)
    for marker in layouts:
        reject_other_format(root, marker)
    raise KinpipeError(f"{root} is not a data set in a known layout: it must contain one of {', '.join(layouts)}.")


def build_provenance(root: Path, files: pd.DataFrame, links: pd.DataFrame) -> DatasetProvenance:
    """Return the provenance of the data set in `root`.

    `dataset_id` hashes every column name and cell of `files` and `links`, and is independent of `root`.
    """
    is_synthetic = (root / SYNTHETIC_MARKER_FILENAME).is_file()
    return DatasetProvenance(
        dataset=get_directory_name(root) + " (synthetic)" * is_synthetic,
        dataset_id=hash_values(files.to_csv(index=False), links.to_csv(index=False))[:_DATASET_ID_LENGTH],
        synthetic=is_synthetic,
        uva_nemo=is_uva_nemo(root),
    )


def require_safe_dependency(root: Path) -> None:
    """Raise if `dvc exp run` would commit `root` to git, or if DVC would miss a change in it."""
    if subprocess.run(["git", "check-ignore", "-q", "--", root], capture_output=True, check=False).returncode == 1:
        raise KinpipeError(
            f"{root} is inside the repository and git does not ignore it, so an experiment would commit it. "
            "Move it under data/ or out of the repository."
        )
    for directory, subdirectories, _ in os.walk(root):
        if link := next((path for name in subdirectories if (path := Path(directory, name)).is_symlink()), None):
            raise KinpipeError(
                f"{link} is a symbolic link to a directory, in which DVC would miss changes. "
                "Replace it with a real directory, which may contain links to files."
            )
