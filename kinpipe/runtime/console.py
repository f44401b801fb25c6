"""Console output of the library: log messages on stderr, and progress bars where stderr is a terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
_VERBOSE = ContextVar("verbose", default=True)


class _ConsoleHandler(logging.StreamHandler):
    """Writes to the current `sys.stderr`, which a progress bar replaces while it is displayed."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or is_verbose():
            self.stream = sys.stderr
            super().emit(record)


def configure_logging() -> None:
    """Print kinpipe's log messages of level INFO and above, unless the application has installed a handler."""
    logger = logging.getLogger("kinpipe")
    if not logger.hasHandlers():
        logger.addHandler(_ConsoleHandler())
        logger.setLevel(logging.INFO)


@contextmanager
def set_verbosity(verbose: bool) -> Iterator[None]:
    """Show progress bars and INFO messages inside the block only if `verbose`. Warnings are always shown."""
    if verbose:
        configure_logging()
    token = _VERBOSE.set(verbose)
    try:
        yield
    finally:
        _VERBOSE.reset(token)


def is_verbose() -> bool:
    """Return whether progress is shown in the current context."""
    return _VERBOSE.get()


def track_progress(items: Iterable[T], total: int, *, description: str) -> Iterable[T]:
    """Return `items`, of length `total`, wrapped in a labelled progress bar if stderr is a terminal."""
    if total < 2 or not is_verbose() or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total=total, console=Console(stderr=True))
