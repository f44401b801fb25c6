"""A pulse network that is invariant to the phase of the pulse within a window."""

import torch
from torch import Tensor, nn

from kinpipe.models.network import Network, NoParams, WindowShape, average_channels

_CHANNEL_COUNT = 32
_DILATIONS = (1, 2, 4, 8)
_CROP_FRACTION = 0.73  # Length of a training crop, relative to the window.
_MAX_LOG_STRETCH = 0.3  # Bound on the absolute logarithm of the time-stretch factor.
_INVERSE_TEMPERATURE = 24.0  # InfoNCE logits per unit of distance.


def _standardize(pulses: Tensor) -> Tensor:
    centered = pulses - pulses.mean(-1, keepdim=True)
    return centered / (centered.square().mean(-1, keepdim=True) + 1e-8).sqrt()


def _crop_and_stretch(pulses: Tensor, noise: Tensor) -> Tensor:
    """Augment `pulses`, shape (pulse_count, sample_count), by random cropping and time stretching.

    `noise[:, 0]` sets each crop's offset. `noise[0, 1]` sets one stretch factor for the whole batch, which simulates
    new subjects while preserving the ratios of their heart rates.
    """
    last_index = pulses.shape[-1] - 1
    crop_length = int(_CROP_FRACTION * pulses.shape[-1])
    stride = torch.exp(_MAX_LOG_STRETCH * (2 * noise[:1, 1:] - 1))
    offsets = noise[:, :1] * (last_index - (crop_length - 1) * stride)
    positions = offsets + stride * torch.arange(crop_length, device=pulses.device)
    left_indices = positions.long().clamp(0, last_index - 1)
    return torch.lerp(pulses.gather(1, left_indices), pulses.gather(1, left_indices + 1), positions - left_indices)


class Invariant(Network):
    """Dilated convolutions, followed by statistics pooling: the mean and standard deviation over time."""

    noise_width = 2

    def __init__(self, shape: WindowShape, params: NoParams) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for dilation in _DILATIONS:
            layers += [
                nn.Conv1d(_CHANNEL_COUNT if layers else 3, _CHANNEL_COUNT, 5, padding=2 * dilation, dilation=dilation),
                nn.GELU(),
            ]
        self.convolutions = nn.Sequential(*layers)
        self.projection = nn.Linear(2 * _CHANNEL_COUNT, _CHANNEL_COUNT)

    def trunk(self, windows: Tensor, noise: Tensor | None) -> Tensor:
        """Return the L2-normalized embeddings of `windows`, shape (window_count, 32). `noise` drives augmentation."""
        pulses = average_channels(windows)
        pulses = _standardize(pulses if noise is None else _crop_and_stretch(pulses, noise))
        left, center, right = pulses[:, :-2], pulses[:, 1:-1], pulses[:, 2:]
        # The pulse, and its scaled first and second central differences.
        inputs = torch.stack([center, 2 * (right - left), 8 * (right + left - 2 * center)], dim=1)
        feature_maps = self.convolutions(inputs)
        mean = feature_maps.mean(-1)
        std = ((feature_maps - mean[..., None]).square().mean(-1) + 1e-6).sqrt()
        return nn.functional.normalize(self.projection(torch.cat([mean, std], dim=1)), dim=1)

    def loss(self, embeddings: Tensor, kin: Tensor, family: Tensor, margin: float) -> Tensor:
        """Return the InfoNCE loss. The arguments are those of `Network.loss`, and `margin` is unused.

        Each video of a kin pair is an anchor. Its positive is the other video of the pair, and its negatives are the
        batch's videos of other families.
        """
        flattened = embeddings.flatten(0, 1)
        family = family.flatten()
        is_anchor = kin.repeat(2)
        logits = -_INVERSE_TEMPERATURE * ((2 - 2 * flattened @ flattened.T).clamp_min(0) + 1e-6).sqrt()
        negative_logits = logits.masked_fill(family[:, None] == family, -1e4).logsumexp(1)
        positive_logits = logits.diagonal(len(kin)).repeat(2)
        return (nn.functional.softplus(negative_logits - positive_logits) * is_anchor).sum() / is_anchor.sum()
