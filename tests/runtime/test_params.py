"""Validation of params.yaml."""

import pytest

from kinpipe.models.photo.cross_validation import PhotoModelParams
from kinpipe.models.train_params import TrainParams
from kinpipe.rppg.windowing import RppgParams
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.params import parse_params


@pytest.mark.parametrize(
    ("params_type", "values", "expected_phrases"),
    [
        (RppgParams, {"metod": "pos"}, ["x.metod", "layout", "Did you mean 'method'"]),
        (RppgParams, {"method": "chrome"}, ["x: method", "green, omit, chrom, lgi, pos", "Did you mean 'chrom'"]),
        (RppgParams, {"layout": "gird"}, ["x.layout must be one of grid, holistic", "Did you mean 'grid'"]),
        (RppgParams, {"fps": float("nan")}, ["x.fps", "nan"]),
        (PhotoModelParams, {"onnx": {"pixel": "raw"}}, ["x.onnx.pixel", "Did you mean 'pixels'"]),
        (RppgParams, {"band_hz": [4, 1]}, ["band_hz", "[4.0, 1.0]"]),
        (TrainParams, {"lr": -1, "batch_size": "many"}, ["x.lr", "greater than 0", "x.batch_size", "'many'"]),
    ],
)
def test_error_names_the_param_and_its_allowed_values(params_type, values, expected_phrases):
    with pytest.raises(KinpipeError) as error_info:
        parse_params(params_type, values, "x")
    assert [phrase for phrase in expected_phrases if phrase not in str(error_info.value)] == []
