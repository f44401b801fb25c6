"""Adds a study's signal files to the crop index and to the traces, alongside its videos."""

from pathlib import Path

import pandas as pd

from kinpipe.datasets.source import Source
from kinpipe.datasets.suffixes import is_signal
from kinpipe.rppg.signal_files.reader import read_signal
from kinpipe.video.trace_cache import cache_traces

_INDEX_COLUMNS = ["reason", "pictures", "decoded", "clip", "source", "fps", "key"]


def build_signal_index(sources: dict[str, Source]) -> pd.DataFrame:
    """Return a crop index row, with `decoded` empty, for each signal file in `sources`, keyed by content id."""
    signals = [(content_id, source) for content_id, source in sources.items() if is_signal(source.path)]
    rows = [
        (cached.reason, cached.digest, "", content_id, source.path.as_posix(), source.fps or 0.0, "")
        for (content_id, source), cached in zip(signals, cache_traces(signals, read_signal), strict=True)
    ]
    return pd.DataFrame(rows, columns=_INDEX_COLUMNS).astype(dict.fromkeys(_INDEX_COLUMNS, str) | {"fps": float})


def cache_signal_traces(index: pd.DataFrame) -> dict[str, Path]:
    """Return the path of the cached traces of each usable signal file in the crop `index`, by content id."""
    rows = index.loc[(index["reason"] == "") & (index["decoded"] == ""), ["clip", "source", "fps"]]
    signals = [(clip, Source(Path(path), fps or None)) for clip, path, fps in rows.itertuples(index=False)]
    return {clip: cached.path for clip, cached in zip(rows["clip"], cache_traces(signals, read_signal), strict=True)}
