"""Cross-validate the face model on each photo data set."""

from pathlib import Path

from kinpipe.runtime.params import parse_params
from stages._common import get_param, pin_weights, run_stage
from stages._photo_sets import PAIRS_DIRECTORY, PHOTOS_DIRECTORY, SCORES_DIRECTORY, prepare_photo_sets


def _cross_validate(name: str, root: Path) -> None:
    from kinpipe.datasets.samples import Samples
    from kinpipe.models.photo.cross_validation import PhotoModelParams, score_photos
    from kinpipe.protocol.tables import Pairs

    sections = {key: get_param(f"faces.{key}") for key in ("model", "encoder", "onnx", "metric", "vgg")}
    sections["encoder"] = pin_weights(sections["encoder"], "faces_train")
    sections["vgg"] = {**sections["vgg"], "weights": pin_weights(get_param("faces.vgg.weights"), "faces_train")}
    photos = Samples.load(PHOTOS_DIRECTORY / name / "photos.parquet")
    pairs = Pairs.load(PAIRS_DIRECTORY / f"{name}.parquet")
    score_photos(root, photos, pairs, parse_params(PhotoModelParams, sections, "faces")).save(
        SCORES_DIRECTORY / f"{name}.parquet"
    )


def main() -> None:
    """Write data/faces/scores."""
    for name, root in prepare_photo_sets(SCORES_DIRECTORY).items():
        _cross_validate(name, root)


if __name__ == "__main__":
    run_stage(main)
