"""Runs before any stage's imports, which may fail in another version of kinpipe or be interrupted by Ctrl-C."""

import json
import sys
from pathlib import Path

from kinpipe.version import VERSION

_RECORD_PATH = Path(__file__).parents[1] / ".kinpipe-release"  # A clone of kinpipe itself has none.


def _require_same_minor_version() -> None:
    study_version = json.loads(_RECORD_PATH.read_bytes())["version"] if _RECORD_PATH.is_file() else VERSION
    if study_version.split(".")[:2] != VERSION.split(".")[:2]:
        sys.exit(
            f"Error: This study was made by kinpipe {study_version}, but {VERSION} is installed. Install its version "
            "with `pip install -r requirements.txt`, or upgrade the study with `kinpipe init . --upgrade`."
        )


def _initialize_stage_process() -> None:
    from kinpipe.runtime.errors import handle_uncaught_exception
    from kinpipe.runtime.process import initialize_process

    sys.excepthook = handle_uncaught_exception
    initialize_process()


_require_same_minor_version()
_initialize_stage_process()
