"""Cross-validates a pulse network: vectorized over folds on a GPU, or in parallel workers on a CPU."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kinpipe.datasets.samples import Samples
from kinpipe.models.catalogue import MODELS, Architecture
from kinpipe.models.device import get_gpu_bytes
from kinpipe.models.ensemble import VALIDATION_PAIR_COUNT
from kinpipe.models.jobs import FoldJob, FoldResult, locate_windows, plan_jobs, run_jobs
from kinpipe.models.network import WindowShape
from kinpipe.models.records import CrossValidation, TrainingRecord, tabulate_embeddings
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.tables import Pairs, Scores
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.cache import CacheEntry, create_temporary_entry
from kinpipe.runtime.console import track_progress
from kinpipe.runtime.device import select_device
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_values
from kinpipe.runtime.memory import is_out_of_memory
from kinpipe.runtime.memory_budget import compute_max_workers
from kinpipe.runtime.parallel import compute_missing
from kinpipe.runtime.registry import get_extension_modules

_GPU_MEMORY_FRACTION = 0.6  # The rest is for the windows and library workspaces.
_WEIGHT_COPY_COUNT = 8  # Weights, gradients, Adam's two moments, the best weights, and temporaries.
_MAX_ACTIVATIONS_PER_SAMPLE = 2000  # An upper bound for the built-in networks, per time sample of a window.


def _estimate_model_bytes(pulses: PulseWindows, architecture: Architecture, params: TrainParams) -> int:
    """Return an upper estimate of the memory that training one model needs."""
    shape = WindowShape(*pulses.signals.shape[1:])
    weight_count = sum(tensor.numel() for tensor in architecture.build(shape, 0).parameters())
    window_count = max(2 * params.batch_size, VALIDATION_PAIR_COUNT)
    activation_count = window_count * shape.samples * (4 * shape.channels + _MAX_ACTIVATIONS_PER_SAMPLE)
    return np.float32().itemsize * (_WEIGHT_COPY_COUNT * weight_count + activation_count)


def _hash_arrays(*arrays: np.ndarray) -> str:
    return hash_values([(array.shape, hashlib.sha256(np.ascontiguousarray(array).data).digest()) for array in arrays])


def _get_cache_entries(
    pulses: PulseWindows, jobs: list[FoldJob], architecture: Architecture, params: TrainParams, device: torch.device
) -> list[CacheEntry]:
    """Return the cache entry for the result of each of `jobs`."""
    # A job's own seed and pairs replace these three params, so adding a seed reuses the existing entries.
    hyperparameters = {name: value for name, value in vars(params).items() if name not in ("seed", "seeds", "scope")}
    code_fingerprint = compute_fingerprint(__name__, *get_extension_modules("MODELS", architecture.name))
    common_key = hash_values(_hash_arrays(pulses.signals), architecture, hyperparameters, device.type, code_fingerprint)
    entries = []
    for job in jobs:
        pair_sets = (job.task.train, job.task.val, job.held_out)
        arrays = [array for pair_set in pair_sets for array in vars(pair_set).values()]
        clips = pulses.table["clip"].iloc[np.unique(np.hstack([pair_set.first_windows for pair_set in pair_sets]))]
        entries.append(
            CacheEntry.from_key("train", hash_values(common_key, job.task.seed, _hash_arrays(*arrays)), clips)
        )
    return entries


def _get_storage_axes(architecture: Architecture) -> tuple[int, int, int]:
    """Return the transposition to the network's preferred memory layout. It is its own inverse."""
    return (0, 2, 1) if MODELS[architecture.name].channels_last else (0, 1, 2)


@contextmanager
def _write_temporary_signals(pulses: PulseWindows, architecture: Architecture) -> Iterator[Path]:
    """Yield a temporary `.npy` file of the windows. It is in the cache, so a worker on any host can memory-map it."""
    with create_temporary_entry(pulses.table["clip"]) as entry:
        with entry.write_atomically() as output_path, output_path.open("wb") as file:
            np.save(file, np.ascontiguousarray(pulses.signals.transpose(_get_storage_axes(architecture))))
        yield entry.path


