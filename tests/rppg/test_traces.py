"""The Parquet file of a recording's traces."""

import numpy as np
import pyarrow.parquet as pq

from kinpipe.rppg.excluded_intervals import DAMAGED, ExcludedInterval
from kinpipe.rppg.traces import Traces
from tests.helpers.pulse_traces import make_pulse_traces


def test_traces_round_trip_through_parquet(tmp_path):
    recording = make_pulse_traces(80)
    recording.run[500:] = 1
    recording.rgb[5, 9] = np.nan
    recording.surroundings = np.random.default_rng(0).random((len(recording.time_s), 11), np.float32)
    recording.bits_per_pixel, recording.losses = 0.1, [ExcludedInterval(1.0, 2.5, DAMAGED)]
    recording.save(tmp_path / "t.parquet")
    assert pq.read_schema(tmp_path / "t.parquet").names == ["time_s", "roi", "r", "g", "b"]
    np.testing.assert_equal(vars(Traces.load(tmp_path / "t.parquet")), vars(recording))
