"""Training networks of stock layers, alone and together. `make test-gpu` runs these on a GPU, without conftest.py."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from kinpipe.models.catalogue import MODELS, Architecture
from kinpipe.models.inference import embed_recordings, embed_windows
from kinpipe.models.network import WindowShape
from kinpipe.models.state import get_weights
from kinpipe.models.train_params import AugmentParams, TrainParams
from kinpipe.models.training import train_models
from kinpipe.runtime.device import select_device
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.networks import STOCK_NETWORKS, Gru, ResNet
from tests.helpers.training import get_signals, list_tasks, mask_test_windows

# SGD, because Adam amplifies the rounding errors of gradients near zero.
PARAMS = TrainParams(optimizer="sgd", lr=0.01, batch_size=8, max_steps=4, check_every=2)
OPTIONS = replace(PARAMS, weight_decay=0.1, schedule="cosine", augment=AugmentParams(0.3, 0.3, 0.2))
SHAPE = WindowShape(3, 125)


@pytest.fixture(autouse=True)
def register_networks(monkeypatch):
    for name, network_class in STOCK_NETWORKS.items():
        monkeypatch.setitem(MODELS, name, network_class)


@pytest.fixture(scope="module")
def signals():
    return get_signals().to(select_device())


@pytest.fixture(scope="module")
def tasks():
    """Seed 1 of the first fold, and seed 0 of the second."""
    return list_tasks(3, seed_count=2)[1:]


@pytest.mark.parametrize(("name", "params"), [*((name, PARAMS) for name in STOCK_NETWORKS), ("resnet", OPTIONS)])
def test_model_trained_with_others_matches_model_trained_alone_on_cpu(name, params, signals, tasks):
    for task, actual in zip(tasks, train_models(signals, tasks, Architecture(name), params)[1], strict=True):
        _, (expected,) = train_models(signals.cpu(), [task], Architecture(name), params)
        torch.testing.assert_close(actual.weights, expected.weights, rtol=1e-3, atol=1e-4, check_device=False)
        assert actual.curve.train_losses == pytest.approx(expected.curve.train_losses, rel=1e-3)


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize(
    ("name", "is_vectorized"), [("resnet", True), ("transformer", True), ("gru", False), ("running_scale", False)]
)
def test_training_reports_if_network_cannot_be_vectorized(name, is_vectorized, signals, tasks, caplog):
    with caplog.at_level(logging.INFO, "kinpipe"):
        train_models(signals, tasks, Architecture(name), PARAMS)
    assert ("one at a time" not in caplog.text) == is_vectorized


@pytest.mark.parametrize("name", STOCK_NETWORKS)
def test_stored_weights_reproduce_embeddings_in_network_of_another_seed(name, signals, tasks):
    network, (result,) = train_models(signals, tasks[:1], Architecture(name), PARAMS)
    stored = load(save({key: np.ascontiguousarray(tensor.cpu()) for key, tensor in result.weights.items()}))
    recordings = np.split(get_signals()[:4].numpy(), 4)
    actual = embed_recordings(Architecture(name).build(SHAPE, 0), stored, recordings, signals.device)
    np.testing.assert_allclose(actual, embed_windows(network, result.weights, signals[:4]), atol=1e-5)


def test_weights_without_buffers_load_as_in_release_0_2():
    network = Architecture("resnet").build(SHAPE, 0).eval()
    parameters = dict(Architecture("resnet").build(SHAPE, 0).named_parameters())
    expected = network(get_signals()[:2]).detach()
    np.testing.assert_array_equal(embed_windows(network, parameters, get_signals()[:2]), expected)


@pytest.mark.parametrize("task_count", [1, 2])
def test_only_frozen_layers_keep_their_weights_and_statistics(task_count, signals, tasks):
    architecture = Architecture("frozen_stem")
    trained = train_models(signals, tasks[:task_count], architecture, OPTIONS)[1][0].weights
    initial = get_weights(architecture.build(SHAPE, tasks[0].seed))
    unchanged = [name for name, tensor in initial.items() if torch.equal(tensor, trained[name].cpu())]
    assert unchanged == [name for name in initial if name.startswith("stem.")]


@pytest.mark.parametrize("name", ["resnet", "transformer"])
def test_stacked_training_does_not_read_test_windows(name, signals, tasks):
    task = tasks[0]
    masked_signals = mask_test_windows(signals, task)
    assert masked_signals[0].isnan().all()  # Batches must not be padded with index 0.
    expected, actual = (
        train_models(windows, [task, replace(task, seed=5)], Architecture(name), OPTIONS)[1][0].weights
        for windows in (signals, masked_signals)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


class SequenceFirstGru(Gru):
    def __init__(self, shape, params):
        super().__init__(shape, params)
        self.rnn.batch_first = False


class UntrackedResNet(ResNet):
    def __init__(self, shape, params):
        super().__init__(shape, params)
        self.block[1] = torch.nn.BatchNorm1d(8, track_running_stats=False)


class BatchScaledGru(Gru):
    def trunk(self, windows, noise):
        return super().trunk(windows / windows.std(), noise)


@pytest.mark.parametrize("network_class", [SequenceFirstGru, UntrackedResNet, BatchScaledGru])
def test_network_that_mixes_windows_in_evaluation_is_rejected(network_class, signals, tasks, monkeypatch):
    monkeypatch.setitem(MODELS, "mixing", network_class)
    with pytest.raises(KinpipeError, match="would depend on other videos"):
        train_models(signals, tasks, Architecture("mixing"), PARAMS)


def test_error_in_network_is_not_hidden_by_the_fallback(signals, tasks, monkeypatch):
    monkeypatch.setattr(ResNet, "head", lambda self, features, noise: features @ features)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        train_models(signals, tasks, Architecture("resnet"), PARAMS)
