"""Parquet and CSV tables."""

import pandas as pd
import pytest

from kinpipe.runtime import tables
from kinpipe.runtime.errors import KinpipeError


def test_csv_escapes_formulas_and_round_trips_text(tmp_path):
    names = ["=1+1", "@x", "-5+1", "-1", "007", "NA", "<script>", "a,\"b'"]
    tables.write_csv(pd.DataFrame({"name": names, "snr": -1.5}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:5] == ["'=1+1,-1.5", "'@x,-1.5", "'-5+1,-1.5", "-1,-1.5"]
    assert tables.read_csv(tmp_path / "a.csv")["name"].tolist() == names


def test_newer_format_version_is_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT_VERSION", tables.FORMAT_VERSION + 1)
        tables.write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.parquet", {})
    with pytest.raises(KinpipeError, match="Upgrade kinpipe"):
        tables.read_table(tmp_path / "a.parquet")
