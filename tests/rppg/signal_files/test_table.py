"""Times, units and column roles of signal files: each is read correctly, or the error names the cause."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe import api
from kinpipe.rppg.signal_files import cells
from kinpipe.rppg.signal_files.table import read_signal_table
from tests.helpers.signals import (
    make_colour_table,
    make_multichannel_table,
    make_pulse_table,
    save_table,
    simulate_waveform,
)


def assert_same_traces(actual, expected):
    assert actual.time_s == pytest.approx(expected.time_s, abs=1e-5)
    assert actual.rgb == pytest.approx(expected.rgb, abs=1e-4)


@pytest.fixture
def clean_traces(tmp_path):
    return api.traces(save_table(make_pulse_table(fps=50), tmp_path / "clean.csv"))


def to_datetimes(time_s):
    """Return datetimes that cross midnight after 3 s."""
    return pd.Timestamp("2020-01-31 23:59:57") + pd.to_timedelta((1000 * time_s).round(), "ms")


TIME_COLUMNS = {
    "ISO 8601": ("time", to_datetimes),
    "ISO 8601 with offset": ("datetime", lambda s: to_datetimes(s).dt.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00")),
    "day first": ("Timestamp", lambda s: to_datetimes(s).dt.strftime("%d/%m/%Y %H:%M:%S,%f")),
    "12-hour clock": ("time", lambda s: to_datetimes(s).dt.strftime("%m/%d/%Y %I:%M:%S.%f %p")),
    "time of day": ("Time (hh:mm:ss)", lambda s: to_datetimes(s).dt.time),
    "minutes and seconds": ("time", lambda s: s.map("00:{:05.2f}".format)),
    "duration": ("elapsed", lambda s: pd.to_timedelta(s, "s")),
    "milliseconds": ("Time (ms)", lambda s: 1e3 * s),
    "microseconds": ("timestamp [µs]", lambda s: 1e6 * s),
    "minutes": ("time_min", lambda s: s / 60),
    "Unix milliseconds": ("timestamps", lambda s: 1e3 * (s + 1.7e9)),
    "Unix nanoseconds": ("time", lambda s: (1e9 * (s + 1.7e9)).astype(int)),
}


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("form", TIME_COLUMNS)
def test_time_column_gives_the_clean_traces(form, suffix, clean_traces, tmp_path):
    header, convert = TIME_COLUMNS[form]
    table = make_pulse_table(fps=50)
    path = save_table(table.assign(**{header: convert(table.pop("time_s"))}), tmp_path / f"a{suffix}")
    assert_same_traces(api.traces(path), clean_traces)


TEXT_FORMATS = {
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "numpy.savetxt": lambda t: "# " + t.to_csv(index=False, sep=" "),
    "unit in the header": lambda t: t.rename(columns={"pulse": "PPG (mV)"}).to_csv(index=False),
    "Empatica": lambda t: "1600000000.00\n50.00\n" + t["pulse"].to_csv(index=False, header=False),
}


@pytest.mark.parametrize("form", TEXT_FORMATS)
def test_text_format_gives_the_clean_traces(form, clean_traces, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT_FORMATS[form](make_pulse_table(fps=50)))
    assert_same_traces(api.traces(tmp_path / "a.txt"), clean_traces)


UNTIMED_FORMATS = {
    "no header": lambda t: t["pulse"].to_csv(index=False, header=False),
    "doubled line endings": lambda t: t["pulse"].to_csv(index=False, lineterminator="\r\r\n"),
    "unreadable times": lambda t: t.assign(time_s="noon").to_csv(index=False),
    "newest first": lambda t: t[::-1].to_csv(index=False),
    "blank line": lambda t: t[:9].to_csv(index=False) + "\n" + t[9:].to_csv(index=False, header=False),
}


@pytest.mark.parametrize("form", UNTIMED_FORMATS)
def test_fps_gives_the_clean_traces(form, clean_traces, tmp_path):
    (tmp_path / "a.csv").write_text(UNTIMED_FORMATS[form](make_pulse_table(fps=50)))
    assert_same_traces(api.traces(tmp_path / "a.csv", fps=50), clean_traces)


GAP_FORMATS = {
    "empty cells": lambda t: t.to_csv(index_label="tick"),
    "omitted frames": lambda t: t.dropna().to_csv(index_label="frame"),
    "quoted empty rows": lambda t: t.to_csv(index=False),
    "blank lines": lambda t: t.to_csv(index=False).replace('""', ""),
}


@pytest.mark.parametrize("form", GAP_FORMATS)
def test_missing_samples_keep_their_time(form, tmp_path):
    table = make_pulse_table()
    table.loc[table.index % 7 == 3, "pulse"] = np.nan
    (tmp_path / "a.csv").write_text(GAP_FORMATS[form](table[["pulse"]]))
    assert api.traces(tmp_path / "a.csv", fps=30).time_s == pytest.approx(table.dropna()["time_s"])


def test_coarse_clock_with_repeated_timestamps_is_read(tmp_path):
    table = make_pulse_table(fps=100)
    path = save_table(table.assign(time_s=table["time_s"] // 0.0156 * 0.0156), tmp_path / "a.csv")
    assert api.pulses(path).bpm == pytest.approx(72, abs=1)


@given(
    st.floats(42, 200), st.sampled_from([15, 30, 125]), st.sampled_from([1, 40]), st.permutations(["Pulse", "Pleth"])
)
def test_waveform_is_told_from_a_rate_by_its_values(tmp_path_factory, bpm, fps, amplitude, headers):
    time_s = np.arange(6 * fps) / fps
    waveform = 120 + amplitude * simulate_waveform(time_s, bpm)
    rates = np.random.default_rng(0).normal(bpm, 3, 6).round().repeat(fps)
    table = pd.DataFrame({"Time": time_s, "SpO2": 98, headers[0]: rates, headers[1]: waveform})
    path = save_table(table, tmp_path_factory.getbasetemp() / "oximeter.csv")
    assert read_signal_table(path)["pulse"].to_numpy() == pytest.approx(waveform)


def test_roi_names_ignore_whitespace_case_and_unicode_form(tmp_path):
    table = (
        make_multichannel_table(make_colour_table, 2)
        .replace({"patch 0": "joué gauche", "patch 1": "nez"})
        .reset_index(drop=True)
    )
    expected = api.traces(save_table(table, tmp_path / "clean.csv"))
    table.loc[1::3, "roi"] = table["roi"].map(
        lambda name: unicodedata.normalize("NFD", f"{name} ").replace(" ", "\xa0")
    )
    table.loc[2::3, "roi"] = table["roi"].str.title()
    assert_same_traces(api.traces(save_table(table, tmp_path / "a.csv")), expected)


REJECTED_TABLES = {
    "'Pulse' and 'Pleth' could each be pulse": lambda t: t.assign(Pleth=-t["pulse"]).rename(columns={"pulse": "Pulse"}),
    "holds heart rates": lambda t: t.assign(pulse=90),
    "holds heart rates, and a recording": lambda t: t.assign(pulse=90, pleth=0),
    "spans over 12 hours": lambda t: t.assign(time_s=pd.date_range("2024", periods=240, freq="h").strftime("%x %X")),
    "oscillate like a waveform": lambda t: t.rename(columns={"pulse": "hr"}),
    "Check the time unit": lambda t: pd.DataFrame({"time": 1000 * t["time_s"], "pulse": t["pulse"]}),
    "rows span 0.13 s.*time_min": lambda t: t.assign(time_s=t["time_s"] / 60),
    "row 2 is '12:00'": lambda t: t.assign(time_s="12:00"),
    "Name the column r pulse": lambda t: t.assign(r=230 + t.pop("pulse"), g=0, b=0.01),
    "Name the column g pulse": lambda t: t.assign(r=255, g=60 + t.pop("pulse"), b=20),
    "Name a single waveform pulse": lambda t: t.rename(columns={"pulse": "red"}),
}


@pytest.mark.parametrize("message", REJECTED_TABLES)
def test_ambiguous_table_is_rejected(message, tmp_path):
    with pytest.raises(api.Unusable, match=message):
        api.traces(save_table(REJECTED_TABLES[message](make_pulse_table()), tmp_path / "a.csv"))


def test_fps_rejects_rois_with_unequal_row_counts(tmp_path):
    with pytest.raises(api.Unusable, match="230 to 240 rows"):
        api.traces(save_table(make_multichannel_table(make_pulse_table, 2)[10:], tmp_path / "a.csv"), fps=30)


def test_fingertip_colours_without_a_rate_get_advice(tmp_path):
    table = make_colour_table(2)
    with pytest.raises(api.Unusable, match="name the column r pulse"):
        api.pulses(save_table(table.assign(g=table["g"] / 4), tmp_path / "a.csv"))


def test_binary_array_error_lists_the_signal_formats(tmp_path):
    np.save(tmp_path / "a.npy", make_pulse_table()["pulse"])
    with pytest.raises(api.Unusable, match=r"\.csv, \.tsv, \.txt.*\.parquet"):
        api.traces(tmp_path / "a.npy", fps=30)


def test_row_limit_is_checked_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROW_COUNT", 100)
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(api.Unusable, match="too large"):
        api.traces(save_table(make_pulse_table(), tmp_path / "a.csv"))
