"""Model files for the tests of inference, and an in-process runner for their commands."""

import json

import numpy as np
from typer.testing import CliRunner

from kinpipe.cli.main import app
from kinpipe.evaluation.likelihood import Calibration
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.preprocessing_record import build_preprocessing_record
from tests.helpers.studies import CHECKOUT

# Files that each release saved, with synthetic weights. The keys are format versions.
RELEASED_VIDEO_MODELS = {version: CHECKOUT / f"tests/version{version}/model.videos.safetensors" for version in (1, 2)}
RELEASED_PHOTO_MODEL = CHECKOUT / "tests/version2/model.photos.safetensors"


def create_model(encoder="dlib", **held_out):
    """Return a photo model with no weights, whose held-out results are the defaults updated by `held_out`."""
    defaults = {"dataset": "test", "synthetic": True, "verdict": "face_signal", "families": 10}
    defaults |= {"auc": 0.8, "ci_low": 0.7, "ci_high": 0.9, "cllr": 0.7}
    calibration = Calibration(np.array([[1.0, 0.0]] * 3), np.array([-3.0, 3.0]))
    preprocessing = {"encoder": encoder, "encoder_sha256": ""}
    record = build_preprocessing_record("photos", preprocessing)
    return TrainedModel("photos", {}, preprocessing, (0, 1), calibration, defaults | held_out, record)


def invoke_cli(*arguments):
    """Run `kinpipe` with `arguments`, and return the result with its exit code. Exceptions propagate."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def invoke_cli_json(*arguments):
    return json.loads(invoke_cli(*arguments, "--json").stdout)
