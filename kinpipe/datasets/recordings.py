"""Frame rates, sizes and content hashes of recordings. A recording is a file or a directory of frames."""

import hashlib
import re
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from kinpipe.datasets.decimal_notation import normalize_decimal
from kinpipe.datasets.names import find_file
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_file

MAX_DURATION_S = 3600
TIMESTAMPS_FILENAME = "timestamps.txt"  # In a frame directory; it has one timestamp for each frame.
FRAME_NUMBER_PATTERN = re.compile(r"\d+(?:\.\d+)?")
_MIN_FPS, _MAX_FPS = 1, 2000  # A user-supplied rate outside this range is a typing error.
_MIN_FRAME_COUNT = 15  # The shortest window at the lowest frame rate.
_FRAME_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".ppm", ".webp"}


def parse_fps(value: str | float, name: str = "fps") -> float:
    """Return the rate in Hz of a `value` such as 25, "29,97", "30000/1001", "30 fps" or "64 Hz".

    `name` is the parameter that an error message names.
    """
    text = re.sub("(fps|hz)$", "", str(value).lower()).replace(" ", "")
    try:
        fps = float(Fraction(normalize_decimal(text)))
    except (ValueError, ZeroDivisionError, OverflowError):
        fps = 0.0
    if not _MIN_FPS <= fps <= _MAX_FPS:
        raise KinpipeError(f"{name} must be a number from {_MIN_FPS} to {_MAX_FPS}; got {value!r}.")
    return fps


def list_frame_files(directory: Path) -> list[Path]:
    """Return the image files in `directory` that are not hidden, sorted by name."""
    paths = directory.iterdir()
    return sorted(path for path in paths if path.suffix.lower() in _FRAME_SUFFIXES and not path.name.startswith("."))


def parse_frame_numbers(files: list[Path]) -> list[Decimal] | None:
    """Return the number in each name of `files`, or None unless the names differ in exactly one unique number."""
    name_templates = {FRAME_NUMBER_PATTERN.sub("#", file.stem) for file in files}
    fields = zip(*(map(Decimal, FRAME_NUMBER_PATTERN.findall(file.stem)) for file in files), strict=False)
    varying_fields = [field for field in fields if len(set(field)) > 1]
    if len(name_templates) > 1 or len(varying_fields) != 1 or len(set(varying_fields[0])) < len(files):
        return None
    return list(varying_fields[0])


def is_frame_directory(directory: Path) -> bool:
    """Return whether `directory` has enough numbered images to be a video and not a set of photos."""
    files = list_frame_files(directory)
    return len(files) >= _MIN_FRAME_COUNT and parse_frame_numbers(files) is not None


def get_recording_size(path: Path) -> int:
    """Return the size in bytes of the file at `path`, or of all frames of a directory."""
    return sum(file.stat().st_size for file in (list_frame_files(path) if path.is_dir() else [path]))


def hash_recording(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. That of a directory covers its frames, their names and timestamps."""
    if not path.is_dir():
        return hash_file(path)
    files = [*list_frame_files(path), *filter(None, [find_file(path, TIMESTAMPS_FILENAME)])]
    return hashlib.sha256(repr([(file.name, hash_file(file)) for file in files]).encode()).hexdigest()
