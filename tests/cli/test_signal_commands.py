"""`kinpipe pulse` and `kinpipe check` with signal files in place of videos."""

import json

import pytest

from kinpipe import api
from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code
from tests.helpers.cli import run_command
from tests.helpers.pulse_traces import make_pulse_traces
from tests.helpers.signals import make_pulse_table, save_table


@pytest.fixture
def signal_files(tmp_path):
    """Return a 90 bpm waveform file, and saved video traces at 70 bpm."""
    make_pulse_traces().save(tmp_path / "face.parquet")
    return [save_table(make_pulse_table(bpm=90), tmp_path / "finger.csv"), tmp_path / "face.parquet"]


def test_pulse_reports_heart_rate_of_each_signal_file(signal_files):
    lines = run_command("pulse", *signal_files, "--json").splitlines()
    assert [json.loads(line)["bpm"] for line in lines] == pytest.approx([90, 70], abs=1)


def test_pulse_plots_signal_files(signal_files, tmp_path):
    run_command("pulse", *signal_files, "--plot", "--out", tmp_path / "out")
    assert (tmp_path / "out/finger.png").is_file()


@pytest.mark.parametrize(("name", "bpm", "channel_count"), [("finger.traces", 90, 2), ("face.pulses", 70, 101)])
def test_outputs_of_pulse_are_valid_signal_files(name, bpm, channel_count, signal_files, tmp_path):
    run_command("pulse", *signal_files, "--out", tmp_path / "out")
    reading = api.pulses(tmp_path / f"out/{name}.parquet")
    assert round(reading.bpm) == bpm
    assert len(reading.pulses[0]) == channel_count


@pytest.fixture
def dataset_root(tmp_path):
    """Return a data set whose second file, b.csv, the test writes."""
    save_table(make_pulse_table(), tmp_path / "a.csv")
    (tmp_path / "videos.csv").write_text("video,subject\na.csv,a\nb.csv,b\n")
    (tmp_path / "kinship.csv").write_text("subject_a,subject_b,relation\na,b,F-S\n")
    return tmp_path


def test_check_reports_short_signal_file(dataset_root):
    save_table(make_pulse_table(2), dataset_root / "b.csv")
    (exclusion,) = json.loads(run_command("check", dataset_root, "--json"))["unusable"]
    assert exclusion["video"] == "b.csv"
    assert get_reason_code(exclusion["reason"]) == ExclusionReason.TOO_SHORT


def test_check_detects_duplicate_with_another_delimiter(dataset_root):
    make_pulse_table().to_csv(dataset_root / "b.csv", sep=";")
    with pytest.raises(api.KinpipeError, match="is the same recording"):
        run_command("check", dataset_root)
