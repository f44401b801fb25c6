"""Isolates a benchmark's training from the user's artifact cache."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from unittest.mock import patch


@contextmanager
def use_temporary_cache() -> Iterator[Path]:
    """Run the block with an empty artifact cache, one worker and no progress output. Yield the cache's directory."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, KINPIPE_CACHE=directory, KINPIPE_WORKERS="1"),
        redirect_stderr(io.StringIO()),
    ):
        yield Path(directory)