def _run_cpu_job(
    output_path: Path, signals_path: Path, job: FoldJob, architecture: Architecture, params: TrainParams
) -> None:
    """Write the result of `job` to `output_path`. One thread is used, so it does not depend on the worker count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        signals = np.load(signals_path, mmap_mode="c").transpose(_get_storage_axes(architecture))
        (result,) = run_jobs(torch.from_numpy(signals), [job], architecture, params)
        result.save(output_path)
    finally:
        torch.set_num_threads(thread_count)


def _train_on_cpu(
    pulses: PulseWindows,
    jobs: list[FoldJob],
    entries: list[CacheEntry],
    architecture: Architecture,
    params: TrainParams,
) -> None:
    """Fill the missing `entries`, with one job in each worker at a time."""
    max_workers = compute_max_workers(_estimate_model_bytes(pulses, architecture, params))
    with _write_temporary_signals(pulses, architecture) as signals_path:
        arguments = [(entry, signals_path, job, architecture, params) for entry, job in zip(entries, jobs, strict=True)]
        compute_missing(_run_cpu_job, arguments, description="Training", cluster=True, max_workers=max_workers)


def _run_jobs_within_memory(
    signals: torch.Tensor, jobs: list[FoldJob], architecture: Architecture, params: TrainParams
) -> list[FoldResult]:
    """Call `run_jobs`, halving `jobs` whenever it runs out of memory. Splitting changes only rounding errors."""
    try:
        return run_jobs(signals, jobs, architecture, params)
    except RuntimeError as error:
        if len(jobs) == 1 or not is_out_of_memory(error):
            raise
    middle = len(jobs) // 2
    halves = (jobs[:middle], jobs[middle:])
    return [result for half in halves for result in _run_jobs_within_memory(signals, half, architecture, params)]


def _train_on_gpu(
    pulses: PulseWindows,
    jobs: list[FoldJob],
    entries: list[CacheEntry],
    architecture: Architecture,
    params: TrainParams,
    device: torch.device,
) -> None:
    """Fill the missing `entries`, training as many models together as fit in the memory of `device`."""
    model_bytes = _estimate_model_bytes(pulses, architecture, params)
    signals = torch.from_numpy(pulses.signals).to(device)
    group_size = max(1, int(_GPU_MEMORY_FRACTION * get_gpu_bytes(device) / model_bytes))
    # Grouping precedes the cache lookup, so a resumed run has the same rounding errors as an uninterrupted one.
    groups = [slice(start, start + group_size) for start in range(0, len(jobs), group_size)]
    groups = [group for group in groups if not all(entry.is_intact() for entry in entries[group])]
    for group in track_progress(groups, len(groups), description="Training"):
        results = _run_jobs_within_memory(signals, jobs[group], architecture, params)
        for entry, result in zip(entries[group], results, strict=True):
            with entry.write_atomically() as output_path:
                result.save(output_path)


def _collect_results(
    pulses: PulseWindows, videos: Samples, held_out: Scores, jobs: list[FoldJob], results: list[FoldResult]
) -> CrossValidation:
    """Combine the `results` of `jobs`. `held_out` has their pairs, without scores."""
    rows = held_out.table
    first_windows = locate_windows(pulses, videos)[0]
    video_indices = videos.get_row_indices(rows)
    is_test = (rows["split"] == "test").to_numpy()
    rows_by_model = rows.groupby("model").indices
    records, tables = [], []
    scores_by_seed = {job.task.seed: np.empty(len(rows)) for job in jobs}
    for (model, seed), result in zip(product(sorted(rows_by_model), scores_by_seed), results, strict=True):
        model_rows = rows_by_model[model]
        scores_by_seed[seed][model_rows] = result.scores
        records.append(TrainingRecord(int(model), seed, result.train_auc, result.val_auc, result.curve))
        test_videos = np.unique(video_indices[:, model_rows[is_test[model_rows]]])
        embeddings = result.embeddings.look_up(first_windows[test_videos])
        tables.append(tabulate_embeddings(videos, test_videos, embeddings, model, seed))
    scores = replace(held_out, table=rows.assign(score=np.mean(list(scores_by_seed.values()), axis=0)))
    return CrossValidation(scores, records, pd.concat(tables, ignore_index=True), scores_by_seed)


def cross_validate_network(
    pulses: PulseWindows, videos: Samples, pairs: Pairs, architecture: Architecture, params: TrainParams
) -> CrossValidation:
    """Train every model of `pairs`, and score its held-out rows.

    The result of each model and seed is cached, so an interrupted run resumes.

    Args:
        pulses: The windows of every video.
        videos: The videos that `pairs` refers to.
        pairs: The training, validation and test pairs of each model.
        architecture: The network to train.
        params: The training hyperparameters.
    """
    rows, jobs = plan_jobs(pulses, videos, pairs.table, params)
    device = select_device()
    entries = _get_cache_entries(pulses, jobs, architecture, params, device)
    if device.type == "cpu":
        _train_on_cpu(pulses, jobs, entries, architecture, params)
    else:
        _train_on_gpu(pulses, jobs, entries, architecture, params, device)
    results = [FoldResult.load(entry.path) for entry in entries]
    return _collect_results(pulses, videos, Scores(rows, pairs.design), jobs, results)


def score_videos(
    pulses: PulseWindows, videos: Samples, pairs: Pairs, architecture: Architecture, params: TrainParams
) -> Scores:
    """Return only the scores of `cross_validate_network`, which takes the same arguments."""
    return cross_validate_network(pulses, videos, pairs, architecture, params).scores
