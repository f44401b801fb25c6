"""KinFaceW-I and II: images/father-dau/fd_001_1.jpg, with the official folds in meta_data/fd_pairs.mat."""

import io
from pathlib import Path

import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from scipy.io import loadmat

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.photo_set import PhotoSet
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import read_bytes

KINFACEW_MARKER = "meta_data"
# The image directory and the relation, by the prefix of the file names.
_SUBSETS = {
    "fs": ("father-son", "F-S"),
    "fd": ("father-dau", "F-D"),
    "ms": ("mother-son", "M-S"),
    "md": ("mother-dau", "M-D"),
}


def _read_pairs(path: Path) -> list[tuple[int, bool, str, str]]:
    """Return the fold, the label and two file names of each pair, in a subprocess: a corrupt file can crash SciPy."""
    with ProcessPoolExecutor(1, env={"PYTHONFAULTHANDLER": ""}) as executor:
        future = executor.submit(loadmat, io.BytesIO(read_bytes(path)), simplify_cells=True)
    try:
        return [(int(fold), bool(label), str(a), str(b)) for fold, label, a, b in future.result()["pairs"]]
    except Exception:  # `loadmat` raises almost any type of error for a corrupt file.
        raise KinpipeError(
            f"{path} does not hold KinFaceW's `pairs`: fold, label and two names. Copy it again."
        ) from None


def read_kinfacew(root: Path) -> PhotoSet:
    """Return the photos and the official pairs in `root`, with 0-based folds. Each photo is a separate subject."""
    format_reason = ExclusionReason.MISSING_FILE.format_message
    rows, missing_rows = [], []
    for prefix, (directory, relation) in _SUBSETS.items():
        path = root / KINFACEW_MARKER / f"{prefix}_pairs.mat"
        if not path.is_file():
            missing_rows.append((f"{KINFACEW_MARKER}/{path.name}", format_reason(f"{relation} cannot be tested")))
            continue
        rows += [
            (fold - 1, relation, f"images/{directory}/{a}", f"images/{directory}/{b}", is_kin)
            for fold, is_kin, a, b in _read_pairs(path)
        ]
    pairs = pd.DataFrame(rows, columns=["fold", "relation", "subject_a", "subject_b", "kin"]).astype({"kin": bool})
    listed_files = {*pairs["subject_a"], *pairs["subject_b"]}
    files = sorted(name for name in listed_files if (root / name).is_file())
    missing_rows += [(name, format_reason("an official pair names it")) for name in sorted(listed_files - set(files))]
    links = pairs.loc[pairs["kin"], ["subject_a", "subject_b", "relation"]]
    photo_set = PhotoSet.of(Labels(pd.DataFrame({"file": files, "subject": files, "family": None}), links))
    photo_set.missing = pd.DataFrame(missing_rows, columns=["photo", "reason"])
    photo_set.official_pairs = pairs
    return photo_set
