"""Temporary entries of the artifact cache, such as the copy of all pulse windows that `train` maps."""

import subprocess
import sys

import pytest

from kinpipe.runtime.cache import create_temporary_entry, remove_orphaned_entries

KILLED_WRITER = """
import os, signal
from kinpipe.runtime.cache import create_temporary_entry

with create_temporary_entry(["a"]) as entry:
    with entry.write_atomically() as path:
        path.write_bytes(b"windows")
        if {while_writing}:
            os.kill(os.getpid(), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("while_writing", [False, True])
def test_entry_of_a_killed_process_is_removed(while_writing, artifact_cache):
    subprocess.run([sys.executable, "-c", KILLED_WRITER.format(while_writing=while_writing)], check=False)
    assert b"windows" in [path.read_bytes() for path in artifact_cache.glob("*/*")]
    remove_orphaned_entries()
    assert list(artifact_cache.glob("*/*")) == []


def test_entry_is_kept_until_its_block_ends(artifact_cache):
    with create_temporary_entry(["a"]) as entry:
        with entry.write_atomically() as path:
            path.write_bytes(b"windows")
        remove_orphaned_entries()
        assert entry.is_intact()
    assert list(artifact_cache.glob("*/*")) == []
