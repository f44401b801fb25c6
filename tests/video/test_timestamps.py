"""Normalization of reordered, missing, duplicate and discontinuous timestamps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe.video.timestamps import normalize_timestamps

FRAME_INTERVAL_S = 0.04


def normalize_indexed_timestamps(timestamps_s):
    items = ((timestamp_s, index) for index, timestamp_s in enumerate(timestamps_s))
    return list(normalize_timestamps(items, FRAME_INTERVAL_S, max_gap_s=10))


@given(st.lists(st.permutations(range(4)), min_size=1, max_size=8))
def test_reordered_timestamps_are_sorted_without_reordering_the_items(permutations):
    indices = [0, *(1 + 4 * group + index for group, permutation in enumerate(permutations) for index in permutation)]
    results = normalize_indexed_timestamps([9 + index * FRAME_INTERVAL_S for index in indices])
    assert [result.item for result in results] == list(range(len(indices)))
    assert [result.time_s for result in results] == pytest.approx(np.arange(len(indices)) * FRAME_INTERVAL_S)


@pytest.mark.parametrize("timestamps_s", [[5, None, None, 5.12], [5, 5.04, 5.04, 5.12]], ids=["missing", "duplicate"])
def test_missing_and_duplicate_timestamps_are_interpolated(timestamps_s):
    results = normalize_indexed_timestamps(timestamps_s)
    assert [result.time_s for result in results] == pytest.approx([0, 0.04, 0.08, 0.12])


@pytest.mark.parametrize("restart_s", [0, 500])
def test_clock_reset_is_removed_and_flagged(restart_s):
    results = normalize_indexed_timestamps([100, 100.04, restart_s, restart_s + 0.04])
    assert [result.time_s for result in results] == pytest.approx([0, 0.04, 0.08, 0.12])
    assert [result.is_discontinuity for result in results] == [False, False, True, False]
