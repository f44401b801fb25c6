"""A Dask cluster that only its owner can use, and job submission to it.

A scheduler executes code for any client that connects. So every connection uses mutual TLS, with a key that is stored
in a private directory beside the scheduler's address.
"""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, TypeVar

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import write_bytes
from kinpipe.runtime.registry import add_study_to_import_path

try:
    import dask
    from distributed import Client, KilledWorker, Scheduler, Security, Worker, as_completed
except ImportError:
    raise KinpipeError("A cluster needs Dask. Install kinpipe with its `cluster` extra.") from None

R = TypeVar("R")
_ADDRESS_FILENAME = "address"
_CERTIFICATE_FILENAME = "certificate.pem"
_KEY_FILENAME = "key.pem"
# Dask always starts an unauthenticated HTTP server, so it is bound to loopback and given no routes.
_DASHBOARD_ADDRESS = "127.0.0.1:0"
_NO_HTTP_ROUTES: dict[str, list[str]] = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
_SCHEDULER_START_TIMEOUT_S = 30
_POLL_INTERVAL_S = 0.1


def _load_security(key_directory: Path) -> Security:
    files = {"cert": str(key_directory / _CERTIFICATE_FILENAME), "key": str(key_directory / _KEY_FILENAME)}
    options = {f"tls_{role}_{kind}": file for role in ("scheduler", "worker", "client") for kind, file in files.items()}
    return Security(require_encryption=True, tls_ca_file=files["cert"], **options)


def _wait_for_scheduler_address(key_directory: Path) -> str:
    deadline = time.monotonic() + _SCHEDULER_START_TIMEOUT_S
    while not (key_directory / _ADDRESS_FILENAME).is_file():
        if time.monotonic() > deadline:
            raise KinpipeError(
                f"No scheduler has started in {key_directory} within {_SCHEDULER_START_TIMEOUT_S} s. "
                "Run `kinpipe cluster scheduler`."
            )
        time.sleep(_POLL_INTERVAL_S)
    return (key_directory / _ADDRESS_FILENAME).read_text()


def _generate_keys(key_directory: Path) -> None:
    key_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.name for path in key_directory.iterdir()} - {
        _ADDRESS_FILENAME,
        _CERTIFICATE_FILENAME,
        _KEY_FILENAME,
        ".gitignore",
    }:
        raise KinpipeError(f"{key_directory} holds other files. Set KINPIPE_CLUSTER to a new directory.")
    key_directory.chmod(0o700)
    (key_directory / _ADDRESS_FILENAME).unlink(missing_ok=True)
    security = Security.temporary()
    contents = {
        ".gitignore": "*\n",
        _CERTIFICATE_FILENAME: security.tls_ca_file,
        _KEY_FILENAME: security.tls_client_key,
    }
    for name, text in contents.items():
        write_bytes(key_directory / name, text.encode())


def run_scheduler(key_directory: Path, host: str | None) -> None:
    """Write new TLS keys to `key_directory`, and run a scheduler on `host` until it is terminated."""

    async def serve() -> None:
        security = _load_security(key_directory)
        async with Scheduler(
            host=host, port=0, protocol="tls", security=security, dashboard_address=_DASHBOARD_ADDRESS, dashboard=False
        ) as scheduler:
            write_bytes(key_directory / _ADDRESS_FILENAME, scheduler.address.encode())
            loop = asyncio.get_running_loop()
            signal.signal(signal.SIGTERM, lambda *_: asyncio.run_coroutine_threadsafe(scheduler.close(), loop))
            await scheduler.finished()

    add_study_to_import_path()  # The scheduler unpickles jobs too.
    _generate_keys(key_directory)
    try:
        with dask.config.set(_NO_HTTP_ROUTES):
            asyncio.run(serve())
    finally:
        (key_directory / _ADDRESS_FILENAME).unlink(missing_ok=True)


def run_worker(key_directory: Path) -> None:
    """Run a single-threaded worker until the scheduler of `key_directory` stops."""

    async def serve(address: str) -> None:
        async with Worker(
            address,
            security=_load_security(key_directory),
            nthreads=1,
            memory_limit=0,
            dashboard_address=_DASHBOARD_ADDRESS,
        ) as worker:
            await worker.finished()

    add_study_to_import_path()
    with dask.config.set(_NO_HTTP_ROUTES):
        asyncio.run(serve(_wait_for_scheduler_address(key_directory)))


def _connect_client(cluster: str) -> Client:
    try:
        if "://" in cluster:
            return Client(cluster, set_as_default=False)
        key_directory = Path(cluster).expanduser()
        return Client(
            _wait_for_scheduler_address(key_directory), security=_load_security(key_directory), set_as_default=False
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise KinpipeError(f"No Dask scheduler answers at KINPIPE_CLUSTER={cluster}: {error}") from None


def map_on_cluster(cluster: str, function: Callable[..., R], calls: Sequence[Any]) -> Iterator[R]:
    """Yield `function(call)` for each of `calls`, in order of completion.

    `cluster` is a key directory or a scheduler's address. All calls are queued at the scheduler, which also assigns
    them to workers that join later.
    """
    with _connect_client(cluster) as client:
        try:
            for future in as_completed(client.map(function, calls, pure=False), loop=client.loop):
                yield future.result()
        except KilledWorker:
            raise BrokenExecutor from None
