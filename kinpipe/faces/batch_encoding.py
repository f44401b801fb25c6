"""Fills the embedding cache: in parallel workers on a CPU, or in batches on a GPU."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kinpipe.faces.inference import CropChip, LoadedNetwork, embed_chips
from kinpipe.runtime.console import set_verbosity, track_progress
from kinpipe.runtime.parallel import compute_missing, map_parallel

if TYPE_CHECKING:
    from kinpipe.faces.encoders import Encoder

_logger = logging.getLogger(__name__)

LoadFace = Callable[..., tuple[np.ndarray, np.ndarray]]  # Maps a job's arguments to an RGB image and its 68 landmarks.
Job = tuple[Any, ...]  # A cache entry, followed by the arguments of a `LoadFace`.
_GPU_BATCH_SIZE = 128  # Faces; with their flips, enough to saturate a GPU.
_CHUNK_SIZE = 1024  # Chips in memory at a time: 70 MB at 150 px.
_MAX_IN_PROCESS_COUNT = 8  # Encoding up to this many faces takes less time than importing torch in the workers.


def _load_gpu_network(encoder: "Encoder") -> LoadedNetwork | None:
    """Return `encoder`'s network on the selected GPU, or None if it must run on the CPU."""
    if not encoder.supports_gpu():
        return None
    from kinpipe.runtime.device import select_device

    device = select_device()
    if device.type == "cpu":
        return None
    try:
        network = encoder.load_network(str(device))
        if not encoder.onnx:  # An ONNX network runs a trial batch when it is loaded.
            network.forward(np.zeros((2, network.side, network.side, 3), np.uint8))
    except Exception as error:  # An extension's code may assume a CPU. Any other error recurs there.
        message = str(error).partition("\n")[0]
        _logger.warning("The encoder %s cannot run on %s (%s). Using cpu.", encoder.name, device, message)
        return None
    return network


def _encode_on_cpu(output_path: Path, encoder: "Encoder", load_face: LoadFace, *arguments: Any) -> None:
    output_path.write_bytes(encoder(*load_face(*arguments)).tobytes())


def _load_chip(crop_chip: CropChip, side: int, load_face: LoadFace, *arguments: Any) -> np.ndarray:
    return crop_chip(*load_face(*arguments), side)


def _encode_in_batches(network: LoadedNetwork, encoder_name: str, load_face: LoadFace, jobs: list[Job]) -> None:
    """Workers decode and align the faces of `jobs`; this process embeds them. No chip is written to disk."""
    chunk_starts = range(0, len(jobs), _CHUNK_SIZE)
    for chunk_start in track_progress(chunk_starts, len(chunk_starts), description="Encoding faces"):
        chunk = jobs[chunk_start : chunk_start + _CHUNK_SIZE]
        chip_jobs = [(network.crop_chip, network.side, load_face, *arguments) for _, *arguments in chunk]
        with set_verbosity(False):
            chips = np.stack(map_parallel(_load_chip, chip_jobs, description="Aligning faces", cluster=True))
        for start in range(0, len(chunk), _GPU_BATCH_SIZE):
            batch = slice(start, start + _GPU_BATCH_SIZE)
            vectors = embed_chips(network.forward, chips[batch], encoder_name)
            for (entry, *_), vector in zip(chunk[batch], vectors, strict=True):
                with entry.write_atomically() as output_path:
                    output_path.write_bytes(vector.tobytes())


def encode_missing(encoder: "Encoder", load_face: LoadFace, jobs: Sequence[Job]) -> list[Path]:
    """Return the cache path of each of `jobs`, after running `load_face` and `encoder` for those not yet cached."""
    missing = list({job[0]: job for job in jobs if not job[0].is_intact()}.values())
    if missing and (network := _load_gpu_network(encoder)):
        _encode_in_batches(network, encoder.name, load_face, missing)
        return [entry.path for entry, *_ in jobs]
    cpu_jobs = [(entry, encoder, load_face, *arguments) for entry, *arguments in jobs]
    max_workers = 1 if len(missing) <= _MAX_IN_PROCESS_COUNT else None
    return compute_missing(
        _encode_on_cpu, cpu_jobs, description="Encoding faces", cluster=True, max_workers=max_workers
    )
