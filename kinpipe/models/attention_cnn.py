"""The 1D CNN with channel attention of Wu et al. (2023). docs/references.md has the full citation."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from kinpipe.models.device import get_half_dtype
from kinpipe.models.network import Network, WindowShape

_ATTENTION_REDUCTION_RATIO = 8  # Channels per hidden unit of the squeeze-and-excitation block.


@dataclass(frozen=True)
class AttentionCnnParams:
    """The keys directly under `model` in params.yaml.

    Attributes:
        attention: Whether to apply channel attention after the convolutions.
        dense: Widths of the three dense layers. The last is the embedding dimension.
        dropout: Dropout probability after the first two dense layers.
    """

    attention: bool = True
    dense: tuple[int, int, int] = (128, 64, 32)
    dropout: float = field(default=0.1, metadata={"ge": 0, "lt": 1})

    def __post_init__(self) -> None:
        if min(self.dense) < 1:
            raise ValueError(f"dense must be three layer widths >= 1; got {list(self.dense)}")


class AttentionCnn(Network):
    """Two convolutions, optional channel attention and three dense layers."""

    Params = AttentionCnnParams
    reuses_windows = True
    channels_last = True

    def __init__(self, shape: WindowShape, params: AttentionCnnParams) -> None:
        super().__init__()
        first_width, second_width, embedding_dimension = params.dense
        # "0" and "2" are keys in stored model files.
        self.convolutions = nn.ModuleDict({"0": nn.Conv1d(shape.channels, 32, 5), "2": nn.Conv1d(32, 64, 5)})
        self.dense = nn.ModuleList(
            [
                nn.Linear(64 * (shape.samples - 8), first_width),
                nn.Linear(first_width, second_width),
                nn.Linear(second_width, embedding_dimension),
            ]
        )
        self.attention = None
        if params.attention:
            bottleneck = 64 // _ATTENTION_REDUCTION_RATIO
            self.attention = nn.Sequential(
                nn.Linear(64, bottleneck), nn.ReLU(), nn.Linear(bottleneck, 64), nn.Sigmoid()
            )
        self.dropout = params.dropout
        self.noise_width = first_width + second_width

    def _apply_dropout(self, activations: Tensor, noise: Tensor | None, first_column: int) -> Tensor:
        """Apply inverted dropout, with the mask taken from the columns of `noise` that start at `first_column`."""
        if noise is None:
            return activations
        keep_mask = noise[:, first_column : first_column + activations.shape[-1]] >= self.dropout
        return activations * keep_mask / (1 - self.dropout)

    def _select_compute_dtype(self, windows: Tensor) -> torch.dtype:
        """Return the dtype of the convolutions and the first dense layer, which account for nearly all the cost.

        It is a 16-bit type only in training, on a CPU with native support.
        """
        allows_half = self.training and windows.is_cpu and windows.dtype is torch.float32
        return (allows_half and get_half_dtype(windows.device)) or windows.dtype

    def trunk(self, windows: Tensor, noise: Tensor | None) -> Tensor:
        """Return the first dense layer's activations for `windows`, shape (window_count, dense[0])."""
        dtype = self._select_compute_dtype(windows)
        feature_maps = windows.to(dtype).unsqueeze(2)  # Images of height 1: conv1d would discard channels-last layout.
        for layer in self.convolutions.values():
            kernel, bias = (tensor.to(dtype) for tensor in layer.parameters())
            feature_maps = conv2d(feature_maps, kernel.unsqueeze(2), bias).relu_()
        if self.attention is not None:
            channel_means = feature_maps.sum((2, 3)).to(windows.dtype) / feature_maps.shape[-1]
            feature_maps = feature_maps * self.attention(channel_means).to(dtype)[..., None, None]
        if feature_maps.requires_grad and feature_maps.is_cpu:  # The gradient of `flatten` is channels-first.
            feature_maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
        weight, bias = self.dense[0].parameters()
        flattened = feature_maps.flatten(1)
        # In float32 this product is twice as fast with the larger matrix on the left.
        product = (weight @ flattened.T).T if dtype is torch.float32 else linear(flattened, weight.to(dtype))
        return torch.relu(product + bias)

    def head(self, features: Tensor, noise: Tensor | None) -> Tensor:
        """Apply the last two dense layers to `features`, with dropout masks from `noise`."""
        hidden = torch.relu(self.dense[1](self._apply_dropout(features, noise, 0)))
        return self.dense[2](self._apply_dropout(hidden, noise, features.shape[-1]))
