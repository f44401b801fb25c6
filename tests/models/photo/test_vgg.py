"""The Siamese VGG's layers and pretrained weights."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from kinpipe.models.photo.vgg import SiameseVgg, VggParams
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.photo_training import SMALL_VGG_PARAMS, generate_random_images


@pytest.fixture
def source_network():
    return SiameseVgg(SMALL_VGG_PARAMS)


@pytest.fixture
def weights_path(source_network, tmp_path):
    """Save the convolutions and one dense layer of `source_network` under timm's names."""
    weights = {name: tensor for name, tensor in source_network.state_dict().items() if name.startswith("features")}
    weights["pre_logits.fc2.weight"] = source_network.dense[1].weight[..., None, None]
    save_file(weights, tmp_path / "timm.safetensors")
    return tmp_path / "timm.safetensors"


def test_layer_widths_match_paper():
    with torch.device("meta"):
        widths = [len(tensor) for name, tensor in SiameseVgg(VggParams()).named_parameters() if "bias" in name]
    assert widths == [64, 64, 128, 128, *[256] * 3, *[512] * 6, 4096, 4096, 2622, 1024, 512, 256, 128, 2]


def test_comparison_is_symmetric():
    network = SiameseVgg(SMALL_VGG_PARAMS).eval()
    a, b = network(generate_random_images(4)).chunk(2)
    torch.testing.assert_close(network.compare(a, b), network.compare(b, a), rtol=0, atol=0)


def test_weights_load_under_timm_names(source_network, weights_path):
    network = SiameseVgg(SMALL_VGG_PARAMS)
    network.load_pretrained_weights(weights_path)
    assert torch.equal(network.features[28].weight, source_network.features[28].weight)
    assert torch.equal(network.dense[1].weight, source_network.dense[1].weight)


def test_pretrained_weights_default_to_imagenet_normalization(weights_path):
    network = SiameseVgg(SMALL_VGG_PARAMS)
    assert network.pixel_mean[0].item() == 127.5
    network.load_pretrained_weights(weights_path)
    assert network.pixel_mean[0].item() == pytest.approx(123.675)


def test_weights_of_another_width_are_rejected(weights_path):
    with pytest.raises(KinpipeError, match="does not fit"):
        SiameseVgg(replace(SMALL_VGG_PARAMS, width=1 / 8)).load_pretrained_weights(weights_path)
