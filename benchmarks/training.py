"""LOSO training at UvA-NEMO's size against a plain loop, on the GPU if there is one.

    python -m benchmarks.training [--models 90] [--steps 60]

It needs only what `make gpu-packages` prints. The pulses are synthetic. Both sides
train the same models on the same batches, for the same steps, with the same validation checks.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from benchmarks.cohorts import make_uva_sized_cohort, simulate_pulses
from kinpipe.models.catalogue import Architecture
from kinpipe.models.ensemble import VALIDATION_PAIR_COUNT
from kinpipe.models.jobs import plan_jobs
from kinpipe.models.network import WindowShape, compute_contrastive_loss, compute_euclidean_distance
from kinpipe.models.sampler import PairSampler, TrainingTask, make_batch_labels
from kinpipe.models.train_params import TrainParams
from kinpipe.models.training import train_models
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.device import select_device
from kinpipe.runtime.parallel import map_parallel


def train_sequentially(signals: torch.Tensor, tasks: list[TrainingTask], params: TrainParams, steps: list[int]) -> None:
    """Train each of `tasks` in turn for its number of `steps`: the baseline, with `signals` on the device.

    Both members of each pair go through the network in one forward pass.
    """
    device = signals.device
    labels, val_labels = (
        torch.tensor(make_batch_labels(n), device=device).float() for n in (params.batch_size, VALIDATION_PAIR_COUNT)
    )
    for task, step_count in zip(tasks, steps, strict=True):
        network = Architecture().build(WindowShape(*signals.shape[1:]), task.seed).to(device)
        optimizer = torch.optim.Adam(network.parameters(), params.lr)
        best_loss = np.inf
        sampler = PairSampler(task.train, task.seed, network.reuses_windows)
        batches = torch.from_numpy(sampler.draw(step_count, params.batch_size)[0]).to(device)
        val_windows, val_indices = (
            torch.from_numpy(PairSampler(task.val, task.seed).draw(1, VALIDATION_PAIR_COUNT)[0][0])
            .to(device)
            .unique(return_inverse=True)
        )
        for step, batch in enumerate(batches, 1):
            a, b = network(signals[batch], None, torch.rand(len(batch), network.noise_width, device=device)).chunk(2)
            optimizer.zero_grad()
            compute_contrastive_loss(compute_euclidean_distance(a, b), labels, params.margin).backward()
            optimizer.step()
            if step % params.check_every == 0:
                with torch.no_grad():
                    a, b = network(signals[val_windows])[val_indices].chunk(2)
                    if (
                        loss := compute_contrastive_loss(
                            compute_euclidean_distance(a, b), val_labels, params.margin
                        ).item()
                    ) < best_loss:
                        best_loss = loss
                        _ = [tensor.clone() for tensor in network.parameters()]


def _train_one_model(signals: np.ndarray, task: TrainingTask, params: TrainParams) -> int:
    return train_models(torch.from_numpy(signals).mT, [task], Architecture(), params)[1][0].steps


def train_with_kinpipe(signals: torch.Tensor, tasks: list[TrainingTask], params: TrainParams) -> list[int]:
    """Train `tasks` on `signals` as the train stage does, and return the number of steps of each."""
    if signals.is_cuda:
        return [result.steps for result in train_models(signals, tasks, Architecture(), params)[1]]
    channels_last = signals.mT.contiguous().numpy()
    return map_parallel(_train_one_model, [(channels_last, task, params) for task in tasks], description="Training")


def measure_wall_seconds(function: Callable[[], object]) -> float:
    """Return the wall time in seconds of calling `function`, including its pending CUDA work."""
    start = time.perf_counter()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def make_workload(model_count: int) -> tuple[torch.Tensor, list[TrainingTask]]:
    """Return the pulse windows and `model_count` tasks: one per fold, although folds could share a model."""
    rng = np.random.default_rng(0)
    videos, links = make_uva_sized_cohort(rng, videos=(3, 4))
    pulses = simulate_pulses(videos.table, 0.9, rng)[:, None] + rng.standard_normal((len(videos.table), 100, 125))
    pairs = make_pairs(videos, links, PairsParams(), "relation").table
    _, jobs = plan_jobs(PulseWindows(videos.table, pulses, 50), videos, pairs, TrainParams())
    model_of_fold = pairs.groupby("fold")["model"].first().to_numpy()
    tasks = [jobs[model].task for model in rng.permutation(model_of_fold)[:model_count]]
    return torch.tensor(pulses, dtype=torch.float32, device=select_device()), tasks


def compare_training_times(signals: torch.Tensor, tasks: list[TrainingTask], params: TrainParams, label: str) -> None:
    """Print the time of kinpipe and of the baseline on `tasks`."""
    steps: list[int] = []
    kinpipe_s = measure_wall_seconds(lambda: steps.extend(train_with_kinpipe(signals, tasks, params)))
    baseline_s = measure_wall_seconds(lambda: train_sequentially(signals, tasks, params, steps))
    print(
        f"{label}, {sum(steps)} steps in all: plain loop {baseline_s:.2f} s, kinpipe {kinpipe_s:.2f} s, "
        f"{baseline_s / kinpipe_s:.1f}x",
        flush=True,
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=90)
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()
    signals, tasks = make_workload(args.models)
    device_name = torch.cuda.get_device_name() if signals.is_cuda else f"{torch.get_num_threads()} CPU threads"
    print(f"{len(tasks)} models, {len(signals)} clips of 100 x 125, on {device_name}, torch {torch.__version__}")
    warm_up = TrainParams(max_steps=10)
    warm_up_tasks = tasks if signals.is_cuda else tasks[:2]  # CUDA loads its kernels on first use, by tensor shape.
    train_sequentially(signals, warm_up_tasks, warm_up, train_with_kinpipe(signals, warm_up_tasks, warm_up))
    compare_training_times(
        signals, tasks, replace(TrainParams(), max_steps=args.steps, patience=args.steps), "Fixed length"
    )
    compare_training_times(signals, tasks, TrainParams(), "Early stopping")
    distinct = {task.train.first_windows.tobytes() + task.val.first_windows.tobytes() for task in tasks}
    print(f"In a study these folds would share {len(distinct)} models, which neither side makes use of here")


if __name__ == "__main__":
    main()
