"""Sampling of training batches."""

import numpy as np
import pytest

from kinpipe.models.sampler import PairSampler, draw_batches, make_batch_labels
from tests.helpers.training import list_tasks


@pytest.fixture(scope="module")
def pairs():
    return list_tasks(1)[0].train


def test_batches_list_each_window_once(pairs):
    batches = draw_batches([PairSampler(pairs, 0)], 5, 30)
    windows, _, _ = PairSampler(pairs, 0).draw(5, 30)
    np.testing.assert_array_equal(
        np.take_along_axis(batches.unique_windows, batches.inverse_indices, -1)[:, 0], windows
    )
    assert (batches.inverse_indices.max(-1)[:, 0] + 1).tolist() == [len(set(batch)) for batch in windows]


def test_first_half_of_batch_is_kin(pairs):
    _, family_ids, _ = PairSampler(pairs, 0).draw(5, 30)
    np.testing.assert_array_equal(family_ids[:, :30] == family_ids[:, 30:], [np.arange(30) < 15] * 5)


@pytest.mark.parametrize("batch_size", [2, 7, 30])
def test_window_reuse_draws_only_listed_pairs(batch_size, pairs):
    labels = {(a, b): is_kin for a, b, is_kin in zip(*pairs.first_windows, pairs.is_kin, strict=True)}
    windows, _, _ = PairSampler(pairs, 0, reuse_windows=True).draw(200, batch_size)
    for first_windows in windows - windows % 2:  # Each video has two windows.
        drawn_pairs = zip(first_windows[:batch_size], first_windows[batch_size:], strict=True)
        assert [labels[pair] for pair in drawn_pairs] == make_batch_labels(batch_size).tolist()


@pytest.mark.parametrize("batch_size", [2, 7, 30])
def test_window_reuse_reduces_distinct_windows(batch_size, pairs):
    def count_distinct_windows(reuse_windows):
        return sum(len(set(batch)) for batch in PairSampler(pairs, 0, reuse_windows).draw(200, batch_size)[0])

    assert count_distinct_windows(True) < 0.85 * count_distinct_windows(False)
