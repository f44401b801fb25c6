"""Sample the kin and non-kin pairs, and assign the folds, of each photo data set."""

from kinpipe.datasets.samples import Samples
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PhotoPairsParams
from kinpipe.runtime.tables import read_table
from stages._common import load_params, run_stage
from stages._photo_sets import PAIRS_DIRECTORY, PHOTOS_DIRECTORY, prepare_photo_sets


def main() -> None:
    """Write data/faces/pairs."""
    pairs_params = load_params("faces.pairs", PhotoPairsParams)
    for name in prepare_photo_sets(PAIRS_DIRECTORY):
        links, _ = read_table(PHOTOS_DIRECTORY / name / "links.parquet")
        pairs = make_pairs(Samples.load(PHOTOS_DIRECTORY / name / "photos.parquet"), links, pairs_params)
        pairs.save(PAIRS_DIRECTORY / f"{name}.parquet")
        counts = pairs.design.counts
        print(
            f"{pairs.design.dataset}: {counts['photos_used']} photos of {counts['people_used']} people are used; "
            f"{counts['photos_lost']} are unusable or in no pair"
        )


if __name__ == "__main__":
    run_stage(main)
