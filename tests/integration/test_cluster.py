"""The video stages and training on a real Dask scheduler and workers, on loopback."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from distributed import Client, Security

from kinpipe.datasets.source import Source
from kinpipe.models.catalogue import Architecture
from kinpipe.models.cross_validation import score_videos
from kinpipe.models.train_params import TrainParams
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime import cluster
from kinpipe.runtime.cache import copy_entries
from kinpipe.runtime.hashing import hash_file
from kinpipe.runtime.parallel import map_parallel
from kinpipe.video.align import AlignParams
from kinpipe.video.cached_alignment import align_videos
from kinpipe.video.cached_traces import extract_study_traces
from kinpipe.video.crop_index import decode_videos
from kinpipe.video.decode import DecodeParams
from kinpipe.video.roi_traces import RoiParams
from tests.helpers.media import write_face_video
from tests.helpers.scores import make_paired_cohort
from tests.helpers.studies import CHECKOUT

pytestmark = pytest.mark.slow


@pytest.fixture
def start_worker(tmp_path, monkeypatch):
    """Start a scheduler, and return a function that starts a worker, with the manual's commands."""
    monkeypatch.setenv("KINPIPE_CLUSTER", str(tmp_path / "keys"))
    environment = {**os.environ, "KINPIPE_CACHE": str(tmp_path / "not the study's"), "PYTHONPATH": str(CHECKOUT)}
    processes = []

    def start_command(*arguments):
        processes.append(
            subprocess.Popen(["kinpipe", "cluster", *arguments], env=environment, stderr=subprocess.DEVNULL)
        )
        return processes[-1]

    start_command("scheduler", "--host", "127.0.0.1")
    yield lambda: start_command("worker")
    for process in processes:
        process.kill()
        process.wait()


def record_worker_pid(directory):
    """Return this worker's process id, after a delay unless a second worker has run a job."""
    (directory / str(os.getpid())).touch()
    time.sleep(0.5 * (len(list(directory.iterdir())) < 2))
    return os.getpid()


def test_jobs_run_only_on_workers_including_a_late_one(start_worker, tmp_path):
    (pid_directory := tmp_path / "pid_directory").mkdir()
    first_worker = start_worker()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            map_parallel, record_worker_pid, [(pid_directory,)] * 200, description="Noting", cluster=True
        )
        while not future.done() and not any(pid_directory.iterdir()):
            time.sleep(0.01)
        late_worker = start_worker()
        assert set(future.result(timeout=150)) == {first_worker.pid, late_worker.pid}


def test_cluster_is_closed_to_clients_without_the_key(start_worker, tmp_path):
    worker = start_worker()
    with cluster._connect_client(str(tmp_path / "keys")) as client:
        client.wait_for_workers(1, timeout=60)
        worker_addresses = client.nthreads().keys()
    assert (tmp_path / "keys").stat().st_mode & 0o077 == 0
    sockets = [socket.laddr for socket in psutil.Process(worker.pid).net_connections() if socket.status == "LISTEN"]
    assert {f"tls://127.0.0.1:{port}" for host, port in sockets if host != "127.0.0.1"} <= worker_addresses
    address = (tmp_path / "keys/address").read_text()
    for options in ({"address": address.replace("tls", "tcp")}, {"address": address, "security": Security.temporary()}):
        with pytest.raises((OSError, RuntimeError)):
            Client(**options, timeout=1, set_as_default=False)


def run_video_stages(sources, directory):
    decode_videos(sources, DecodeParams(), directory / "crops.parquet")
    copy_entries(align_videos(directory / "crops.parquet", AlignParams()), directory / "landmarks")
    traces = extract_study_traces(directory / "crops.parquet", directory / "landmarks", RoiParams())
    return {name: path.read_bytes() for name, path in traces.items()}


def test_results_equal_a_local_run_even_if_a_worker_is_killed(start_worker, tmp_path, monkeypatch):
    worker = start_worker()
    start_worker()
    keys = os.environ.pop("KINPIPE_CLUSTER")
    videos = [write_face_video(tmp_path / f"{bpm}.mp4", seconds=3, bpm=bpm) for bpm in range(60, 80)]
    sources = {hash_file(video)[:24]: Source(video) for video in videos}
    local = run_video_stages(sources, tmp_path / "local")
    cohort, _, pairs = make_paired_cohort()
    pulses = PulseWindows(cohort.table, np.random.default_rng(0).standard_normal((306, 1, 40), np.float32), 50)
    training = (pulses, cohort, pairs, Architecture("harmonics"), TrainParams(max_steps=2))
    scores = score_videos(*training).table

    shared_cache = tmp_path / "shared_cache-cache"
    monkeypatch.setenv("KINPIPE_CACHE", str(shared_cache))
    monkeypatch.setenv("KINPIPE_CLUSTER", keys)
    monkeypatch.setattr("kinpipe.video.crop_cache.decode_video", None)  # So that decoding in this process would fail.
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_video_stages, sources, tmp_path / "remote")
        while not future.done() and len(list(shared_cache.glob("decode/*.crc"))) < 3:
            time.sleep(0.002)
        worker.kill()
        assert len(list(shared_cache.glob("decode/*.crc"))) < len(videos)
        assert future.result(timeout=120) == local
    assert len(local) == len(videos)
    monkeypatch.setattr("kinpipe.models.cross_validation.run_jobs", None)
    assert score_videos(*training).table.equals(scores)
