"""The functional optimizers and the schedules, against the classes of torch.optim."""

from functools import partial

import pytest
import torch
from torch.optim import lr_scheduler

from kinpipe.models.optimizers import Optimizer
from kinpipe.models.train_params import TrainParams

STEP_COUNT = 30
OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": partial(torch.optim.SGD, momentum=0.9)}
SCHEDULES = {
    "constant": lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1),
    "cosine": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT),
    "linear": lambda optimizer: lr_scheduler.LinearLR(optimizer, 1, 0, STEP_COUNT),
    "step": lambda optimizer: lr_scheduler.StepLR(optimizer, 10),
    "warmup_cosine": lambda optimizer: lr_scheduler.SequentialLR(
        optimizer, [lr_scheduler.LinearLR(optimizer, 1 / 4, 1, 3), lr_scheduler.CosineAnnealingLR(optimizer, 27)], [3]
    ),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_matches_torch(name, schedule):
    actual, expected = (torch.arange(6.0).view(2, 3).requires_grad_() for _ in range(2))
    params = TrainParams(lr=0.05, optimizer=name, weight_decay=0.2, schedule=schedule, max_steps=STEP_COUNT)
    optimizer = Optimizer([actual], params)
    reference_optimizer = OPTIMIZERS[name]([expected], 0.05, weight_decay=0.2)
    reference_scheduler = SCHEDULES[schedule](reference_optimizer)
    for batch in torch.linspace(1, 2, STEP_COUNT):
        optimizer.step((actual * batch).sin().sum())
        reference_optimizer.zero_grad()
        (expected * batch).sin().sum().backward()
        reference_optimizer.step()
        reference_scheduler.step()
    torch.testing.assert_close(actual, expected)
