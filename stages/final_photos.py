"""Fit the face model for `kinpipe verify`, on each photo data set."""

from pathlib import Path

from stages._common import get_foreach_item, get_param, load_params, pin_weights, run_stage
from stages._photo_sets import PHOTOS_DIRECTORY, SCORES_DIRECTORY, prepare_photo_sets


def _fit_model(name: str, root: Path, output_path: Path) -> None:
    from kinpipe.datasets.samples import Samples
    from kinpipe.faces.encoders import Encoder
    from kinpipe.faces.onnx_encoder import OnnxParams
    from kinpipe.inference.photo_training import PARAM_SECTIONS, train_final_photo_model
    from kinpipe.protocol.tables import Scores
    from kinpipe.runtime.tables import read_table

    photos = Samples.load(PHOTOS_DIRECTORY / name / "photos.parquet")
    links, _ = read_table(PHOTOS_DIRECTORY / name / "links.parquet")
    test_scores = Scores.load(SCORES_DIRECTORY / f"{name}.parquet")
    encoder = Encoder.from_name(
        pin_weights(get_param("faces.encoder"), "final_photos"), load_params("faces.onnx", OnnxParams)
    )
    model = train_final_photo_model(
        root, photos, links, test_scores, encoder, {section: get_param(section) for section in PARAM_SECTIONS}
    )
    model.save(output_path)
    print(f"Saved {output_path}: {model.format_held_out_results()}")
    if reason := model.get_withholding_reason():
        print(f"It gives no likelihood ratio, since {reason}.")


def main() -> None:
    """Write data/models/<name>.photos."""
    output_directory = Path(f"data/models/{get_foreach_item()}.photos")
    for name, root in prepare_photo_sets(output_directory).items():
        _fit_model(name, root, output_directory / name / f"{get_foreach_item()}.photos.safetensors")


if __name__ == "__main__":
    run_stage(main)
