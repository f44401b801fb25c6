"""Scores templates. A template is one person's input: a single file, or a directory of photos or recordings."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kinpipe.datasets.names import list_files
from kinpipe.datasets.recordings import is_frame_directory
from kinpipe.datasets.suffixes import MEDIA_SUFFIXES, SIGNAL_SUFFIXES
from kinpipe.evaluation.likelihood import Calibration
from kinpipe.inference.file_embedding import FileEmbedding
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.template_scores import compute_template_scores
from kinpipe.inference.template_sizes import format_template_sizes, list_applicable_sizes
from kinpipe.runtime.errors import KinpipeError

_MAX_FILES_PER_PERSON = 500  # A larger directory is probably a whole collection.
Template = list[FileEmbedding]


class TemplateScore(NamedTuple):
    """A mean score, with the calibration and the decision threshold that `select_calibration` gives for it."""

    score: float
    calibration: Calibration | None
    threshold: float


def list_template_files(path: Path, kind: str) -> list[Path]:
    """Return the files of one person at `path`. If `kind` is "videos", a directory of frames is one video."""
    if not path.is_dir() or (kind == "videos" and is_frame_directory(path)):
        return [path]
    suffixes = MEDIA_SUFFIXES[kind] | (SIGNAL_SUFFIXES if kind == "videos" else set())
    files = [path / name for name in list_files(path) if Path(name).suffix.lower() in suffixes]
    if not 0 < len(files) <= _MAX_FILES_PER_PERSON:
        raise KinpipeError(
            f"{path} holds {len(files)} {kind}. One person's directory needs from 1 to {_MAX_FILES_PER_PERSON}"
            + (", or one video's numbered frames." if kind == "videos" else ".")
        )
    return files


def select_usable_embeddings(template: Template) -> Template:
    """Return the files of `template` that have no problem or, if there are none, all that have a vector."""
    usable = [embedding for embedding in template if embedding.vector is not None]
    return [embedding for embedding in usable if not embedding.problem] or usable


@cache
def _list_calibration_names(photo_counts: tuple[int, ...]) -> list[str]:
    return list(map(format_template_sizes, list_applicable_sizes(photo_counts)))


def select_calibration(model: TrainedModel, photo_counts: tuple[int, ...]) -> tuple[Calibration | None, float]:
    """Return the calibration of `model` that is closest to each person's `photo_counts`, and its decision threshold.

    Two people fall back to the single-photo calibration, which understates the evidence. Three people get None.
    """
    for name in _list_calibration_names(photo_counts):
        if calibration := model.template_calibrations.get(name):
            return calibration, calibration.decision_threshold
    return model.calibration if len(photo_counts) == 2 else None, 0.0


def stack_templates(templates: Collection[Template]) -> tuple[np.ndarray, np.ndarray]:
    """Return the `vectors` and `file_counts` of the usable `templates`, for `compute_template_scores`."""
    vectors = np.array([embedding.vector for template in templates for embedding in template])
    return vectors, np.array(list(map(len, templates)), int)


def score_templates(model: TrainedModel, templates: list[Template]) -> TemplateScore:
    """Score the usable `templates` of two people, or of two parents and then a child, with `model`."""
    (score,) = compute_template_scores(model, *stack_templates(templates), np.arange(len(templates))[None])
    return TemplateScore(float(score), *select_calibration(model, tuple(map(len, templates))))
