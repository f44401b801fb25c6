"""User-facing errors, and the exception hook that prints them without a traceback."""

import difflib
import errno
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

from kinpipe.runtime.memory import is_out_of_memory

logger = logging.getLogger(__name__)

INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, the shell's convention.
OUT_OF_MEMORY_ADVICE = (
    "Finished work is kept: run again with a lower KINPIPE_WORKERS or, in training, a lower batch_size."
)


class KinpipeError(Exception):
    """An error that the user can correct. It is printed without a traceback."""


class Unusable(KinpipeError):  # noqa: N818 (a released name)
    """One video or photo yields no measurement. A run excludes it and continues."""


def suggest_close_match(word: str, choices: Iterable[str]) -> str:
    """Return a suggestion of the one of `choices` that is most similar to `word`, or an empty string if none is."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), choices_by_lowercase, n=1, cutoff=0.5)
    return f" Did you mean {choices_by_lowercase[matches[0]]!r}?" if matches else ""


def format_invalid_choice(name: str, value: object, allowed: Iterable[str]) -> str:
    """Return the error message for the parameter `name`, whose `value` is not among `allowed`."""
    allowed = list(allowed)
    return f"{name} must be one of {', '.join(allowed)}; got {value!r}.{suggest_close_match(str(value), allowed)}"


def build_validation_error(location: str, problems: list[str]) -> KinpipeError:
    """Return one error that lists all `problems` in `location`, so that they can be fixed together."""
    return KinpipeError(f"Fix the following in {location}:\n" + "\n".join(f"  - {problem}" for problem in problems))


def raise_all(where: str, problems: list[str]) -> None:
    """Raise one `KinpipeError` that lists all `problems`, if any. `where` names the file or directory."""
    if problems:
        raise build_validation_error(where, problems)


def require_file(path: Path) -> None:
    """Raise `KinpipeError` unless `path` is a regular file."""
    if path.is_dir():
        raise KinpipeError(f"{path} is a folder, and a file is needed.")
    if not path.is_file():
        raise KinpipeError(f"There is no file {path}.")


@contextmanager
def attach_filename_to_os_error(path: Path) -> Iterator[None]:
    """Set `path` as the filename of an `OSError` in the block. Errors of `read` and `write` have none."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise


def _format_user_error(error: BaseException) -> str | None:
    """Return the message for `error`, or None if it indicates a bug in kinpipe."""
    if isinstance(error, KinpipeError):
        return str(error)
    if is_out_of_memory(error):
        return f"There is not enough memory. {OUT_OF_MEMORY_ADVICE}"
    if not isinstance(error, OSError):
        return None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full, so {error.filename or 'a file'} could not be written. "
            "Finished work is kept: free some space, or set KINPIPE_CACHE to a larger disk, and run again."
        )
    if error.errno == errno.EISDIR:
        return f"{error.filename} is a folder, and a file is needed."
    if error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions, then run again."
    return f"{error}. Check the path and its permissions, then run again."


def handle_uncaught_exception(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Log `error` as a message, or with its `traceback` if it is a bug. This is a `sys.excepthook`."""
    if isinstance(error, KeyboardInterrupt):
        logger.error("Interrupted. Finished work is kept: run the command again to go on.")
    elif message := _format_user_error(error):
        logger.error("Error: %s", message)
    else:
        sys.__excepthook__(error_type, error, traceback)
