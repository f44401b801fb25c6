"""Recognizes out-of-memory errors without importing the libraries that raise them."""

import errno
import re

# torch, the CUDA libraries, OpenCV and onnxruntime use one exception class for many failures, so the text decides.
_OUT_OF_MEMORY_PATTERN = re.compile(
    "out ?of ?memory|can't allocate memory|insufficient memory|failed to allocate|alloc(ation)?_failed", re.IGNORECASE
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation of host or GPU memory."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_PATTERN.search(f"{type(error).__name__}: {error}"))
