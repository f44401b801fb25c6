"""`api.traces` and `api.pulses` with the stages' params."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from benchmarks.studies import write_params
from kinpipe import api
from kinpipe.rppg.regions import get_roi_indices
from kinpipe.runtime.params import read_params
from stages._common import read_all_params
from tests.helpers.media import write_face_video
from tests.helpers.pulse_traces import make_pulse_traces
from tests.helpers.signals import save_table

OVERRIDES = {
    "decode": {"detect_every_s": 1.0},
    "align": {"smooth_s": 0.5},
    "roi": {"size": 0.3},
    "select": {"seconds": 2.0, "max_windows": 3},
    "rppg": {"method": "lgi", "regions": ["forehead", "chin"], "band_hz": [0.7, 3.0], "prefilter": "zero_mean"},
}


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Return a study of one video and one traces file, whose stages up to `rppg` have run with OVERRIDES."""
    directory = tmp_path_factory.mktemp("study")
    root = directory / "data/recordings"
    save_table(pd.DataFrame({"video": ["a.mp4", "b.parquet"], "subject": ["a", "b"]}), root / "videos.csv")
    save_table(pd.DataFrame({"subject_a": ["a"], "subject_b": ["b"], "relation": "F-S"}), root / "kinship.csv")
    write_face_video(root / "a.mp4", seconds=3, fps=15)
    make_pulse_traces(14).save(root / "b.parquet")
    write_params(directory, data={"root": str(root)}, **OVERRIDES)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("KINPIPE_CACHE", str(directory / "cache"))
        read_all_params.cache_clear()
        for stage in ("ingest", "decode", "align", "traces", "select", "rppg"):
            import_module(f"stages.{stage}").main()
        read_all_params.cache_clear()
    return directory


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def traces():
    return make_pulse_traces()


def load_stored_windows(study_directory, video):
    windows, table = api.load_windows(study_directory)
    return windows[table["video"] == video]


def test_traces_equal_the_stored_ones(study_directory):
    clip = api.load_windows(study_directory).table["clip"][0]
    expected = api.Traces.load(study_directory / f"data/traces/{clip}.parquet")
    actual = api.traces(study_directory / "data/recordings/a.mp4", params=OVERRIDES)
    np.testing.assert_array_equal(actual.time_s, expected.time_s)
    np.testing.assert_array_equal(actual.rgb, expected.rgb)


def test_windows_of_a_video_equal_the_stored_ones(study_directory):
    reading = api.pulses(study_directory / "data/recordings/a.mp4", only_clear=False, params=OVERRIDES)
    np.testing.assert_array_equal(reading.windows, load_stored_windows(study_directory, "a.mp4"))


@pytest.mark.parametrize("form", ["dotted names", "path", "whole params.yaml", "working directory"])
def test_each_form_of_params_gives_the_stored_windows(form, study_directory, monkeypatch):
    forms = {
        "dotted names": {f"{name}.{key}": value for name in OVERRIDES for key, value in OVERRIDES[name].items()},
        "path": study_directory,
        "whole params.yaml": read_params(study_directory),
    }
    if form == "working directory":
        monkeypatch.chdir(study_directory / "data")
    reading = api.pulses(study_directory / "data/recordings/b.parquet", params=forms.get(form))
    np.testing.assert_array_equal(reading.windows, load_stored_windows(study_directory, "b.parquet"))


def test_params_override_only_their_own_values_in_a_study(traces, tmp_path):
    write_params(tmp_path, select={"seconds": 2.0}, rppg={"layout": "holistic"})
    assert api.pulses(traces, params={"rppg.fps": 20}).windows.shape == (2, 1, 40)


def test_rppg_section_of_a_study_does_not_change_the_default_reading(traces, tmp_path):
    expected = api.pulses(traces, "adaptive")
    write_params(tmp_path, rppg=OVERRIDES["rppg"])
    np.testing.assert_array_equal(api.pulses(traces).pulses, expected.pulses)


def test_rppg_method_is_equivalent_to_the_method_argument(traces):
    by_params, by_argument = api.pulses(traces, params={"rppg.method": "green"}), api.pulses(traces, "green")
    assert by_params.snr_db == by_argument.snr_db
    np.testing.assert_array_equal(by_params.pulses, by_argument.pulses)
    np.testing.assert_array_equal(by_params.windows, by_argument.windows)


def test_band_applies_to_the_continuous_pulses():
    (pulses,) = api.pulses(make_pulse_traces(10, bpm=60), params={"rppg.band_hz": [0.65, 1.3]}).pulses
    spectrum = np.abs(np.fft.rfft(pulses[-1]))
    assert spectrum[20] / spectrum[10] < 0.05  # The second harmonic's relative amplitude is 0.35 before filtering.


def test_regions_apply_to_the_continuous_pulses(traces):
    (pulses,) = api.pulses(traces, params={"rppg.regions": ["nose"]}).pulses
    assert np.flatnonzero(np.isfinite(pulses[:, 0])).tolist() == [*get_roi_indices("nose"), 100]


def test_excluded_recording_has_a_reading_but_no_windows(traces):
    reading = api.pulses(traces, only_clear=False, params={"select.min_snr_db": 99})
    with pytest.raises(api.Unusable, match="99"):
        _ = reading.windows


def test_rates_apply_params(traces):
    with pytest.raises(api.Unusable, match=r"^too short"):
        api.rates(traces, params={"select.seconds": 5})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rpg.method": "pos"}, "Did you mean 'rppg'"),
        ({"train.lr": 0.1}, "'train.lr' must be one of decode, align, roi, select, rppg"),
        ({"rppg.metod": "pos"}, "rppg.metod is not a parameter"),
        ({"rppg": "pos"}, "must be a dictionary of that section"),
        ({"rppg": {"band_hz": [4, 1]}}, "band_hz must satisfy"),
        ({"select.seconds": 0}, "select.seconds: .* 1.5"),
        ({"roi.size": -1}, "roi.size: "),
        (["roi.size=0.3"], "must be a dictionary or the path of a study"),
        (".", "is not a study"),
    ],
)
def test_invalid_params_are_rejected(params, message, traces):
    with pytest.raises(api.KinpipeError, match=message):
        api.pulses(traces, params=params)
