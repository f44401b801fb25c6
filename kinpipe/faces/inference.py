"""Runs a face encoder's network on batches of aligned face crops (chips), on a CPU or a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.memory import is_out_of_memory

if TYPE_CHECKING:
    import torch

Forward = Callable[[np.ndarray], np.ndarray]  # uint8 RGB (n, height, width, 3) to (n, dimension)
BuildModule = Callable[[Path | None], "torch.nn.Module"]
CropChip = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # (RGB image, 68 landmarks, side) to a chip


class LoadedNetwork(NamedTuple):
    """A network that is ready to run, with the alignment that it expects."""

    forward: Forward
    crop_chip: CropChip
    side: int  # The chip's height, in pixels.


@dataclass(frozen=True)
class DeviceLoader:
    """A `FaceNetwork.load` that supports a GPU. Any other `load` runs in the CPU workers."""

    load_on_device: Callable[[Path | None, str], Forward]

    def __call__(self, weights: Path | None) -> Forward:
        """Load `weights` on the CPU."""
        return self.load_on_device(weights, "cpu")


def load_torch_module(build: BuildModule, weights: Path | None, device: str) -> Forward:
    """Return the forward function of `build(weights)` on `device`. The module gets NCHW RGB from -1 to 1."""
    import torch

    network = build(weights).eval().to(device)

    @torch.no_grad()
    def run_forward(chips: np.ndarray) -> np.ndarray:
        return network(torch.tensor(chips, device=device).permute(0, 3, 1, 2) / 127.5 - 1).cpu().numpy()

    return run_forward


def _run_within_memory(forward: Forward, chips: np.ndarray) -> np.ndarray:
    """Return `forward(chips)`, halving the batch whenever it runs out of memory."""
    try:
        return np.asarray(forward(chips))
    except Exception as error:  # onnxruntime's errors have no narrower base class.
        if len(chips) == 1 or not is_out_of_memory(error):
            raise
    return np.concatenate([_run_within_memory(forward, half) for half in np.array_split(chips, 2)])


def embed_chips(forward: Forward, chips: np.ndarray, encoder_name: str) -> np.ndarray:
    """Return each chip's L2-normalized mean embedding over itself and its horizontal flip.

    Args:
        forward: The encoder's network. It gets the chips and their flips as one batch.
        chips: uint8 RGB, shape (face_count, height, width, 3).
        encoder_name: For error messages.

    Returns:
        float32, shape (face_count, dimension).
    """
    batch = np.concatenate([chips, chips[:, :, ::-1]])
    outputs = _run_within_memory(forward, batch)
    if outputs.ndim != 2 or len(outputs) != len(batch):
        raise KinpipeError(
            f"The encoder {encoder_name} must give ({len(batch)}, dimensions) for {len(batch)} faces; "
            f"got {outputs.shape}."
        )
    means = outputs.reshape(2, len(chips), -1).mean(0)
    return np.array([mean / (np.linalg.norm(mean) + 1e-12) for mean in means], np.float32)
