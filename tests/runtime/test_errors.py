"""System errors are printed as one line, and are not cached as defects of an input file."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.studies import write_params
from kinpipe.datasets.source import Source
from kinpipe.faces.detection import find_faces
from kinpipe.runtime import files, tables
from kinpipe.runtime.errors import handle_uncaught_exception
from kinpipe.runtime.hashing import hash_file
from kinpipe.video import video_file
from kinpipe.video.crop_index import decode_videos
from kinpipe.video.decode import DecodeParams
from tests.helpers.media import write_face_video
from tests.helpers.photo_sets import save_face
from tests.helpers.pulse_traces import make_pulse_traces
from tests.helpers.studies import CHECKOUT


def capture_error_message(function, capsys):
    with pytest.raises(Exception) as error_info:
        function()
    capsys.readouterr()
    handle_uncaught_exception(error_info.type, error_info.value, error_info.tb)
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_out_of_memory_error_names_the_settings(allocate, capsys):
    assert "lower KINPIPE_WORKERS" in capture_error_message(lambda: allocate(2**55), capsys)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: tables.write_table(pd.DataFrame({"a": [1]}), path, {}),
        lambda path: files.write_json({}, path),
        lambda path: make_pulse_traces().save(path),
    ],
)
def test_full_disk_error_names_the_file_and_keeps_its_old_contents(write, tmp_path, monkeypatch, capsys):
    (tmp_path / "out").write_text("old")
    (tmp_path / "out.full.part").symlink_to("/dev/full")
    monkeypatch.setattr("uuid.UUID.hex", "full")
    assert f"disk is full, so {tmp_path / 'out'} could not" in capture_error_message(
        lambda: write(tmp_path / "out"), capsys
    )
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize("readable_byte_count", [0, 100_000])
def test_transient_video_read_error_is_not_cached(readable_byte_count, tmp_path, monkeypatch, capsys, artifact_cache):
    video = write_face_video(tmp_path / "a.mkv", seconds=2)

    def read(self, size):
        if self.tell() >= readable_byte_count:
            raise OSError(errno.EIO, "Input/output error")
        return os.read(self.fileno(), size)

    arguments = ({hash_file(video): Source(video)}, DecodeParams(), tmp_path / "index.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(video_file._File, "read", read)
        assert "a.mkv: Input/output error" in capture_error_message(lambda: decode_videos(*arguments), capsys)
    assert [path for path in artifact_cache.rglob("*") if path.is_file()] == []
    decode_videos(*arguments)
    assert tables.read_table(arguments[2])[0]["reason"].tolist() == [""]


def test_transient_photo_read_error_is_not_cached(tmp_path, monkeypatch, capsys):
    save_face(tmp_path / "a.png", 0, 0)

    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr("kinpipe.runtime.cache.CacheEntry.is_intact", lambda entry: False)
        patch.setattr(
            Path, "read_bytes", lambda path, real=Path.read_bytes: (fail if path.suffix == ".png" else real)(path)
        )
        assert "a.png: Input/output error" in capture_error_message(
            lambda: find_faces([tmp_path / "a.png"], [0], ["hash"]), capsys
        )
    assert find_faces([tmp_path / "a.png"], [0], ["hash"])["reason"].tolist() == [""]


@pytest.mark.slow
def test_sigint_in_a_stage_with_workers_prints_one_message(tmp_path):
    write_params(tmp_path, demo={"families": 99})
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT), "KINPIPE_WORKERS": "2"}
    stage = subprocess.Popen(
        [sys.executable, "-m", "stages.demo"],
        cwd=tmp_path,
        env=environment,
        start_new_session=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore SIGINT.
    )
    while stage.poll() is None and not list(tmp_path.rglob("*.mp4")):
        time.sleep(0.02)
    os.killpg(stage.pid, signal.SIGINT)
    assert stage.communicate(timeout=60)[1].decode().splitlines() == [
        "Interrupted. Finished work is kept: run the command again to go on."
    ]
