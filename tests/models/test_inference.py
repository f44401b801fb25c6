"""Embedding of recordings with stored weights. The `meta` device simulates a GPU."""

import numpy as np
import pytest
import torch

from kinpipe.models.catalogue import MODELS, Architecture
from kinpipe.models.inference import embed_recordings
from kinpipe.models.network import WindowShape


@pytest.mark.parametrize("name", MODELS)
def test_pulse_network_runs_on_given_device_in_one_batch(name):
    network = Architecture(name).build(WindowShape(3, 40), 0)
    weights = {key: tensor.detach().numpy() for key, tensor in network.named_parameters()}
    outputs = []
    network.register_forward_hook(lambda _module, _inputs, output: outputs.append((output.is_meta, len(output))))
    with pytest.raises(NotImplementedError, match="meta tensor"):
        embed_recordings(network, weights, [np.ones((2, 3, 40), np.float32)] * 3, torch.device("meta"))
    assert outputs == [(True, 6)]


def test_recording_embedding_is_mean_over_its_own_windows():
    network = Architecture().build(WindowShape(3, 40), 0).eval()
    weights = {key: tensor.detach().numpy() for key, tensor in network.named_parameters()}
    recordings = np.split(np.random.default_rng(0).standard_normal((6, 3, 40), np.float32), [1, 4])
    expected = [network(torch.tensor(windows)).detach().numpy().mean(0) for windows in recordings]
    np.testing.assert_array_equal(embed_recordings(network, weights, recordings, torch.device("cpu")), expected)
