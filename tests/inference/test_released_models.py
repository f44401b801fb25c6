"""Models that each release saved, with synthetic weights, and `kinpipe score` on signal files with one of them."""

import numpy as np
import pandas as pd
import pytest
import torch

from kinpipe import api
from kinpipe.inference.model_file import TrainedModel
from kinpipe.models.catalogue import Architecture
from kinpipe.models.inference import embed_recordings
from kinpipe.models.network import WindowShape
from kinpipe.runtime.tables import write_csv
from tests.helpers import photo_sets
from tests.helpers.inference import RELEASED_PHOTO_MODEL, RELEASED_VIDEO_MODELS
from tests.helpers.signals import make_pulse_table, save_table

# What each release computed for two sine waves.
RELEASED_EMBEDDINGS = {1: [[-1.5922, 1.4684], [-2.9338, 1.9035]], 2: [[0.2050, 0.7985], [0.2739, 0.9282]]}


@pytest.fixture
def recordings(tmp_path):
    return [save_table(make_pulse_table(bpm=bpm), tmp_path / f"{bpm}.csv") for bpm in (60, 90)]


@pytest.mark.parametrize("version", RELEASED_VIDEO_MODELS)
def test_video_model_embeds_as_its_release_did(version):
    model = TrainedModel.load(RELEASED_VIDEO_MODELS[version])
    network = Architecture.from_params(model.preprocessing["model"]).build(WindowShape(1, 50), 0)
    windows = np.sin(np.outer([0.3, 0.5], np.arange(50))).astype(np.float32).reshape(2, 1, 1, 50)
    embeddings = embed_recordings(network, model.weights, list(windows), torch.device("cpu"))
    assert np.array(embeddings) == pytest.approx(np.array(RELEASED_EMBEDDINGS[version]), abs=1e-3)


@pytest.mark.parametrize("version", RELEASED_VIDEO_MODELS)
def test_video_model_keeps_its_threshold(version, recordings, tmp_path):
    (tmp_path / "list.csv").write_text("a,b\n60.csv,90.csv\n")
    verified = api.verify(*recordings, RELEASED_VIDEO_MODELS[version])
    (score,) = api.score(tmp_path / "list.csv", RELEASED_VIDEO_MODELS[version]).table["score"]
    assert score == pytest.approx(verified["score"] - 0.5, abs=1e-3)
    assert "has no held-out Cllr" in " ".join(verified["cautions"])


def test_photo_model_of_version_2_keeps_its_calibrations(tmp_path):
    for seed, name in enumerate(["a.png", "b/1.png", "b/2.png"]):
        photo_sets.save_face(tmp_path / name, family=seed, seed=seed)
    single = api.verify(tmp_path / "a.png", tmp_path / "b/1.png", RELEASED_PHOTO_MODEL)
    several = api.verify(tmp_path / "a.png", tmp_path / "b", RELEASED_PHOTO_MODEL)
    assert single["likelihood_ratio"] == pytest.approx(np.exp(single["score"] - 0.5), rel=0.01)
    assert several["likelihood_ratio"] == pytest.approx(np.exp(2 * several["score"]), rel=0.01)


@pytest.mark.usefixtures("recordings")
def test_score_keeps_the_lists_own_scores_when_run_on_its_output(tmp_path):
    (tmp_path / "list.csv").write_text("a,b,kin,score\n60.csv,90.csv,-1,-7.5\n")
    first = api.score(tmp_path / "list.csv", RELEASED_VIDEO_MODELS[2]).table
    write_csv(first, tmp_path / "first.csv")
    write_csv(api.score(tmp_path / "first.csv", RELEASED_VIDEO_MODELS[2]).table, tmp_path / "second.csv")
    (score,) = first["score"]
    expected = {"a": "60.csv", "b": "90.csv", "kin": -1, "input_score": -7.5, "input_score_2": score, "score": score}
    assert pd.read_csv(tmp_path / "second.csv").to_dict("records") == [expected]


@pytest.mark.usefixtures("recordings")
def test_score_reports_the_cllr_of_a_labelled_list(tmp_path):
    save_table(make_pulse_table(bpm=61), tmp_path / "61.csv")
    (tmp_path / "list.csv").write_text("a,b,kin\n60.csv,61.csv,1\n60.csv,90.csv,0\n")
    result = api.score(tmp_path / "list.csv", RELEASED_VIDEO_MODELS[2])
    kin_ratio, non_kin_ratio = np.exp(result.table["score"].clip(-3.5, 2.5))
    expected = (np.log2(1 + 1 / kin_ratio) + np.log2(1 + non_kin_ratio)) / 2
    assert result.summary["metrics"]["cllr"] == pytest.approx(expected, abs=1e-3)
