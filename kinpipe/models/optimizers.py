"""Optimizers and learning rate schedules for the stacked parameters of several models.

torch's optimizer classes, which its schedulers require, import its compiler, which takes seconds in every worker, and
call CUDA whenever a GPU is visible. Its functional API does neither.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from kinpipe.models.train_params import TrainParams

_SGD_MOMENTUM = 0.9
_WARMUP_FRACTION = 0.1  # Of `train.max_steps`.
_STEP_DECAY_FACTOR = 0.1
_STEP_PHASE_COUNT = 3


def compute_learning_rate(params: TrainParams, step: int) -> float:
    """Return the learning rate of `params.schedule` at `step`, which counts from 0."""
    warmup_step_count = int(_WARMUP_FRACTION * params.max_steps) if params.schedule == "warmup_cosine" else 0
    if step < warmup_step_count:
        return params.lr * (step + 1) / (warmup_step_count + 1)
    progress = (step - warmup_step_count) / (params.max_steps - warmup_step_count)
    match params.schedule:
        case "constant":
            return params.lr
        case "linear":
            return params.lr * (1 - progress)
        case "step":
            return params.lr * _STEP_DECAY_FACTOR ** (step // math.ceil(params.max_steps / _STEP_PHASE_COUNT))
        case "cosine" | "warmup_cosine":
            return params.lr * (1 + math.cos(math.pi * progress)) / 2


class Optimizer:
    """The fused optimizer `params.optimizer`, which updates `parameters` in place.

    Every update is elementwise, so stacked models do not affect each other.
    """

    def __init__(self, parameters: list[Tensor], params: TrainParams) -> None:
        self._parameters = parameters
        self._params = params
        self._step = 0
        adam_parameters = [] if params.optimizer == "sgd" else parameters
        self._first_moments = [torch.zeros_like(tensor) for tensor in parameters]
        self._second_moments = [torch.zeros_like(tensor) for tensor in adam_parameters]
        self._step_counts = [tensor.new_zeros((), dtype=torch.float32) for tensor in adam_parameters]

    def select_models(self, parameters: list[Tensor], model_indices: Tensor) -> "Optimizer":
        """Return an optimizer that continues for `model_indices` only, whose stacked weights are `parameters`."""
        optimizer = copy.copy(self)
        optimizer._parameters = parameters
        optimizer._first_moments = [tensor[model_indices] for tensor in self._first_moments]
        optimizer._second_moments = [tensor[model_indices] for tensor in self._second_moments]
        return optimizer

    def step(self, loss: Tensor) -> None:
        """Backpropagate the scalar `loss` and update the parameters, if there are any."""
        if not self._parameters:
            return
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        tensors: list[Any] = [self._parameters, [gradient.contiguous() for gradient in gradients], self._first_moments]
        options: dict[str, Any] = {
            "lr": compute_learning_rate(self._params, self._step),
            "weight_decay": self._params.weight_decay,
            "fused": True,
            "maximize": False,
        }
        self._step += 1
        with torch.no_grad():
            if self._params.optimizer == "sgd":
                sgd(*tensors, momentum=_SGD_MOMENTUM, dampening=0.0, nesterov=False, **options)
            else:
                tensors += [self._second_moments, [], self._step_counts]
                options["decoupled_weight_decay"] = self._params.optimizer == "adamw"
                adam(*tensors, amsgrad=False, beta1=0.9, beta2=0.999, eps=1e-8, **options)
