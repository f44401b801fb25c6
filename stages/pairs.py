"""Sample the kin and non-kin pairs, and assign the folds."""

from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams, Scope
from kinpipe.runtime.tables import read_table
from stages._common import load_params, run_stage


def main() -> None:
    """Write data/pairs.parquet."""
    videos = Samples.load(Path("data/clips.parquet"))
    links, _ = read_table(Path("data/links.parquet"))
    scope: Scope = load_params("train.scope", Scope)  # type: ignore[arg-type]
    pairs = make_pairs(videos, links, load_params("pairs", PairsParams), scope)
    pairs.save(Path("data/pairs.parquet"))


if __name__ == "__main__":
    run_stage(main)
