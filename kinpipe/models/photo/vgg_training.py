"""Trains the Siamese VGG on one fold, in mixed precision where that is faster, and resumes from a checkpoint."""

import hashlib
import io
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kinpipe.models.device import get_gpu_bytes, get_half_dtype
from kinpipe.models.network import compute_contrastive_loss
from kinpipe.models.photo.vgg import SiameseVgg, VggParams, find_initial_weights
from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.console import track_progress
from kinpipe.runtime.device import select_device
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.memory import is_out_of_memory

_logger = logging.getLogger(__name__)

T = TypeVar("T")
_MICRO_BATCH_PIXELS = 16 * 224**2  # Pairs times pixels per image. Their activations take about 2 GB in half precision.
_GPU_BYTES_PER_MULTIPLE = 8 << 30  # On a GPU, the micro-batch is multiplied by its total memory over this.
_MAX_CHECKPOINT_TIME_FRACTION = 0.05
_SCORING_CHUNK_SIZE = 4096  # Pairs in one call of the classifier.


class _EpochRecord(TypedDict):
    epoch: int  # From 1.
    train_loss: float
    val_loss: float
    val_accuracy: float


def _create_optimizer(network: SiameseVgg, params: VggParams, device: torch.device) -> torch.optim.SGD:
    """Return fused SGD on a CPU, and `foreach` SGD on a GPU.

    Fused SGD leaves its momentum uninitialized if float16 loss scaling skips the first step, and only GPUs use float16.
    """
    is_cpu = device.type == "cpu"
    return torch.optim.SGD(network.parameters(), params.lr, params.momentum, fused=is_cpu, foreach=not is_cpu)


