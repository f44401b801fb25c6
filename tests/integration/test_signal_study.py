"""A study of signal files, which needs no video library."""

import json
import os

import numpy as np
import pandas as pd
import pytest

from kinpipe import api
from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.evaluation.adjustment import add_control_scores
from kinpipe.evaluation.verdict import compute_verdict
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.control_features import measure_controls
from kinpipe.rppg.signal_files.reader import build_traces
from kinpipe.rppg.tables import WindowIndex
from kinpipe.rppg.windowing import RppgParams, extract_study_windows
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.pulse_traces import make_pulse_traces
from tests.helpers.signals import make_colour_table, make_multichannel_table, make_pulse_table, save_table
from tests.helpers.studies import Study

MODEL_PATH = "data/models/model.videos.safetensors"
FAMILY_COUNT = 16
SUBJECTS = [(family, f"{family}{role}") for family in range(FAMILY_COUNT) for role in "ab"]
LINKS = pd.DataFrame(
    {
        "subject_a": [f"{n}a" for n in range(FAMILY_COUNT)],
        "subject_b": [f"{n}b" for n in range(FAMILY_COUNT)],
        "relation": "F-S",
    }
)


@pytest.fixture(scope="module")
def dataset_root(tmp_path_factory):
    """Return contact pulses whose rate and shape depend on the family, and one invalid file."""
    root = tmp_path_factory.mktemp("signals") / "fingers"
    for seed, (family, subject) in enumerate(SUBJECTS):
        save_table(make_pulse_table(6, 500, 55 + 3 * family, seed=seed, second_phase=family), root / f"{subject}.csv")
    (root / "bad.csv").write_text("no signal")
    rows = "".join(f"{subject}.csv,{subject}\n" for _, subject in SUBJECTS)
    (root / "videos.csv").write_text(f"video,subject\nbad.csv,0a\n{rows}")
    save_table(LINKS, root / "kinship.csv")
    return root


@pytest.fixture(scope="module")
def signal_study(dataset_root, tmp_path_factory):
    """Yield a study that has run on `dataset_root`. Its subprocesses cannot import a video library."""
    directory = tmp_path_factory.mktemp("signal_study")
    (directory / "python_path").mkdir()
    (directory / "python_path/sitecustomize.py").write_text(
        "import sys\nsys.modules.update(av=None, cv2=None, dlib=None)\n"
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PYTHONPATH", str(directory / "python_path"), prepend=os.pathsep)
        study = Study.create(directory / "study")
        study.set_params(data={"root": str(dataset_root)}, model={"name": "harmonics"})
        study.set_params(train={"max_steps": 10}, final={"names": ["model"]})
        study.run("dvc", "repro")
        yield study


@pytest.mark.xdist_group("signal_study")
def test_familial_waveforms_give_high_auc(signal_study):
    assert signal_study.read_json("metrics/auc.json")["mean"] > 0.95


@pytest.mark.xdist_group("signal_study")
def test_verdict_is_uncontrolled_without_image_controls(signal_study):
    controls = signal_study.read_json("metrics/controls.json")
    assert controls["verdict"] == "uncontrolled"
    assert controls["skin_colour"] is None
    assert controls["recording_kind"] == 0.5
    image_controls = ["skin_colour", "roi_noise", "background_colour", "background_rhythm", "head_motion"]
    assert controls["missing"] == [*image_controls, "age", "age_sex_length"]
    assert controls["left_open"] in (signal_study.directory / "data/report.html").read_text()


@pytest.mark.xdist_group("signal_study")
def test_invalid_signal_file_is_excluded_at_decode(signal_study):
    assert 'bad.csv,decode,"not a signal' in (signal_study.directory / "data/excluded.csv").read_text()


@pytest.mark.xdist_group("signal_study")
def test_model_scores_kin_above_non_kin(signal_study, dataset_root):
    kin = json.loads(signal_study.run("kinpipe", "verify", dataset_root / "3a.csv", dataset_root / "3b.csv", "--json"))
    non_kin = api.verify(dataset_root / "3a.csv", dataset_root / "9b.csv", signal_study.directory / MODEL_PATH)
    assert kin["likelihood_ratio"] > non_kin["likelihood_ratio"]


@pytest.mark.xdist_group("signal_study")
def test_model_withholds_result_for_another_recording_kind(signal_study, dataset_root, tmp_path):
    colours_path = save_table(make_colour_table(), tmp_path / "colours.csv")
    result = api.verify(dataset_root / "3a.csv", colours_path, signal_study.directory / MODEL_PATH)
    assert "it holds colours, and the model learned from pulse" in result["withheld"]


def write_recordings(directory, recordings):
    """Save one of `recordings` for each of SUBJECTS in `directory`, and return their samples and windows."""
    rows = []
    for (family, subject), recording in zip(SUBJECTS, recordings, strict=True):
        recording.save(directory / f"{subject}.parquet")
        rows.append(
            {
                "video": subject,
                "clip": subject,
                "subject": subject,
                "family": family,
                **recording.recording_format._asdict(),
            }
        )
    table = pd.DataFrame(rows).assign(age=np.nan, sex=None, visit=None, video_seconds=4, likeliest_bpm=70)
    windows = WindowIndex(table[["clip"]].assign(start_s=0.0, stop_s=3.5, offset_s=0.0), 2.5)
    return Samples(table, DatasetProvenance(dataset="mixed", kinds=table["kind"].value_counts().to_dict())), windows


@pytest.mark.parametrize(("is_familial", "verdict"), [(True, "confounded"), (False, "uncontrolled")])
def test_recording_kind_confounds_only_if_familial(is_familial, verdict, tmp_path):
    kinds = [family % 3 if is_familial else index % 2 for index, (family, _) in enumerate(SUBJECTS)]
    examples = [make_pulse_traces(), build_traces(make_pulse_table(4)), build_traces(make_pulse_table(4, fps=100))]
    videos, windows = write_recordings(tmp_path, [examples[kind] for kind in kinds])
    assert extract_study_windows(windows, tmp_path, RppgParams()).signals.shape == (len(SUBJECTS), 100, 125)
    pairs = make_pairs(videos, LINKS, PairsParams(), "relation")
    rows = pairs.table.query("split != 'train'")
    scores = Scores(rows.assign(score=np.random.default_rng(0).normal(3 * rows["kin"])), pairs.design)
    assert (
        compute_verdict(add_control_scores(scores, videos, measure_controls(videos, windows, tmp_path))).verdict
        == verdict
    )


@pytest.fixture
def mixed_channel_windows(tmp_path):
    """Return the windows of recordings that have 2 or 3 channels."""
    recordings = [
        build_traces(make_multichannel_table(make_pulse_table, 2 + index % 2, seconds=4))
        for index in range(len(SUBJECTS))
    ]
    return write_recordings(tmp_path, recordings)[1]


def test_mixed_channel_counts_are_rejected(mixed_channel_windows, tmp_path):
    with pytest.raises(KinpipeError, match="2 or 3 channels"):
        extract_study_windows(mixed_channel_windows, tmp_path, RppgParams())


def test_holistic_layout_accepts_mixed_channel_counts(mixed_channel_windows, tmp_path):
    assert extract_study_windows(mixed_channel_windows, tmp_path, RppgParams(layout="holistic")).signals.shape[1] == 1
