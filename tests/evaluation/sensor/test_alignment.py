"""`kinpipe validate` compares a sensor with its recording on one clock, and over the span that both cover."""

import numpy as np
import pandas as pd
import pytest

from kinpipe import api
from kinpipe.reporting.sensor_text import format_summary
from tests.helpers.signals import save_table, simulate_waveform

UNIX_START_S = 1_700_000_000
CLOCKS = {
    "seconds": lambda s: s,
    "Unix": lambda s: UNIX_START_S + s,
    "Unix ms": lambda s: 1e3 * (UNIX_START_S + s),
    "Unix ns": lambda s: 1e9 * (UNIX_START_S + s),
    "datetime": lambda s: pd.to_datetime(UNIX_START_S + s, unit="s"),
    "time of day": lambda s: pd.to_datetime(UNIX_START_S + s, unit="s").time,
}


def make_waveform(start_s=0, stop_s=30, clock="seconds"):
    """Return a 25 Hz waveform whose heart rate is 90 + time_s bpm."""
    time_s = np.arange(25 * start_s, 25 * stop_s) / 25
    return pd.DataFrame({"time": CLOCKS[clock](time_s), "pulse": simulate_waveform(time_s + time_s**2 / 180, 90)})


def make_rate_log(start_s=0, stop_s=30, clock="seconds"):
    time_s = np.arange(start_s, stop_s) + 0.5
    return pd.DataFrame({"time": CLOCKS[clock](time_s), "hr": 90 + time_s})


@pytest.fixture
def validate(tmp_path):
    def run_validation(recording, sensor, window_s=0, suffix=".csv", **labels):
        row = {"video": f"recording{suffix}", "subject": "a", "sensor": f"sensor{suffix}", **labels}
        save_table(recording, tmp_path / row["video"])
        save_table(sensor, tmp_path / row["sensor"])
        save_table(pd.DataFrame([row]), tmp_path / "videos.csv")
        return api.validate(tmp_path, window_s)

    return run_validation


def get_mae(metrics):
    return metrics["methods"]["given"]["mae_bpm"]


@pytest.mark.parametrize("make_sensor", [make_waveform, make_rate_log])
@pytest.mark.parametrize(
    ("recording_clock", "sensor_clock", "suffix"),
    [
        ("datetime", "datetime", ".parquet"),
        ("datetime", "datetime", ".csv"),
        ("Unix", "Unix ns", ".csv"),
        ("datetime", "Unix ms", ".csv"),
        ("Unix", "time of day", ".csv"),
        ("Unix", "seconds", ".csv"),
    ],
)
def test_sensor_that_started_earlier_is_aligned(recording_clock, sensor_clock, suffix, make_sensor, validate):
    metrics = validate(make_waveform(clock=recording_clock), make_sensor(-30, 30, sensor_clock), suffix=suffix)
    assert get_mae(metrics) < 1
    assert metrics["assumed_sensor_start"] == []


def test_assumed_start_is_reported(validate):
    metrics = validate(make_waveform(), make_rate_log(clock="Unix ns"))
    assert get_mae(metrics) < 1
    assert "assumed to start with the recording" in format_summary(metrics)


def test_sensor_fps_and_start_give_an_untimed_sensor_its_clock(validate):
    sensor = make_waveform(-20)[["pulse"]]
    assert get_mae(validate(make_waveform(), sensor, sensor_fps="25 Hz", sensor_start_s="-20,0")) < 1


@pytest.mark.parametrize(("recording_stop_s", "sensor_stop_s"), [(30, 12), (12, 30)])
def test_only_the_common_span_is_compared(recording_stop_s, sensor_stop_s, validate):
    recording = make_waveform()
    recording.loc[recording["time"].between(recording_stop_s, 29.9), "pulse"] = np.nan
    assert get_mae(validate(recording, make_rate_log(0, sensor_stop_s))) < 1.5


@pytest.mark.parametrize("code", [0, 255, 511, "--"])
def test_no_reading_code_is_a_gap(code, validate):
    sensor = make_rate_log().astype(object)
    sensor.loc[10:19, "hr"] = code
    metrics = validate(make_waveform(), sensor, window_s=10)
    assert metrics["windows_without_truth"] == 1
    assert get_mae(metrics) < 1.5


def test_oximeter_pulse_column_is_a_rate(validate):
    assert get_mae(validate(make_waveform(), make_rate_log().rename(columns={"hr": "Pulse"}))) < 1


REJECTED_SENSORS = {
    "give its sample rate as `sensor_fps`": lambda: make_waveform()[["pulse"]],
    "oscillate like a waveform": lambda: make_waveform().eval("hr = 100 + 30 * pulse")[["time", "hr"]],
    "from 20 to 250 bpm; got 800": lambda: make_rate_log().assign(hr=800),
    "steps of 1000 s.*time unit": lambda: make_rate_log().eval("time = 1000 * time"),
    "steps of 1 s.*time unit": lambda: pd.DataFrame({"time": np.arange(30_000), "hr": 90}),
    "runs from 3600.5 .* time zone": lambda: make_rate_log(3600, 3630, "Unix").assign(hr=90),
}


@pytest.mark.parametrize("message", REJECTED_SENSORS)
def test_ambiguous_sensor_is_rejected(message, validate):
    with pytest.raises(api.KinpipeError, match=message):
        validate(make_waveform(clock="Unix"), REJECTED_SENSORS[message]())


@pytest.mark.parametrize("column", ["sensor_fps", "sensor_start_s"])
def test_invalid_sensor_timing_is_rejected(column, validate):
    with pytest.raises(api.KinpipeError, match=f"row 2: {column} must be a number"):
        validate(make_waveform(), make_rate_log(), **{column: "soon"})
