"""Parallel computation of cache entries."""

import os
import signal

import pytest

from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.parallel import compute_missing


def write_text(path, text):
    path.write_text(text)
    if text == "die":
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_text("firsT"),
        lambda path: path.write_text(""),
        lambda path: path.unlink(),
        lambda path: path.with_suffix(".crc").unlink(),
    ],
)
def test_only_a_corrupt_entry_is_recomputed(corrupt):
    entries = [CacheEntry.from_key("kind", key, []) for key in "ab"]
    corrupt(compute_missing(write_text, [(entry, "first") for entry in entries], description="")[0])
    paths = compute_missing(write_text, [(entry, "second") for entry in entries], description="")
    assert [path.read_text() for path in paths] == ["second", "first"]


@pytest.mark.slow
def test_killed_worker_raises_and_keeps_completed_entries(monkeypatch):
    monkeypatch.setenv("KINPIPE_WORKERS", "2")
    jobs = [(CacheEntry.from_key("kind", str(index), []), text) for index, text in enumerate(["done"] * 6 + ["die"])]
    with pytest.raises(KinpipeError, match="worker process died"):
        compute_missing(write_text, jobs, description="")
    assert sum(entry.is_intact() for entry, _ in jobs) >= 5
    assert not jobs[-1][0].is_intact()
