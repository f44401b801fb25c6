"""Conversion of container timestamps to frame times that start at zero and strictly increase."""

import bisect
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
_MAX_REORDER_DEPTH = 16  # Frames. B-frames displace a timestamp by at most this many positions.
_MIN_CLOCK_RESET_S = 1.0  # A backward jump beyond both this and the reorder depth is a clock reset.
_MAX_FRAME_INTERVAL_S = 0.5  # A longer interval is a gap, so it is clipped in the estimate of the frame interval.
_INTERVAL_SMOOTHING = 0.2  # Weight of the latest interval in that estimate, an exponential moving average.


class TimedItem(NamedTuple, Generic[T]):
    """A frame or packet with its time in seconds since the first one."""

    time_s: float
    item: T
    is_discontinuity: bool  # The clock resets at this item: two recordings were concatenated.


class _ReorderBuffer(Generic[T]):
    """Pairs items, in arrival order, with their timestamps, in sorted order."""

    def __init__(self, frame_interval_s: float) -> None:
        self.frame_interval_s = frame_interval_s
        self._output_time_s = -frame_interval_s
        self.items: deque[tuple[T, bool]] = deque()
        self.timestamps_s: list[float] = []

    def pop_items(self, flush: bool) -> Iterator[TimedItem[T]]:
        """Yield items while the earliest timestamp is the expected next one, or all items if `flush` is set."""
        while self.items:
            duplicate_count = bisect.bisect_right(self.timestamps_s, self._output_time_s + 1e-6)
            has_later_timestamp = duplicate_count < len(self.timestamps_s)
            is_next = has_later_timestamp and self.timestamps_s[0] < self._output_time_s + 1.5 * self.frame_interval_s
            if not (is_next or flush or len(self.items) > _MAX_REORDER_DEPTH):
                return
            interval_s = self.frame_interval_s
            if has_later_timestamp:  # Frames that share a timestamp are spaced uniformly up to the next one.
                interval_s = (self.timestamps_s[duplicate_count] - self._output_time_s) / (duplicate_count + 1)
            self._output_time_s += interval_s
            clipped_interval_s = min(interval_s, _MAX_FRAME_INTERVAL_S)
            self.frame_interval_s += _INTERVAL_SMOOTHING * (clipped_interval_s - self.frame_interval_s)
            del self.timestamps_s[0]
            yield TimedItem(self._output_time_s, *self.items.popleft())


def normalize_timestamps(
    items: Iterable[tuple[float | None, T]], frame_interval_s: float, max_gap_s: float
) -> Iterator[TimedItem[T]]:
    """Yield every item in its original order, with a strictly increasing time.

    Args:
        items: Pairs of a timestamp in seconds, or None if it is missing, and an item.
        frame_interval_s: Initial estimate of the time between items, used to fill in missing timestamps.
        max_gap_s: A forward jump longer than this is a clock reset, as a backward jump is.
    """
    buffer: _ReorderBuffer[T] = _ReorderBuffer(frame_interval_s)
    origin_s = None
    latest_s = -frame_interval_s
    for timestamp_s, item in items:
        time_s = latest_s + buffer.frame_interval_s
        is_discontinuity = False
        if timestamp_s is not None:
            if origin_s is not None:
                earliest_s = latest_s - max(_MIN_CLOCK_RESET_S, _MAX_REORDER_DEPTH * buffer.frame_interval_s)
                is_discontinuity = not earliest_s < timestamp_s - origin_s < latest_s + max_gap_s
            if origin_s is None or is_discontinuity:
                origin_s = timestamp_s - time_s
            time_s = timestamp_s - origin_s
        latest_s = max(latest_s, time_s)
        bisect.insort(buffer.timestamps_s, time_s)
        buffer.items.append((item, is_discontinuity))
        yield from buffer.pop_items(flush=False)
    yield from buffer.pop_items(flush=True)
