"""Runs independent jobs on this machine's cores or, with KINPIPE_CLUSTER, on a Dask cluster."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.console import is_verbose, track_progress
from kinpipe.runtime.errors import OUT_OF_MEMORY_ADVICE, KinpipeError
from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.imports import PACKAGE_DIRECTORY
from kinpipe.runtime.process import initialize_process
from kinpipe.runtime.registry import EXTENSIONS_PACKAGE, find_extension_root

logger = logging.getLogger(__name__)
R = TypeVar("R")
_JOBLIB_CONFIG = {"backend": "loky", "inner_max_num_threads": 1, "initializer": initialize_process}
_WORKER_DIED_MESSAGE = f"A worker process died, most often for lack of memory. {OUT_OF_MEMORY_ADVICE}"


def _get_worker_limit() -> int:
    text = os.environ.get("KINPIPE_WORKERS") or str(joblib.cpu_count())
    if not text.isdecimal() or int(text) < 1:
        raise KinpipeError(f"KINPIPE_WORKERS must be a positive integer; got {text!r}.")
    return int(text)


@cache
def _hash_all_code() -> str:
    """Return a hash of the source of kinpipe and of the current study's extensions."""
    library_paths = sorted(set(PACKAGE_DIRECTORY.rglob("*.py")) - set(PACKAGE_DIRECTORY.glob("template/**/*.py")))
    study_root = find_extension_root()
    extension_paths = sorted((study_root / EXTENSIONS_PACKAGE).rglob("*.py")) if study_root else []
    return hash_values([hash_file(path) for path in [*library_paths, *extension_paths]])


class _Call:
    """One job. This is not a tuple or a dataclass, because Dask would traverse its fields."""

    def __init__(
        self, index: int, function: Callable[..., Any], arguments: tuple[Any, ...], code_hash: str | None = None
    ) -> None:
        self._index = index
        self._function = function
        self._arguments = arguments
        self._code_hash = code_hash

    def run(self) -> tuple[int, Any]:
        if self._code_hash and _hash_all_code() != self._code_hash:
            raise KinpipeError(
                "A worker has another kinpipe or other extensions than this study. "
                "Start it in the study's directory, in the same Python environment."
            )
        first, *rest = self._arguments
        with first.write_atomically() if isinstance(first, CacheEntry) else nullcontext(first) as first_argument:
            return self._index, self._function(first_argument, *rest)


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Ignore SIGINT in the block. Workers started in it inherit that, so only this process reports Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _map_locally(calls: list[_Call], worker_count: int) -> Iterator[tuple[int, Any]]:
    with joblib.parallel_config(**_JOBLIB_CONFIG), threadpool_limits(1):
        parallel = joblib.Parallel(worker_count, batch_size=1, return_as="generator_unordered", mmap_mode="c")
        with _ignore_sigint():
            completed = parallel(joblib.delayed(call.run)() for call in calls)
        yield from completed


def map_parallel(
    function: Callable[..., R],
    jobs: Sequence[tuple[Any, ...]],
    *,
    description: str,
    cluster: bool = False,
    max_workers: int | None = None,
) -> list[R]:
    """Return `function(*job)` for each of `jobs`, in order. If any job fails, raise its error.

    Args:
        function: A picklable function. Each worker runs it with one thread, to avoid oversubscription.
        jobs: Argument tuples. A cache entry in first position is replaced by the path at which to write it.
        description: Label of the progress bar.
        cluster: Whether the jobs may run on the cluster that KINPIPE_CLUSTER names.
        max_workers: Upper limit on the number of local worker processes.
    """
    if not jobs:
        return []
    try:
        if cluster and (address := os.environ.get("KINPIPE_CLUSTER")):
            from kinpipe.runtime.cluster import map_on_cluster

            calls = [_Call(index, function, job, _hash_all_code()) for index, job in enumerate(jobs)]
            completed = map_on_cluster(address, _Call.run, calls)
        else:
            worker_count = max(1, min(_get_worker_limit(), len(jobs), max_workers or len(jobs)))
            completed = _map_locally([_Call(index, function, job) for index, job in enumerate(jobs)], worker_count)
        results = dict(track_progress(completed, len(jobs), description=description))
    except BrokenExecutor:
        raise KinpipeError(_WORKER_DIED_MESSAGE) from None
    return [results[index] for index in range(len(jobs))]


def compute_missing(
    function: Callable[..., None], jobs: Sequence[tuple[Any, ...]], *, description: str, **options: Any
) -> list[Path]:
    """Run the `jobs` whose cache entry, their first item, is missing or corrupt, and return every entry's path.

    `function`, the label and `options` are passed to the parallel map above.
    """
    missing = {job[0]: job for job in jobs if not job[0].is_intact()}
    if is_verbose():
        logger.info("%s: %d to compute, %d cached", description, len(missing), len(jobs) - len(missing))
    map_parallel(function, list(missing.values()), description=description, **options)
    return [job[0].path for job in jobs]
