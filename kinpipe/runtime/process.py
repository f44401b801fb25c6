"""Initialization of a process that kinpipe owns: a stage, a command or a worker."""

import atexit
import gc

from kinpipe.runtime.console import configure_logging

_GC_THRESHOLD = 100_000  # Allocations. At Python's default, importing torch or SciPy triggers a thousand collections.


def initialize_process() -> None:
    """Set up console logging, and defer garbage collection, which would take a quarter of a short stage's time."""
    configure_logging()
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
