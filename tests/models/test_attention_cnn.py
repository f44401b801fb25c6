"""The attention CNN's layers and its optimized forward pass."""

import pytest
import torch

from kinpipe.models.attention_cnn import AttentionCnnParams
from kinpipe.models.catalogue import Architecture
from kinpipe.models.network import WindowShape

memory_layouts = pytest.mark.parametrize("is_channels_last", [False, True])


def make_windows(is_channels_last):
    windows = torch.randn(5, 3, 20, generator=torch.Generator().manual_seed(0))
    return windows.mT.contiguous().mT if is_channels_last else windows


def run_reference_trunk(network, windows):
    feature_maps = network.convolutions["2"](network.convolutions["0"](windows).relu()).relu()
    return network.dense[0]((feature_maps * network.attention(feature_maps.mean(-1))[..., None]).flatten(1)).relu()


@pytest.fixture(params=[None, torch.bfloat16], ids=str)
def half_dtype(request, monkeypatch):
    monkeypatch.setattr("kinpipe.models.attention_cnn.get_half_dtype", lambda _: request.param)
    return request.param


def test_layer_shapes_match_paper():
    network = Architecture().build(WindowShape(100, 125), 0)
    shapes = [tuple(tensor.shape) for name, tensor in network.named_parameters() if "weight" in name]
    assert shapes == [(32, 100, 5), (64, 32, 5), (128, 64 * 117), (64, 128), (32, 64), (8, 64), (64, 8)]


def test_network_without_attention_has_five_layers():
    network = Architecture(params=AttentionCnnParams(attention=False)).build(WindowShape(1, 125), 0)
    assert len(list(network.parameters())) == 2 * 5


@memory_layouts
def test_evaluation_matches_float32_reference(is_channels_last, half_dtype):
    network = Architecture().build(WindowShape(3, 20), 0).eval()
    windows = make_windows(is_channels_last)
    torch.testing.assert_close(network.trunk(windows, None), run_reference_trunk(network, windows))


@memory_layouts
def test_training_gradient_matches_reference(is_channels_last, half_dtype):
    network = Architecture().build(WindowShape(3, 20), 0).train()
    windows = make_windows(is_channels_last)
    kernel = network.convolutions["0"].weight
    (actual,) = torch.autograd.grad(network.trunk(windows, None).square().sum(), kernel)
    (expected,) = torch.autograd.grad(run_reference_trunk(network, windows).square().sum(), kernel)
    assert (actual - expected).norm() < (0.1 if half_dtype else 1e-5) * expected.norm()
