"""Saving and loading a model, and what its held-out results allow."""

import pickle

import numpy as np
import pytest

from kinpipe.evaluation.likelihood import Calibration
from kinpipe.inference.model_file import TrainedModel
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.inference import create_model


class _FileCreatingPayload:
    """Creates `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickle_is_rejected_without_being_executed(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(_FileCreatingPayload(tmp_path / "executed")))
    with pytest.raises(KinpipeError, match="not a kinpipe model"):
        TrainedModel.load(tmp_path / "model")
    assert not (tmp_path / "executed").exists()


def test_corrupt_array_is_rejected(tmp_path):
    create_model().save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(KinpipeError, match="damaged"):
        TrainedModel.load(path)


def test_cube_root_calibration_survives_saving(tmp_path):
    model = create_model()
    model.calibration = Calibration(np.array([[1.0, 1.0]] * 3), np.array([-3.0, 0.0]), radicand=np.array([2.0, -4.0]))
    model.save(tmp_path / "model")
    calibration = TrainedModel.load(tmp_path / "model").calibration
    assert calibration.decision_threshold == pytest.approx(1.5)
    assert calibration.compute_likelihood_ratio(-2)[0] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("held_out", "expected"),
    [({"ci_low": 0.5}, "not clearly above chance"), ({"families": 9}, "9 families"), ({"cllr": 1.0}, "Cllr is 1.00")],
)
def test_ratio_is_withheld_without_support(held_out, expected):
    assert expected in create_model(**held_out).get_withholding_reason()


def test_model_summary_shows_cllr():
    assert "Cllr 0.70" in create_model().format_held_out_results()
