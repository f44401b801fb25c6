"""The batched mean scores of templates, against a loop over their file pairs."""

from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinpipe.inference import template_scores
from tests.helpers.inference import create_model

MODEL = create_model()  # Its score is the negated distance.


def test_two_parents_have_equal_weight_whatever_their_file_counts():
    vectors = np.array([[1.0, 0], [3, 0], [10, 0], [0, 0]])
    scores = template_scores.compute_template_scores(MODEL, vectors, np.array([2, 1, 1]), np.array([[0, 1, 2]]))
    assert scores == pytest.approx([-6])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    file_counts=st.lists(st.integers(1, 5), min_size=1, max_size=6),
    person_count=st.sampled_from([2, 3]),
    batch_size=st.integers(1, 40),
)
def test_scores_are_means_over_file_pairs_at_any_batch_size(file_counts, person_count, batch_size):
    rng = np.random.default_rng(0)
    templates = [rng.standard_normal((count, 3)) for count in file_counts]
    comparisons = rng.integers(len(templates), size=(7, person_count))
    expected = [
        np.mean(
            [
                np.mean([-np.linalg.norm(a - b) for a, b in product(templates[reference], templates[probe])])
                for reference in references
            ]
        )
        for *references, probe in comparisons
    ]
    vectors = np.pad(np.vstack(templates), ((0, 0), (0, 1)))  # No hubness penalty.
    with patch.object(template_scores, "_BATCH_SIZE", batch_size):
        scores = template_scores.compute_template_scores(MODEL, vectors, np.array(file_counts), comparisons)
    assert scores == pytest.approx(expected)
