"""The default loss of pulse networks."""

import pytest
import torch

from kinpipe.models.network import compute_contrastive_loss, compute_euclidean_distance


def test_contrastive_loss_matches_known_value():
    distances = compute_euclidean_distance(torch.tensor([[0.3, 0.4], [0.15, 0.2], [3, 4]]), torch.zeros(3, 2))
    assert compute_contrastive_loss(distances, torch.tensor([1.0, 0, 0]), 1.0) == pytest.approx((0.5**2 + 0.75**2) / 3)
