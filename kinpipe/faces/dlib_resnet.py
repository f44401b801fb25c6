"""dlib's face recognition network, run by torch from dlib's own weights file.

dlib's wheels have no BLAS, and are many times slower for the same result. The file's SHA-256 is verified, so its
layout is known: each layer is a name followed by one tensor.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_MEAN_RGB = (122.782, 117.001, 104.298)
_BLOCK_WIDTHS = [32] * 3 + [64] * 4 + [128] * 3 + [256] * 4  # Channels of each residual block.
_DOWNSAMPLING_BLOCKS = {3, 7, 10, 13}


def parse_dlib_tensors(data: bytes) -> Iterator[Tensor]:
    """Yield the flattened tensor of each layer in `data`, the bytes of dlib's weights file.

    dlib serializes an integer as its byte length and its value, and a tensor as a version, four sizes and the floats.
    """
    for name in re.finditer(rb"\x05con_4|\x07affine_|\x04fc_2", data):
        offset = name.end()
        header = []
        for _ in range(7 if name[0].endswith(b"fc_2") else 5):  # The dense layer starts with two more sizes.
            header.append(int.from_bytes(data[offset + 1 : offset + 1 + data[offset]], "little"))
            offset += 1 + data[offset]
        yield torch.from_numpy(np.frombuffer(data, "<f4", int(np.prod(header[-4:])), offset).copy())


class DlibResnet:
    """The convolutional layers of dlib's ResNet, with each affine layer folded into the preceding convolution."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._mean_rgb = torch.tensor(_MEAN_RGB, device=device)
        tensors = parse_dlib_tensors(path.read_bytes())
        self._layers = []
        input_channels = 3
        for output_channels, kernel_size in [(32, 7), *((width, 3) for width in _BLOCK_WIDTHS for _ in range(2))]:
            convolution = next(tensors)
            gain, shift = next(tensors).chunk(2)
            filters = (
                convolution[:-output_channels].view(output_channels, input_channels, kernel_size, kernel_size)
                * gain[:, None, None, None]
            )
            bias = convolution[-output_channels:] * gain + shift
            self._layers.append((filters.contiguous(memory_format=torch.channels_last).to(device), bias.to(device)))
            input_channels = output_channels

    def compute_feature_maps(self, chips: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the outputs of the last two blocks for uint8 RGB `chips`, shape (face_count, 150, 150, 3)."""
        pixels = torch.tensor(chips, device=self._mean_rgb.device)
        x = ((pixels.float() - self._mean_rgb) / 256).permute(0, 3, 1, 2)
        x = functional.max_pool2d(functional.conv2d(x, *self._layers[0], stride=2).relu_(), 3, 2)
        for block, (first, second) in enumerate(zip(self._layers[1::2], self._layers[2::2], strict=True)):
            is_downsampling = block in _DOWNSAMPLING_BLOCKS
            penultimate = x
            residual = functional.conv2d(x, *first, stride=1 + is_downsampling, padding=1 - is_downsampling).relu_()
            residual = functional.conv2d(residual, *second, padding=1)
            if is_downsampling:  # dlib zero-pads tensors of unequal shape before adding them.
                x = functional.avg_pool2d(x, 2)
                residual = functional.pad(
                    residual, (0, x.shape[3] - residual.shape[3], 0, x.shape[2] - residual.shape[2])
                )
                x = functional.pad(x, (0, 0, 0, 0, 0, residual.shape[1] - x.shape[1]))
            x = (x + residual).relu_()
        return penultimate, x

    def compute_features(self, chips: np.ndarray) -> np.ndarray:
        """Return the features of `chips`, shape (face_count, 1280).

        They are the last block's global average pool and the previous block's 2 x 2 average pool, each L2-normalized.
        dlib's final dense layer is omitted: it is trained for identity, and discards some kinship information.
        """
        penultimate, last = self.compute_feature_maps(chips)
        pooled = (last.mean((2, 3)), functional.adaptive_avg_pool2d(penultimate, 2).flatten(1))
        return torch.cat([functional.normalize(features) for features in pooled], dim=1).cpu().numpy()
