"""Maps the headers of a signal file to column roles, and reads the time unit from a header."""

import re
from collections.abc import Sequence

from kinpipe.datasets.columns import normalize_header
from kinpipe.datasets.exclusions import ExclusionReason

VALUE_ROLES = {"pulse", "r", "g", "b", "bpm"}
# All patterns match a header in lower case, without whitespace and punctuation.
_SECONDS_PER_UNIT = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uμ]s|[uμ]secs?|micros|microseconds?": 1e-6,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
}
_TIME_NAME = "(unix|epoch|elapsed|sensor|date)?(timestamps?|timer?)|t|elapsed"
_INDEX_SUFFIX = "(id|index|idx|no|nr|num|number)?"
# For each role, in order of precedence.
_ROLE_PATTERNS = {
    "time_s": [
        "times",
        "(time|t|timestamps?|elapsed)(in)?(s|secs?|seconds)?|seconds",
        f"({_TIME_NAME})(in)?({'|'.join(_SECONDS_PER_UNIT)})?|ms|millis|milliseconds",
    ],
    "frame": [f"(frame|sample){_INDEX_SUFFIX}"],
    "roi": ["roi", f"(roi|channel|patch|region){_INDEX_SUFFIX}"],
    "pulse": ["pulse|[ri]?ppg|bvp|pleth|waveform", "(pulse|ppg|pleth)(wave|waveform|signal)"],
    "r": ["r", "red"],
    "g": ["g", "green"],
    "b": ["b", "blue"],
    "bpm": ["bpm", "(hr|heartrate|pulserate)(bpm)?", "pr|(pr|pulse)bpm"],
}


def _match_role(role: str, names: list[str]) -> list[int]:
    matches = ([i for i, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in _ROLE_PATTERNS[role])
    return next(filter(None, matches), [])


def find_candidates(headers: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices of the `headers` that could have each role. Roles without a candidate are omitted.

    A header also matches without its bracketed unit, as "PPG (mV)" does, if no other header has that role.
    """
    names = list(map(normalize_header, headers))
    candidates = {role: _match_role(role, names) for role in _ROLE_PATTERNS}
    matched_indices = {index for indices in candidates.values() for index in indices}
    unitless_names = [
        "" if i in matched_indices else normalize_header(re.split(r"[(\[]", header)[0])
        for i, header in enumerate(headers)
    ]
    candidates = {role: indices or _match_role(role, unitless_names) for role, indices in candidates.items()}
    return {role: indices for role, indices in candidates.items() if indices}


def require_single_candidate(role: str, headers: Sequence[str]) -> None:
    """Raise if more than one of `headers` could have `role`."""
    if len(headers) > 1:
        names = " and ".join(map(repr, headers))
        raise ExclusionReason.NOT_A_SIGNAL.build_error(f"{names} could each be {role}. Name only one of them {role!r}")


def parse_time_unit(header: str) -> float | None:
    """Return the seconds per unit that `header` declares, as "Time (ms)" does, or None if it declares no unit."""
    if re.fullmatch("timestamps?", normalize_header(header)):  # The plural "s" is not a unit.
        return None
    for unit, seconds in _SECONDS_PER_UNIT.items():
        if re.fullmatch(f"({_TIME_NAME})?(in)?({unit})", normalize_header(header)):
            return seconds
    return None
