"""Conversion of signal files to traces, and the heart rates and windows that result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe import api
from kinpipe.rppg.quality import SelectParams
from kinpipe.rppg.selection import select_windows
from kinpipe.rppg.signal_files.reader import build_traces
from kinpipe.rppg.traces import Traces
from kinpipe.rppg.windowing import RppgParams, extract_windows
from tests.helpers.signals import (
    make_colour_table,
    make_multichannel_table,
    make_pulse_table,
    save_table,
    simulate_waveform,
)


@given(st.floats(45, 180), st.sampled_from([15, 30, 66.7, 256, 1000]), st.sampled_from([1e-9, 1, 1e5]))
def test_heart_rate_is_independent_of_sample_rate_and_unit(bpm, fps, unit):
    table = make_pulse_table(6, fps, bpm)
    assert api.pulses(build_traces(table.assign(pulse=unit * (table["pulse"] + 1e4)))).bpm == pytest.approx(
        bpm, abs=0.7
    )


@pytest.mark.parametrize("make_table", [make_pulse_table, make_colour_table])
@pytest.mark.parametrize("roi_count", [1, 3])
@pytest.mark.parametrize("method", ["pos", "adaptive"])
def test_model_windows_preserve_waveform(make_table, roi_count, method, tmp_path):
    traces = api.traces(save_table(make_multichannel_table(make_table, roi_count), tmp_path / "a.parquet"))
    traces.save(tmp_path / "stored.parquet")
    traces = Traces.load(tmp_path / "stored.parquet")
    windows, _ = extract_windows(traces, select_windows(traces, SelectParams()).windows, 2.5, RppgParams(method))
    assert windows.shape == (3, roi_count, 125)
    assert np.corrcoef(windows[1].mean(0), simulate_waveform(np.arange(125) / 50))[0, 1] > 0.98


FORMAT_VARIANTS = {
    "semicolons and decimal commas": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(index=False, decimal=","),
    "tabs, BOM and CRLF": lambda table: "\ufeff" + table.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "an index": lambda table: table.to_csv(),
    "column aliases": lambda table: table.set_axis(["Time (s)", " Red", "GREEN ", "Blue"], axis=1).to_csv(index=False),
    "other order": lambda table: table[["b", "g", "r", "time_s"]].assign(note="a, b").to_csv(index=False),
    "a title and empty rows": lambda table: f"Pulse\n# device 7, left\n\n{table.to_csv(index=False)}\n,,,\n",
    "newest first": lambda table: table[::-1].to_csv(index=False),
    "rows twice": lambda table: pd.concat([table, table]).sort_values("time_s").to_csv(index=False),
    "Unix time": lambda table: table.assign(time_s=table["time_s"] + 1.7e9).to_csv(index=False),
    "from 0 to 1": lambda table: table.assign(**{name: table[name] / 255 for name in "rgb"}).to_csv(index=False),
    "16 bits": lambda table: table.assign(**{name: table[name] * 256 for name in "rgb"}).to_csv(index=False),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variant_gives_same_traces(variant, tmp_path):
    table = make_colour_table()
    (tmp_path / "a.CSV").write_bytes(FORMAT_VARIANTS[variant](table).encode())
    traces = api.traces(tmp_path / "a.CSV")
    assert traces.time_s == pytest.approx(table["time_s"], abs=1e-5)
    assert traces.rgb[:, -1] == pytest.approx(table[list("rgb")].to_numpy(), abs=1e-3)


INVALID_FILES = {
    "time_s must be in seconds": lambda table: table.assign(time_s=table["time_s"] * 1000).to_csv(index=False),
    "needs a header": lambda table: table.to_csv(index=False, header=False),
    "no column time_s": lambda table: table[["pulse"]].to_csv(index=False),
    "pulse in row 242 is 'lead off'": lambda table: table.to_csv(index=False) + "8,lead off",
    "starts again in row 242": lambda table: pd.concat([table, table]).to_csv(index=False),
    "Add a column roi": lambda table: (
        make_multichannel_table(make_pulse_table, 2).sort_values("time_s").drop(columns="roi").to_csv(index=False)
    ),
    "both a pulse and colours": lambda table: table.assign(r=1, g=1, b=1).to_csv(index=False),
    "colours are negative": lambda table: (make_colour_table() - [0, 180, 130, 100]).to_csv(index=False),
    "more cells than its header": lambda table: table.to_csv(index=False, float_format="%.3f").replace(".", ","),
    "without separators for thousands": lambda table: table.assign(
        pulse=(1000 + 99 * table["pulse"]).map("{:,.0f}".format)
    ).to_csv(index=False),
    "does not change": lambda table: table.assign(pulse=512).to_csv(index=False),
    "too long": lambda table: pd.concat([table, table.assign(time_s=table["time_s"] + 4000)]).to_csv(index=False),
    "empty": lambda table: "time_s,pulse\n",
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_is_rejected_with_cause(message, tmp_path):
    (tmp_path / "a.csv").write_text(INVALID_FILES[message](make_pulse_table()))
    with pytest.raises(api.Unusable, match=message):
        api.pulses(tmp_path / "a.csv")


@pytest.fixture
def reading_with_dropouts(tmp_path):
    """Return the reading of three ROIs, with the first black after 2 s, and all missing from 4 to 5 s."""
    table = make_multichannel_table(make_colour_table, 3, seconds=10)
    table.loc[(table["roi"] == "patch 0") & (table["time_s"] > 2), list("rgb")] = 0
    table.loc[table["time_s"].between(4, 5), "g"] = np.nan
    return api.pulses(save_table(table, tmp_path / "a.csv"))


def test_gap_splits_recording_into_segments(reading_with_dropouts):
    assert len(reading_with_dropouts.pulses) == 2
    assert reading_with_dropouts.bpm == pytest.approx(72, abs=1.5)


def test_black_roi_has_no_pulse(reading_with_dropouts):
    assert np.isnan(reading_with_dropouts.pulses[1]).all(1).tolist() == [True, False, False, False]


def test_fps_sets_sample_rate_of_file_without_times(tmp_path):
    path = save_table(make_pulse_table(fps=30, bpm=72)[["pulse"]], tmp_path / "a.csv")
    assert api.pulses(api.traces(path, fps=45)).bpm == pytest.approx(108, abs=0.5)


def make_noise_traces(seed, is_random_walk=False):
    noise = np.random.default_rng(seed).standard_normal(300)
    return build_traces(make_pulse_table(10).assign(pulse=noise.cumsum() if is_random_walk else noise))


def test_false_positive_rate_on_noise_is_below_5_percent():
    sources = [make_noise_traces(seed, is_random_walk) for seed in range(40) for is_random_walk in (False, True)]
    assert np.mean([api.rates(source)["clear"].any() for source in sources]) < 0.05


def test_noise_is_rejected_by_default():
    with pytest.raises(api.Unusable, match="no clear pulse"):
        api.pulses(make_noise_traces(0))


def test_noise_gives_pulses_without_confidence_threshold():
    assert api.pulses(make_noise_traces(0), only_clear=False).pulses[0].shape == (2, 300)


def test_rates_track_linear_chirp(capfd):
    time_s = np.arange(1800) / 30
    rates = api.rates(
        build_traces(pd.DataFrame({"time_s": time_s, "pulse": simulate_waveform(time_s + time_s**2 / 240, 60)}))
    )
    assert rates["bpm"].to_numpy() == pytest.approx(60 + rates["time_s"].to_numpy() / 2, abs=1)
    assert rates["clear"].all()
    assert capfd.readouterr() == ("", "")
