"""`kinpipe pulse` and the API apply the enclosing study's params, and report what they could not check."""

import json

import numpy as np
import pytest

from benchmarks.studies import write_params
from kinpipe import api
from tests.helpers.cli import run_command
from tests.helpers.media import write_face_video
from tests.helpers.signals import make_pulse_table, save_table


@pytest.fixture
def signal_path(tmp_path, monkeypatch):
    """Return a 4 s signal file in the working directory, which is a subdirectory of `tmp_path`."""
    path = save_table(make_pulse_table(4), tmp_path / "recordings/a.csv")
    monkeypatch.chdir(path.parent)
    return path


def test_pulse_applies_and_reports_select_params(signal_path, tmp_path):
    write_params(tmp_path, select={"seconds": 5})
    output = run_command("pulse", signal_path)
    assert "too short" in output
    assert "select.seconds=5.0 from the study's params.yaml" in output


def test_api_applies_and_reports_select_params(signal_path, tmp_path):
    write_params(tmp_path, select={"seconds": 5})
    assert api.get_study_params() == {"select.seconds": 5}
    with pytest.raises(api.Unusable, match="too short"):
        api.pulses(signal_path)


def test_pulse_and_api_apply_video_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video = write_face_video(tmp_path / "a.mp4", seconds=3, fps=15)
    default_rgb = api.traces(video).rgb
    write_params(tmp_path, roi={"size": 0.4})
    result = json.loads(run_command("pulse", video, "--json", "--out", "out"))
    saved_rgb = api.Traces.load(tmp_path / "out/a.traces.parquet").rgb
    assert result["study_params"] == {"roi.size": 0.4}
    assert result["motion_checked"]
    assert np.nanmax(np.abs(saved_rgb - default_rgb)) > 1
    np.testing.assert_array_equal(api.traces(video).rgb, saved_rgb)


def test_params_of_another_project_are_ignored(signal_path, tmp_path):
    (tmp_path / "params.yaml").write_text("select:\n  seconds: 5\n")
    assert api.pulses(signal_path).bpm == pytest.approx(72, abs=1)


def test_signal_file_reports_that_motion_was_not_checked(signal_path):
    assert "motion could not be checked" in run_command("pulse", signal_path)
    assert json.loads(run_command("pulse", signal_path, "--json"))["motion_checked"] is False
    assert api.pulses(signal_path).motion_checked is False
    assert api.rates(signal_path).attrs["motion_checked"] is False