class VggTrainer:
    """The network, optimizer and loss scaler of one fold.

    In its methods, `pair_indices` index `images` and have shape (2, pair_count). `labels` are 1.0 for kin and 0.0
    otherwise, shape (pair_count,).
    """

    def __init__(self, images: Tensor, params: VggParams, weights_path: Path | None) -> None:
        self._params = params
        self.device = select_device()
        is_gpu = self.device.type == "cuda"
        memory_multiple = max(1, get_gpu_bytes(self.device) // _GPU_BYTES_PER_MULTIPLE) if is_gpu else 1
        self.micro_batch_size = min(
            params.batch_size, max(1, memory_multiple * _MICRO_BATCH_PIXELS // params.input_px**2)
        )
        images_fit_on_gpu = is_gpu and images.numel() < torch.cuda.mem_get_info()[0] / 4
        self._images = images.to(self.device) if images_fit_on_gpu else images
        torch.manual_seed(params.seed)
        network = SiameseVgg(params)
        if weights_path:
            network.load_pretrained_weights(weights_path)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = _create_optimizer(self.network, params, self.device)
        half_dtype = get_half_dtype(self.device)
        self._autocast = torch.autocast(self.device.type, half_dtype, enabled=half_dtype is not None)
        self.scaler = torch.GradScaler(self.device.type, enabled=half_dtype is torch.float16)

    def _compute_loss(self, log_odds: Tensor, distance: Tensor, labels: Tensor) -> Tensor:
        cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits(log_odds, labels)
        return cross_entropy + self._params.contrastive_weight * compute_contrastive_loss(
            distance, labels, self._params.margin
        )

    def _accumulate_gradients(self, pair_indices: Tensor, labels: Tensor, flips: Tensor, masks: Tensor) -> Tensor:
        """Accumulate the gradient of the batch's mean loss over micro-batches, and return that loss."""
        self.optimizer.zero_grad()
        batch_loss = torch.zeros((), device=self.device)
        for micro_batch in torch.arange(len(labels)).split(self.micro_batch_size):
            images = self._images[pair_indices[:, micro_batch].flatten()].to(self.device)
            images = torch.where(flips[:, micro_batch].reshape(-1, 1, 1, 1).to(self.device), images.flip(-1), images)
            with self._autocast:
                features = self.network(images, masks[micro_batch].repeat(2, 1, 1).to(self.device))
                log_odds, distance = self.network.compare(*features.chunk(2))
            loss = self._compute_loss(log_odds, distance, labels[micro_batch]) * len(micro_batch) / len(labels)
            self.scaler.scale(loss).backward()
            batch_loss += loss.detach()
        return batch_loss

    def _run_within_memory(self, function: Callable[[], T]) -> T:
        """Call `function`, halving the micro-batch whenever it runs out of memory. Only rounding changes."""
        while True:
            try:
                return function()
            except RuntimeError as error:
                if self.micro_batch_size == 1 or not is_out_of_memory(error):
                    raise
            self.micro_batch_size = (self.micro_batch_size + 1) // 2

    def train_epoch(self, epoch_index: int, pair_indices: Tensor, labels: Tensor) -> float:
        """Train for one epoch, and return the mean loss.

        The RNG is seeded from `epoch_index`, so a resumed run equals an uninterrupted one.
        """
        torch.manual_seed(int(np.random.default_rng([self._params.seed, epoch_index]).integers(2**31)))
        losses = []
        for batch in torch.randperm(len(labels))[: self._params.pairs_per_epoch].split(self._params.batch_size):
            flips = torch.rand(2, len(batch)) < 0.5
            masks = self.network.draw_dropout_masks(len(batch))
            accumulate = partial(self._accumulate_gradients, pair_indices[:, batch], labels[batch], flips, masks)
            losses.append(self._run_within_memory(accumulate))
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self._params.max_grad_norm)
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return float(torch.stack(losses).mean())

    def _compute_features(self, photo_indices: Tensor) -> Tensor:
        micro_batches = photo_indices.split(2 * self.micro_batch_size)
        return torch.cat([self.network(self._images[indices].to(self.device)) for indices in micro_batches])

    @torch.no_grad()
    def score(self, pair_indices: Tensor, labels: Tensor) -> tuple[Tensor, float]:
        """Return the log odds and distances, shape (2, pair_count), and the loss. Each photo is embedded once."""
        photo_indices, inverse_indices = pair_indices.to(self._images.device).unique(return_inverse=True)
        with self._autocast:
            features = self._run_within_memory(partial(self._compute_features, photo_indices))
            chunks = inverse_indices.split(_SCORING_CHUNK_SIZE, 1)
            scores = torch.cat([torch.stack(self.network.compare(*features[chunk])) for chunk in chunks], 1)
        return scores.cpu(), float(self._compute_loss(scores[0], scores[1], labels))


def _save_checkpoint(entry: CacheEntry, checkpoint: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # Writing directly, torch would report a full disk as a RuntimeError, not an OSError.
    torch.save(checkpoint, buffer)
    with entry.write_atomically() as output_path:
        output_path.write_bytes(buffer.getbuffer())


def _get_checkpoint_entry(
    images: Tensor,
    rows: pd.DataFrame,
    photos: pd.DataFrame,
    params: VggParams,
    weights_path: Path | None,
    device: torch.device,
) -> CacheEntry:
    """Return the checkpoint's cache entry. Its key omits `epochs`, so a longer run continues a shorter one."""
    key = (
        hashlib.sha256(images.permute(0, 2, 3, 1).contiguous().numpy().data).digest(),
        list(photos["hash"]),
        rows[["a", "b", "kin", "split"]].to_numpy().tolist(),
        replace(params, epochs=1, folds=1, weights=""),
        weights_path and hash_file(weights_path),
    )
    photo_hashes = photos["hash"].iloc[np.unique(rows[["a", "b"]])]
    return CacheEntry.from_key(
        "checkpoints", hash_values(key, device.type, compute_fingerprint(__name__)), photo_hashes
    )


def train_vgg(
    images: Tensor, rows: pd.DataFrame, photos: pd.DataFrame, params: VggParams
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train one fold, resuming from a checkpoint of at most `params.epochs` epochs if there is one.

    Args:
        images: uint8 RGB, shape (photo_count, 3, side, side).
        rows: The fold's pairs, with `kin`, `split`, and `a` and `b`, which index `images` and `photos`.
        photos: Has the `hash` of each photo.
        params: The hyperparameters.

    Returns:
        `rows` with `score` and `distance` from the epoch of highest validation accuracy, and a table of each epoch's
        losses and validation accuracy.
    """
    weights = find_initial_weights(params.weights)
    weights_path = weights.path if weights else None
    trainer = VggTrainer(images, params, weights_path)
    pair_indices = torch.tensor(rows[["a", "b"]].to_numpy().T)
    labels = torch.tensor(rows["kin"].to_numpy()).float().to(trainer.device)
    is_train, is_val = (torch.tensor((rows["split"] == split).to_numpy()) for split in ("train", "val"))
    entry = _get_checkpoint_entry(images, rows, photos, params, weights_path, trainer.device)
    components: dict[str, Any] = {"network": trainer.network, "sgd": trainer.optimizer, "scaler": trainer.scaler}
    history: list[_EpochRecord] = []
    best_weights: dict[str, Tensor] = {}
    if (
        entry.is_intact()
        and len((saved := torch.load(entry.path, "cpu", weights_only=True))["history"]) <= params.epochs
    ):
        history = saved["history"]
        best_weights = saved["best"]
        for name, component in components.items():
            if saved[name]:  # The scaler's state is empty unless the checkpoint was trained in float16.
                component.load_state_dict(saved[name])
        _logger.info("Resuming after epoch %d", len(history))
    next_save_s = 0.0
    for epoch in track_progress(
        range(len(history), params.epochs), params.epochs - len(history), description="Training"
    ):
        train_loss = trainer.train_epoch(epoch, pair_indices[:, is_train], labels[is_train])
        val_scores, val_loss = trainer.score(pair_indices[:, is_val], labels[is_val])
        if not np.isfinite(val_loss):
            raise KinpipeError(f"Training diverged in epoch {epoch + 1}. Lower faces.vgg.lr, which is {params.lr:g}.")
        accuracy = float(((val_scores[0] > 0) == labels[is_val].cpu().bool()).float().mean())
        if accuracy > max((record["val_accuracy"] for record in history), default=-1):
            best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in trainer.network.state_dict().items()}
        history.append({"epoch": epoch + 1, "train_loss": train_loss, "val_loss": val_loss, "val_accuracy": accuracy})
        if (save_start_s := time.monotonic()) >= next_save_s or epoch + 1 == params.epochs:
            states = {name: component.state_dict() for name, component in components.items()}
            _save_checkpoint(entry, {**states, "history": history, "best": best_weights})
            next_save_s = save_start_s + (time.monotonic() - save_start_s) / _MAX_CHECKPOINT_TIME_FRACTION
    trainer.network.load_state_dict(best_weights)
    scores = trainer.score(pair_indices, labels)[0]
    return rows.assign(score=scores[0].double().numpy(), distance=scores[1].double().numpy()), pd.DataFrame(history)
