"""Runs stages in a scratch directory, without DVC and with a separate artifact cache."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from ruamel.yaml import YAML

CHECKOUT = Path(__file__).resolve().parents[1]
_POLL_INTERVAL_S = 0.2


def write_params(study: Path, **changes: dict) -> None:
    """Write the project's params.yaml to the directory `study`, with `changes` merged into the named sections."""
    yaml = YAML(typ="safe")
    params = yaml.load(CHECKOUT / "params.yaml")
    yaml.dump({section: values | changes.get(section, {}) for section, values in params.items()}, study / "params.yaml")


def _read_peak_memory_mb(pid: int) -> float:
    """Return the largest peak resident memory in MB of the process `pid` and its children, as Linux records it."""
    try:
        process_ids = [pid, *(child.pid for child in psutil.Process(pid).children())]
        statuses = (Path(f"/proc/{process_id}/status").read_text() for process_id in process_ids)
        return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024
    except (psutil.Error, OSError, IndexError):  # The process has just exited.
        return 0.0


def _wait_for_process(process: subprocess.Popen) -> float:
    """Wait until `process` exits, and return the peak memory in MB of the largest of it and its children."""
    peak_mb = 0.0
    while True:
        try:
            process.wait(_POLL_INTERVAL_S)
            return peak_mb
        except subprocess.TimeoutExpired:
            peak_mb = max(peak_mb, _read_peak_memory_mb(process.pid))


class Cost(NamedTuple):
    """The wall time of one or more commands, and the peak memory of their largest process."""

    elapsed_s: float
    peak_mb: float


def measure_command(*command: object, directory: Path | None = None) -> Cost:
    """Run `command` in `directory` without its standard output, and raise `CalledProcessError` if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=directory, stdout=subprocess.DEVNULL)
    peak_mb = _wait_for_process(process)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, peak_mb)


def run_stages(study: Path, *stages: str, workers: int | None = None) -> Cost:
    """Run `stages` in the directory `study`, and exit with the log of one that fails."""
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT), "KINPIPE_CACHE": str(study / "cache")}
    environment |= {"KINPIPE_WORKERS": str(workers)} if workers else {}
    start = time.perf_counter()
    peak_mb = 0.0
    for stage in stages:
        with (study / "log").open("w") as log:
            command = [sys.executable, "-m", f"stages.{stage}"]
            process = subprocess.Popen(command, cwd=study, env=environment, stdout=log, stderr=log)
        peak_mb = max(peak_mb, _wait_for_process(process))
        if process.returncode:
            sys.exit((study / "log").read_text())
    return Cost(time.perf_counter() - start, peak_mb)
