"""The CPU time of recording AUCs, loss curves and embeddings, relative to the rest of cross-validation.

    python -m benchmarks.recording [--model attention_cnn] [--every 1]

It trains on the tables in data/, so run `dvc repro` first. `--every N` trains only every Nth model.
"""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.temporary_cache import use_temporary_cache
from kinpipe.datasets.samples import Samples
from kinpipe.models import cross_validation, jobs
from kinpipe.models.catalogue import DEFAULT_MODEL, Architecture
from kinpipe.models.records import CrossValidation, summarize_training
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.tables import Pairs
from kinpipe.rppg.tables import PulseWindows

# The loop itself only adds each step's loss to a sum, and appends to a list at each check.
RECORDING_FUNCTIONS = [
    (jobs, "_compute_split_aucs"),
    (jobs.FoldResult, "save"),
    (jobs.FoldResult, "load"),
    (cross_validation, "_collect_results"),
    (CrossValidation, "save_embeddings"),
    (CrossValidation, "save_loss_curves"),
]


def add_timer(function: Callable[..., Any], durations_s: list[float]) -> Callable[..., Any]:
    """Return `function`, wrapped so that each call appends its CPU time to `durations_s`."""

    def call_timed(*arguments: Any) -> Any:
        start = time.process_time()
        result = function(*arguments)
        durations_s.append(time.process_time() - start)
        return result

    return call_timed


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    pulses = PulseWindows.load(Path("data/pulses.parquet"))
    videos = Samples.load(Path("data/clips.parquet"))
    pairs = Pairs.load(Path("data/pairs.parquet"))
    pairs.table = pairs.table[pairs.table["model"] % args.every == 0]
    durations_s: list[float] = []
    with ExitStack() as stack:
        directory = stack.enter_context(use_temporary_cache())
        os.environ["KINPIPE_DEVICE"] = "cpu"
        for owner, name in RECORDING_FUNCTIONS:
            stack.enter_context(patch.object(owner, name, add_timer(getattr(owner, name), durations_s)))
        start = time.process_time()
        result = cross_validation.cross_validate_network(pulses, videos, pairs, Architecture(args.model), TrainParams())
        result.save_embeddings(directory / "embeddings.parquet")
        result.save_loss_curves(directory / "training.csv")
        training_s = time.process_time() - start - sum(durations_s)
    print(f"{len(result.records)} models of {args.model}: {summarize_training(result.records).to_metrics()}")
    print(f"Training {training_s:.1f} s, recording {sum(durations_s):.2f} s: {sum(durations_s) / training_s:.1%}")


if __name__ == "__main__":
    main()
