"""The optimizer step of any number of models at once, vectorized with `vmap`.

The networks are so small that kernel launches would dominate on a GPU. Their weights are therefore stacked along a
leading model axis, and each kernel runs all models. Each model has its own weights, batches and noise.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from kinpipe.models.augmentation import Augmenter, get_uniform_table, read_table_rows
from kinpipe.models.network import Network, list_batch_statistics_layers
from kinpipe.models.optimizers import Optimizer
from kinpipe.models.sampler import Batches, make_batch_labels
from kinpipe.models.state import Weights, get_weights
from kinpipe.models.train_params import AugmentParams, TrainParams

VALIDATION_PAIR_COUNT = 128  # The size of the fixed batch on which the validation loss is computed.


def _gather_windows(signals: Tensor, indices: Tensor) -> Tensor:
    """Return `signals[indices]` in the memory layout of `signals`, ten times faster than by indexing."""
    return signals.index_select(0, indices) if signals.is_contiguous() else signals.mT.index_select(0, indices).mT


def pack_batches(batches: Batches, device: torch.device) -> Tensor:
    """Concatenate the fields of `batches` along the last axis, for a single transfer to `device`."""
    return torch.from_numpy(np.concatenate(batches, axis=-1)).to(device)


@contextmanager
def _disable_fused_attention() -> Iterator[None]:
    """Compute attention with plain matrix products in the block. `vmap` cannot batch all of the fused kernels."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


@torch.no_grad()
def _reassigns_buffers(network: Network, windows: Tensor) -> bool:
    """Return whether training on `windows` assigns a new tensor to a buffer, which `vmap` would lose."""
    originals = {name: tensor.clone() for name, tensor in network.named_buffers()}
    buffers = dict(originals)  # `functional_call` writes reassigned tensors to this dict.
    if buffers:
        functional_call(network, buffers, (windows, None, windows.new_full((len(windows), network.noise_width), 0.5)))
    return any(buffers[name] is not tensor for name, tensor in originals.items())


class Ensemble:
    """The weights and the optimizer of the models that are being trained.

    A single model trains as an ordinary module, without `vmap`, so it may use any operation.

    Args:
        networks: Each model's initial network, on the device of `signals`. The first runs the forward passes.
        signals: All windows, shape (window_count, channel_count, sample_count).
        params: The training hyperparameters.
    """

    def __init__(self, networks: list[Network], signals: Tensor, params: TrainParams) -> None:
        self._network = networks[0]
        self._signals = signals
        self._params = params
        self._noise_shape = (2 * params.batch_size, self._network.noise_width)
        self._noise_table = get_uniform_table(math.prod(self._noise_shape)).to(signals)
        is_augmented = params.augment != AugmentParams()
        self._augmenter = Augmenter(params.augment, signals, 2 * params.batch_size) if is_augmented else None
        self._labels_by_batch_size = {
            size: torch.tensor(make_batch_labels(size), device=signals.device).float()
            for size in (params.batch_size, VALIDATION_PAIR_COUNT)
        }
        self._uses_batch_statistics = bool(list_batch_statistics_layers(self._network))
        self._is_single_model = len(networks) == 1
        self._weights = get_weights(self._network)
        if not self._is_single_model:
            if _reassigns_buffers(self._network, signals[:2]):
                raise RuntimeError("A buffer is reassigned, and not updated in place.")
            states = [get_weights(network) for network in networks]
            self._weights = {
                name: torch.stack([state[name].detach() for state in states]).requires_grad_(tensor.requires_grad)
                for name, tensor in self._weights.items()
            }
        self._optimizer = Optimizer(self._list_parameters(), params)

    @property
    def weights(self) -> Weights:
        """The current parameters and buffers, with a leading model axis."""
        if self._is_single_model:
            return {name: tensor.detach()[None] for name, tensor in get_weights(self._network).items()}
        return {name: tensor.detach() for name, tensor in self._weights.items()}

    def _list_parameters(self) -> list[Tensor]:
        return [tensor for tensor in self._weights.values() if tensor.requires_grad]

    def keep_models(self, model_indices: np.ndarray) -> None:
        """Remove every model but `model_indices`, so that stopped models cost no more computation."""
        indices = torch.from_numpy(model_indices).to(self._signals.device)
        self._weights = {
            name: tensor.detach()[indices].requires_grad_(tensor.requires_grad)
            for name, tensor in self._weights.items()
        }
        self._optimizer = self._optimizer.select_models(self._list_parameters(), indices)

    def _compute_model_loss(
        self,
        weights: Weights,
        windows: Tensor,
        inverse_indices: Tensor,
        family_ids: Tensor,
        noise: Tensor | None = None,
    ) -> Tensor:
        # With batch statistics, the windows of a training batch are not deduplicated.
        inputs = (windows, None if noise is not None and self._uses_batch_statistics else inverse_indices, noise)
        outputs = self._network(*inputs) if self._is_single_model else functional_call(self._network, weights, inputs)
        labels = self._labels_by_batch_size[len(inverse_indices) // 2]
        return self._network.loss(outputs.unflatten(0, (2, -1)), labels, family_ids.view(2, -1), self._params.margin)

    def compute_losses(self, batch: Tensor, window_count: int, is_training: bool) -> Tensor:
        """Return the loss of each model, shape (model_count,).

        Args:
            batch: One step of `pack_batches`, shape (model_count, 6 * batch_size + 1).
            window_count: At least the number of distinct windows in any model's batch.
            is_training: Whether to use training mode, noise and augmentation.
        """
        unique_windows, inverse_indices, family_ids, noise_offsets = batch.split((batch.shape[1] - 1) // 3, dim=1)
        window_indices = unique_windows[:, :window_count]
        if is_training and self._uses_batch_statistics:  # Padding would bias the statistics.
            window_indices = unique_windows.gather(1, inverse_indices)
        if self._is_single_model:
            windows = _gather_windows(self._signals, window_indices[0])[:, None]
        else:  # The model axis of `windows` is the second, which is the layout of a grouped convolution.
            windows = self._signals[window_indices.T]
        inputs = [inverse_indices, family_ids]
        if self._network.training != is_training:
            self._network.train(is_training)
        if is_training:
            inputs.append(read_table_rows(self._noise_table, noise_offsets[:, 0], self._noise_shape))
            if self._augmenter:
                windows = self._augmenter.augment(windows, noise_offsets[:, 0])
        if self._is_single_model:
            return self._compute_model_loss(self._weights, windows[:, 0], *(tensor[0] for tensor in inputs))[None]
        in_dims = (0, 1, *[0] * len(inputs))
        with _disable_fused_attention():
            return vmap(self._compute_model_loss, in_dims, randomness="different")(self._weights, windows, *inputs)

    def run_steps(self, batches: Batches) -> Tensor:
        """Take the optimizer steps of `batches`, and return each model's mean loss."""
        packed = pack_batches(batches, self._signals.device)
        window_counts = (batches.inverse_indices.max((1, 2)) + 1).tolist()
        loss_sums = self._signals.new_zeros(packed.shape[1])
        for batch, window_count in zip(packed, window_counts, strict=True):
            losses = self.compute_losses(batch, window_count, is_training=True)
            self._optimizer.step(losses.sum())
            loss_sums += losses.detach()
        return loss_sums / len(packed)
