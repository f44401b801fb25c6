"""Finds dlib's model files, downloads them from dlib.net if necessary, and verifies their checksums."""

import os
import sys
from functools import cache
from pathlib import Path

from kinpipe.runtime.cache import get_user_cache_directory
from kinpipe.runtime.console import is_verbose
from kinpipe.runtime.errors import KinpipeError, handle_uncaught_exception
from kinpipe.runtime.hashing import hash_file

LANDMARKS_FILENAME = "shape_predictor_68_face_landmarks.dat"
ENCODER_FILENAME = "dlib_face_recognition_resnet_model_v1.dat"
SHA256_BY_FILENAME = {
    LANDMARKS_FILENAME: "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
    ENCODER_FILENAME: "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
}
_SYSTEM_MODEL_DIRECTORY = Path("/usr/share/dlib")
_DOWNLOAD_URL = "https://dlib.net/files"


def _download_model(name: str, directory: Path) -> Path:
    import pooch

    url = f"{_DOWNLOAD_URL}/{name}.bz2"
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(
            pooch.retrieve(url, None, f"{name}.bz2", directory, pooch.Decompress(name=name), progressbar=is_verbose())
        )
    except (OSError, EOFError):
        raise KinpipeError(
            f"{name} is not installed and could not be downloaded. "
            f"Download {url}, unpack it into a directory, and set KINPIPE_MODELS to that directory."
        ) from None


def list_user_model_directories() -> list[Path]:
    """Return the directory that KINPIPE_MODELS names, or an empty list if it is unset."""
    return [Path(directory).expanduser() for directory in [os.environ.get("KINPIPE_MODELS")] if directory]


@cache
def find_model_file(name: str) -> Path:
    """Return the verified path of the dlib model file `name`, downloading it if it is not installed."""
    download_directory = get_user_cache_directory() / "models"
    candidates = [
        directory / name for directory in [*list_user_model_directories(), _SYSTEM_MODEL_DIRECTORY, download_directory]
    ]
    path = next(filter(Path.is_file, candidates), None) or _download_model(name, download_directory)
    if hash_file(path) != SHA256_BY_FILENAME[name]:
        raise KinpipeError(f"{path} is damaged or is another model: its SHA-256 is wrong. Delete or replace it.")
    return path


if __name__ == "__main__":
    sys.excepthook = handle_uncaught_exception
    find_model_file(LANDMARKS_FILENAME)
