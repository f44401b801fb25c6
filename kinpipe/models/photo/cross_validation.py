"""Cross-validates a photo model and the color control. A positive score predicts kin."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.faces.encoders import DLIB, Encoder, encode_photos
from kinpipe.faces.onnx_encoder import OnnxParams
from kinpipe.models.classification_metrics import compute_confusion_matrix, select_threshold
from kinpipe.models.photo.metric_learning import MetricParams, fit_metric
from kinpipe.models.photo.vgg import VggParams
from kinpipe.models.photo.vgg_images import load_face_images
from kinpipe.models.photo.vgg_training import train_vgg
from kinpipe.protocol.tables import Pairs, Scores, TrainingMetadata
from kinpipe.runtime.hub import strip_directories

_MIN_COLOR_VARIANCE = 1e-3  # Squared 8-bit levels. The color covariance of grayscale photos is singular.


@dataclass(frozen=True)
class PhotoModelParams:
    """The keys of `faces` in params.yaml that configure the model.

    `encoder`, `onnx` and `metric` apply to the `embedding` model, and `vgg` to `siamese_vgg`.
    """

    model: Literal["embedding", "siamese_vgg"] = "embedding"
    encoder: str = DLIB
    onnx: OnnxParams = field(default_factory=OnnxParams)
    metric: MetricParams = field(default_factory=MetricParams)
    vgg: VggParams = field(default_factory=VggParams)


def add_row_indices(pairs: pd.DataFrame, photos: Samples) -> pd.DataFrame:
    """Return `pairs` with the columns `a` and `b`: the row index of each photo in `photos`."""
    a, b = photos.get_row_indices(pairs)
    return pairs.assign(a=a, b=b)


def encode_samples(root: Path, photos: Samples, encoder: Encoder) -> np.ndarray:
    """Return the `encoder` embeddings of `photos`, whose files are under `root`, shape (photo_count, dimension)."""
    return encode_photos(encoder, [root / file for file in photos.table["file"]], photos.table)


def _score_with_metric(
    root: Path, photos: Samples, model_tables: list[pd.DataFrame], params: PhotoModelParams
) -> tuple[list[pd.DataFrame], TrainingMetadata]:
    encoder = Encoder.from_name(params.encoder, params.onnx)
    vectors = encode_samples(root, photos, encoder)
    scored_tables = [
        rows.assign(score=fit_metric(vectors, rows, params.metric).score_pairs(vectors, rows)) for rows in model_tables
    ]
    return scored_tables, TrainingMetadata(weights=encoder.name)


def _score_with_vgg(
    root: Path, photos: Samples, model_tables: list[pd.DataFrame], params: PhotoModelParams
) -> tuple[list[pd.DataFrame], TrainingMetadata]:
    images = load_face_images(root, photos.table, params.vgg.input_px)
    results = [train_vgg(images, rows, photos.table, params.vgg) for rows in model_tables[: params.vgg.folds]]
    losses = pd.concat(history for _, history in results).groupby("epoch", as_index=False).mean().round(4)
    training = TrainingMetadata(weights=strip_directories(params.vgg.weights), losses=losses.to_dict("list"))
    return [rows for rows, _ in results], training


def _compute_color_scores(rows: pd.DataFrame, colors: np.ndarray) -> np.ndarray:
    """Return the control's scores: a threshold minus the Mahalanobis distance between the two photos' mean `colors`.

    The covariance is that of kin pairs' differences. It and the threshold are fitted without the test rows.
    """
    differences = colors[rows["a"]] - colors[rows["b"]]
    is_kin = rows["kin"].to_numpy()
    is_development = (rows["split"] != "test").to_numpy()
    kin_differences = differences[is_development & is_kin]
    covariance = kin_differences.T @ kin_differences / len(kin_differences)
    precision = np.linalg.inv(covariance + _MIN_COLOR_VARIANCE * np.eye(3))
    score = -np.sqrt((differences @ precision * differences).sum(1))
    return score - select_threshold(score[is_development], is_kin[is_development])


def score_photos(root: Path, photos: Samples, pairs: Pairs, params: PhotoModelParams) -> Scores:
    """Train the models of `pairs`, and return the test rows with their `score` and the control's score, `colour`.

    Args:
        root: The data set's directory.
        photos: The photos that `pairs` refers to, with their detected faces.
        pairs: The training, validation and test pairs of each model.
        params: The model and its hyperparameters.
    """
    model_tables = [rows for _, rows in add_row_indices(pairs.table, photos).groupby("model")]
    score_models = _score_with_metric if params.model == "embedding" else _score_with_vgg
    scored_tables, training = score_models(root, photos, model_tables, params)
    colors = np.stack(photos.table["colour"])
    rows = pd.concat(table.assign(colour=_compute_color_scores(table, colors)) for table in scored_tables)
    rows = rows.drop(columns=["a", "b"])
    training = replace(
        training, model=params.model, training_confusion=compute_confusion_matrix(rows[rows["split"] == "train"])
    )
    return Scores(rows, pairs.design, training).select_split("test")
