"""The Siamese VGG-16 of Harisha et al. docs/references.md has the full citation."""

import pickle
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hub import Weights, find_weights

_IMAGENET_NORMALIZATION = {"pixel_mean": (0.485, 0.456, 0.406), "pixel_spread": (0.229, 0.224, 0.225)}
_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # (channels, convolution count)
# The two pretrained dense layers, as timm and torchvision name them.
_DENSE_LAYER_NAMES = {
    "pre_logits.fc1": "dense.0",
    "pre_logits.fc2": "dense.1",
    "classifier.0": "dense.0",
    "classifier.3": "dense.1",
}


@dataclass(frozen=True)
class VggParams:
    """The `faces.vgg` section of params.yaml.

    Attributes:
        weights: Initial weights: a file, a Hugging Face id, or `random`.
        width: Multiplier of every layer's width.
        input_px: Side of the square input image.
        folds: Number of folds to train and test.
        epochs: Number of epochs.
        pairs_per_epoch: Maximum number of training pairs sampled in an epoch.
        batch_size: Pairs in an optimizer step.
        lr: SGD learning rate.
        momentum: SGD momentum.
        max_grad_norm: Gradient clipping threshold.
        contrastive_weight: Weight of the contrastive loss, which is added to the cross-entropy.
        margin: Margin of the contrastive loss.
        seed: Seed of initialization, sampling and augmentation.
    """

    weights: str = "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
    width: float = field(default=1.0, metadata={"gt": 0, "le": 1})
    input_px: int = field(default=224, metadata={"ge": 32, "le": 448})
    folds: int = field(default=1, metadata={"ge": 1})
    epochs: int = field(default=150, metadata={"ge": 1})
    pairs_per_epoch: int = field(default=5400, metadata={"ge": 2})
    batch_size: int = field(default=64, metadata={"ge": 1})
    lr: float = field(default=0.008, metadata={"gt": 0})
    momentum: float = field(default=0.9, metadata={"ge": 0, "lt": 1})
    max_grad_norm: float = field(default=5.0, metadata={"gt": 0})
    contrastive_weight: float = field(default=0.1, metadata={"ge": 0})
    margin: float = field(default=1.0, metadata={"gt": 0})
    seed: int = field(default=0, metadata={"ge": 0})


def find_initial_weights(name: str) -> Weights | None:
    """Resolve `name`, the value of `faces.vgg.weights`, to a file. Return None for `random`."""
    return None if name == "random" else find_weights(name, ".safetensors", "faces.vgg.weights", ["random"])


class SiameseVgg(nn.Module):
    """A VGG-16 backbone shared by both photos, and a classifier on the difference of their features."""

    def __init__(self, params: VggParams) -> None:
        super().__init__()

        def scale_width(units: int) -> int:
            return max(8, round(units * params.width))

        layers: list[nn.Module] = []
        input_channels = 3
        for channels, convolution_count in _BLOCKS:
            for _ in range(convolution_count):
                layers += [nn.Conv2d(input_channels, scale_width(channels), 3, padding=1), nn.ReLU(inplace=True)]
                input_channels = scale_width(channels)
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)
        self.hidden = hidden = scale_width(4096)
        features = scale_width(2622)
        sizes = [input_channels * (params.input_px // 32) ** 2, hidden, hidden, features]
        self.dense = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        widths = [features, *map(scale_width, (1024, 512, 256, 128))]
        hidden_layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
        self.classifier = nn.Sequential(*hidden_layers, nn.Linear(widths[-1], 2))
        self.pixel_mean = nn.Buffer(torch.full((3, 1, 1), 127.5))
        self.pixel_spread = nn.Buffer(torch.full((3, 1, 1), 127.5))
        for module in self.modules():  # With torch's default initialization, activations vanish over 21 layers.
            if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
                nn.init.zeros_(module.bias)

    def draw_dropout_masks(self, pair_count: int) -> Tensor:
        """Return masks for the first two dense layers, shape (pair_count, 2, unit_count).

        Both photos of a pair share a mask. With independent masks, dropout dominates the difference of their
        features, and training collapses the features.
        """
        return nn.functional.dropout(torch.ones(pair_count, 2, self.hidden))

    def forward(self, images: Tensor, masks: Tensor | None = None) -> Tensor:
        """Map uint8 `images`, shape (image_count, 3, side, side), to features. `masks` apply dropout in training."""
        normalized = ((images - self.pixel_mean) / self.pixel_spread).contiguous(memory_format=torch.channels_last)
        hidden = self.features(normalized).flatten(1)
        for layer in (0, 1):
            hidden = torch.relu(self.dense[layer](hidden))
            hidden = hidden if masks is None else hidden * masks[:, layer]
        return self.dense[2](hidden)

    def compare(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log odds of kinship, averaged over both orders of `a` and `b`, and their mean L1 distance."""
        logits = (self.classifier(a - b) + self.classifier(b - a)).float() / 2
        return logits[:, 1] - logits[:, 0], (a - b).float().abs().mean(1)

    def load_pretrained_weights(self, path: Path) -> None:
        """Load every convolution of the VGG-16 at `path`, and each of its first two dense layers that matches."""
        try:
            pretrained = (
                load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
            )
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError):
            raise KinpipeError(f"{path} is neither a safetensors file nor a torch state dict.") from None
        initial_state = self.state_dict()
        matched = {}
        has_kinpipe_names = "dense.0.weight" in pretrained
        for name, tensor in pretrained.items():
            layer, _, parameter_name = name.rpartition(".")
            if not has_kinpipe_names:
                layer = _DENSE_LAYER_NAMES.get(layer, layer)
            name = f"{layer}.{parameter_name}"
            if name in initial_state and initial_state[name].numel() == tensor.numel():
                matched[name] = tensor.reshape(initial_state[name].shape)
        if any(name.startswith("features") and name not in matched for name in initial_state):
            raise KinpipeError(
                f"{path} does not fit the convolutions of a VGG-16 of this faces.vgg.width. "
                "Set faces.vgg.width to that of the weights, or faces.vgg.weights=random."
            )
        # Weights without their own pixel normalization are assumed to use ImageNet's.
        normalization = {
            name: 255 * torch.tensor(fractions).view(3, 1, 1) for name, fractions in _IMAGENET_NORMALIZATION.items()
        }
        self.load_state_dict({**initial_state, **normalization, **matched})
