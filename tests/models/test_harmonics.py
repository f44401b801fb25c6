"""The spectral features of the harmonics model."""

import numpy as np
import pytest
import torch

from kinpipe.models.catalogue import Architecture
from kinpipe.models.network import WindowShape


def test_features_match_known_harmonics_at_any_phase():
    phases = 2 * np.pi * 3.3 * np.arange(125) / 125 + np.arange(6)[:, None]
    pulses = np.cos(phases) + 0.4 * np.cos(2 * phases + 0.8) + 0.2 * np.cos(3 * phases - 1)
    network = Architecture("harmonics").build(WindowShape(1, 125), 0)
    expected = [np.log(3.3), 0.4 * np.cos(0.8), 0.4 * np.sin(0.8), 0.2 * np.cos(1), -0.2 * np.sin(1)]
    assert network.trunk(torch.tensor(pulses[:, None]).float(), None).numpy() == pytest.approx(
        np.array([expected] * 6), abs=0.04
    )
