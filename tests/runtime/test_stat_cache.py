"""Directory hashes, and their reuse while no file has changed."""

import os
import shutil
from unittest.mock import Mock

import pytest

from kinpipe.runtime.stat_cache import StatCache, hash_directory


@pytest.fixture
def root(tmp_path):
    (tmp_path / "photos/family").mkdir(parents=True)
    (tmp_path / "photos/family/a.png").write_text("first")
    (tmp_path / "outside.png").write_text("first")
    (tmp_path / "photos/link.png").symlink_to(tmp_path / "outside.png")
    return tmp_path / "photos"


def hash_with_cache(root, hash_function=hash_directory):
    cache = StatCache(root.with_name("cache.json"))
    digest = cache.get_or_compute("key", lambda: [root], lambda: hash_function(root))
    cache.save()
    return digest


def overwrite_keeping_size_and_time(root):
    path = root / "family/a.png"
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The file system's clock is coarse.
        path.write_text("other")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        overwrite_keeping_size_and_time,
        lambda root: (root / "family/a.png").rename(root / "family/b.png"),
        lambda root: (root / "empty").mkdir(),
        lambda root: (root / "link.png").write_text("a new target"),
        lambda root: root.with_name("outside.png").unlink(),
        shutil.rmtree,
    ],
)
def test_any_change_in_a_directory_changes_its_hash(change, root):
    before = hash_with_cache(root)
    change(root)
    assert hash_with_cache(root) != before


def test_hash_ignores_location_timestamps_and_finder_files(root):
    copy = shutil.copytree(root, root.with_name("copy"), copy_function=shutil.copy)
    (copy / ".DS_Store").touch()
    assert hash_directory(copy) == hash_directory(root)


def test_unchanged_directory_is_not_read_again(root):
    hash_function = Mock(return_value="digest")
    assert [hash_with_cache(root, hash_function) for _ in range(2)] == ["digest", "digest"]
    hash_function.assert_called_once()
