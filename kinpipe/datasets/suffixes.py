"""Classifies files as photos, videos or signals by their suffix."""

from pathlib import Path

MEDIA_SUFFIXES = {
    "photos": {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif"},
    "videos": {
        ".mp4",
        ".m4v",
        ".mov",
        ".mkv",
        ".webm",
        ".avi",
        ".mts",
        ".m2ts",
        ".ts",
        ".mpg",
        ".mpeg",
        ".asf",
        ".flv",
        ".mxf",
        ".dv",
        ".ogv",
        ".nut",
        ".ivf",
        ".y4m",
        ".wmv",
        ".3gp",
        ".h264",
        ".264",
        ".h265",
        ".hevc",
    },
}


SIGNAL_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq"}
SIGNAL_FORMAT_HINT = "Save a signal as CSV UTF-8 (.csv, .tsv, .txt) or Parquet (.parquet, .pq)"


def is_signal(file: Path) -> bool:
    """Return whether `file` has the suffix of a signal file."""
    return file.suffix.lower() in SIGNAL_SUFFIXES


def get_media_type(file: Path) -> str:
    """Return "photos" if `file` has the suffix of an image, and otherwise "videos"."""
    return "photos" if file.suffix.lower() in MEDIA_SUFFIXES["photos"] else "videos"
