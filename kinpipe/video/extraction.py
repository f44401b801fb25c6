"""Extracts the traces of one recording, a video or a signal file. Only a video imports the video libraries."""

from kinpipe.datasets.source import Source
from kinpipe.datasets.suffixes import is_signal
from kinpipe.rppg.signal_files.reader import read_signal
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.params import parse_params
from kinpipe.runtime.tables import Metadata


def extract_traces(source: Source, params: Metadata | None = None) -> Traces:
    """Return the traces of `source`. `params` has the sections `decode`, `align` and `roi`; None uses the defaults."""
    if is_signal(source.path):
        return read_signal(source)
    from kinpipe.video.single_video import VideoParams, process_video

    with process_video(source, parse_params(VideoParams, params, "") if params else VideoParams()) as extraction:
        return extraction.traces
