"""Run the ablation of Wu et al.: every variant on the same pairs, from the stored traces."""

from dataclasses import fields
from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.sweep import SweepInputs, run_sweep
from kinpipe.evaluation.variants import SweepParams
from kinpipe.protocol.tables import Pairs
from kinpipe.reporting.paper.export import write_paper
from kinpipe.rppg.measures import load_measures
from kinpipe.rppg.tables import WindowIndex
from kinpipe.runtime.params import parse_params
from stages._common import get_foreach_item, get_param, run_stage


def main() -> None:
    """Write metrics/paper/<name> and data/paper/<name>."""
    settings = parse_params(SweepParams, {section.name: get_param(section.name) for section in fields(SweepParams)}, "")
    inputs = SweepInputs(
        videos=Samples.load(Path("data/clips.parquet")),
        windows=WindowIndex.load(Path("data/windows.parquet")),
        traces=Path("data/traces"),
        pairs=Pairs.load(Path("data/pairs.parquet")),
        measures=load_measures(Path("data/measures.parquet")),
    )
    write_paper(
        run_sweep(inputs, settings),
        settings,
        Path("metrics/paper", get_foreach_item()),
        Path("data/paper", get_foreach_item()),
    )


if __name__ == "__main__":
    run_stage(main)
